//! `turnwise doctor` and `turnwise demo`.

use std::process::Stdio;

use turnwise::{
    Codex,
    testkit::{Cli, Testbed},
};

use crate::{Ran, TURNWISE, bed};

fn doctor(bed: &Testbed, unset: &[&str]) -> Ran {
    let mut command = bed.command(TURNWISE);
    unset.iter().for_each(|name| _ = command.env_remove(name));
    Ran::from(command.arg("doctor").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

#[track_caller]
fn assert_says(ran: &Ran, code: i32, expected: &[&str]) {
    assert!(
        ran.code == Some(code) && expected.iter().all(|words| ran.stdout.contains(words)),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn the_doctor_passes_healthy_agents_and_names_the_cure_for_a_missing_login() {
    let bed = bed(Cli::Claude).with_cli(Cli::Codex).unwrap();
    let healthy = doctor(&bed, &[]);
    assert_says(
        &healthy,
        0,
        &["2.1.358, the tested one", "0.177.4, the tested one", "signed in", "none needed", "works", "tree:"],
    );
    assert!(!healthy.stdout.contains("FAIL"));

    std::fs::write(bed.home().join(".codex/config.toml"), "analytics.enabled = false").unwrap();
    assert_says(&doctor(&bed, &["ANTHROPIC_AUTH_TOKEN"]), 1, &["claude auth login`", "codex login`"]);
}

#[test]
fn the_doctor_names_the_cure_for_a_missing_old_or_broken_agent() {
    let bed = Testbed::new().unwrap();
    assert_says(&doctor(&bed, &[]), 1, &["turnwise install claude", "turnwise install codex"]);
    bed.add_script("claude", "echo '2.1.99 (Claude Code)'").unwrap();
    bed.add_script(
        "codex",
        r#"[ "$1" = --version ] && echo codex-cli 0.200.0 || { echo "bwrap: no namespaces" >&2; exit 1; }"#,
    )
    .unwrap();
    assert_says(
        &doctor(&bed, &[]),
        1,
        &["2.1.99, older than", "0.200.0, newer than", "bwrap: no namespaces", "bubblewrap"],
    );
}

#[test]
fn the_doctor_passes_the_oldest_release_that_works() {
    let bed = Testbed::new().unwrap();
    bed.add_script("codex", &format!("echo codex-cli {}", Codex::release().oldest)).unwrap();
    assert_says(&doctor(&bed, &[]), 0, &["older than the tested"]);
}

/// The cache that holds the pins.
fn cache() -> std::path::PathBuf {
    Cli::Claude.install().unwrap();
    turnwise::install::default_root().unwrap().parent().unwrap().to_owned()
}

#[test]
fn an_installed_copy_serves_where_the_path_has_none() {
    let bed = Testbed::new().unwrap();
    let turnwise = |args: &[&str]| {
        let mut command = bed.command(TURNWISE);
        command.args(args).env("XDG_CACHE_HOME", cache()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ran::from(command.spawn().unwrap())
    };
    assert_says(&turnwise(&["run", "Reply with exactly: PONG"]), 0, &["PONG"]);
    assert_says(&turnwise(&["doctor"]), 0, &["turnwise/claude/2.1.358/claude ("]);
}

#[test]
fn the_demo_shows_a_woken_turn_and_leaves_the_users_profile_alone() {
    let (home, tmp) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut command = std::process::Command::new(TURNWISE);
    command.arg("demo").env_clear().env("XDG_CACHE_HOME", cache()).env("HOME", home.path()).env("TMPDIR", tmp.path());
    let ran = Ran::from(
        command.env("CLAUDE_CONFIG_DIR", home.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    assert_says(
        &ran,
        0,
        &["The model is scripted", "3 notes.txt", "completed: all good", "t-2, woken by task", "t-2 success"],
    );
    assert_eq!([&home, &tmp].map(|folder| std::fs::read_dir(folder).unwrap().count()), [0, 0]);
}
