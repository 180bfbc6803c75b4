//! `turnwise install`.

use std::{fs, process::Output};

use turnwise::testkit::{Cli, Testbed};

use crate::{
    mirror::Mirror,
    world::{file, names_in, tarball},
};

fn install(bed: &Testbed, args: &[&str]) -> Output {
    bed.command(env!("CARGO_BIN_EXE_turnwise")).arg("install").args(args).output().unwrap()
}

/// A testbed whose `npm` notes its arguments and delivers a tarball with this `claude`.
fn with_npm_packing(claude: &[u8]) -> Testbed {
    let bed = Testbed::new().unwrap();
    fs::write(bed.home().join("packed.tgz"), tarball(&[file("package/claude", 0o755, claude)])).unwrap();
    bed.add_script("npm", r#"echo "$@" >>"$HOME/calls"; mv "$HOME/packed.tgz" .; echo packed.tgz"#).unwrap();
    bed
}

fn assert_fails(output: Output, code: i32, complaint: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains(complaint), "{said}");
    assert_eq!((output.status.code(), output.stdout), (Some(code), Vec::new()));
}

#[test]
fn stdout_is_the_path_alone_and_a_second_install_fetches_nothing() {
    let bed = with_npm_packing(&fs::read(Cli::Claude.install().unwrap()).unwrap());
    let program = bed.project().join(format!("agents/claude/{}/claude", Cli::Claude.version()));
    for _ in 0..2 {
        let output = install(&bed, &["claude", "--from", "npm", "--root", "agents"]);
        assert!(output.status.success(), "{output:?}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{}\n", program.display()));
    }
    let calls = fs::read_to_string(bed.home().join("calls")).unwrap();
    assert!(calls.lines().count() == 1 && calls.contains("@anthropic-ai/claude-code-"), "{calls}");
}

#[test]
fn what_npm_delivers_is_held_to_the_committed_digest() {
    for agent in ["claude", "codex"] {
        let bed = with_npm_packing(b"made up");
        assert_fails(install(&bed, &[agent, "--from", "npm"]), 1, "digest");
        assert_eq!(names_in(&bed.home().join(".cache/turnwise").join(agent)), [""; 0]);
    }
}

#[test]
fn failures_say_why_and_a_signed_install_never_turns_to_npm() {
    let (bed, empty) = (Testbed::new().unwrap(), Mirror::start());
    bed.add_script("npm", r#"touch "$HOME/called"; echo no such package >&2; exit 1"#).unwrap();
    assert_fails(install(&bed, &["claude", "--from", &empty.url]), 1, "manifest.json: HTTP 404");
    assert_fails(install(&bed, &["codex", "--from", &format!("{}/a.tgz?token=t", empty.url)]), 1, "a.tgz: HTTP 404");
    assert_fails(install(&bed, &["codex", "--version", "0.1.0"]), 1, "no digest");
    assert_fails(install(&bed, &["codex", "--version", "../1.0.0"]), 2, "--version");
    assert_fails(install(&bed, &["codex", "--from", "yarn"]), 2, "--from");
    assert!(!bed.home().join("called").exists());
    assert_fails(install(&bed, &["codex"]), 1, "no such package");
}
