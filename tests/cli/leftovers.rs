//! What a run leaves behind when it, its terminal or its reader goes away.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use rustix::process::Signal;
use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

/// A run in a temporary home, whose model never answers.
fn isolated_run(bed: &Testbed, name: &str) -> Child {
    let prompt = script([Step::say(name).held(FOREVER)]);
    let mut command = bed.command("env");
    command.args(["--default-signal=HUP", "K=made-up", TURNWISE, "run", "--api-key-env", "K"]);
    command.args(["--pass-env", "ANTHROPIC_BASE_URL", "--pass-env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]);
    let child =
        command.arg(&prompt).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    request_for(bed, &prompt);
    child
}

fn homes(bed: &Testbed) -> Vec<PathBuf> {
    let paths = fs::read_dir(bed.tmp()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("turnwise-home-")).collect()
}

#[test]
fn a_hangup_is_an_interruption() {
    let bed = bed(Cli::Claude);
    let child = isolated_run(&bed, "first");
    Process::open(child.id()).unwrap().signal(Signal::HUP);
    Ran::from(child).assert_failure(130, "interrupted");
    assert!(homes(&bed).is_empty());
}

#[test]
fn the_keeper_of_a_killed_run_removes_its_home() {
    let bed = bed(Cli::Claude);
    let mut child = isolated_run(&bed, "first");
    let keeper = Process::open(child.id()).unwrap().children().remove(0);
    assert_eq!(homes(&bed).len(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    keeper.wait_until_gone();
    assert!(homes(&bed).is_empty());
}

#[test]
fn the_next_run_removes_an_abandoned_home_and_no_other() {
    let bed = bed(Cli::Claude);
    let living = isolated_run(&bed, "first");
    let living_home = homes(&bed).remove(0);
    let abandoned = bed.tmp().join(format!("turnwise-home-{}", "0".repeat(32)));
    let of_another_kind = bed.tmp().join("turnwise-home-mine");
    fs::create_dir(&abandoned).unwrap();
    fs::create_dir(&of_another_kind).unwrap();

    let next = isolated_run(&bed, "second");
    assert!(!abandoned.exists() && living_home.exists() && of_another_kind.exists());
    for child in [living, next] {
        Process::open(child.id()).unwrap().signal(Signal::TERM);
        Ran::from(child).assert_failure(130, "interrupted");
    }
}

#[test]
fn a_reader_that_leaves_a_silent_run_ends_it_and_its_orphans() {
    let bed = bed(Cli::Claude);
    let pid = Fifo::new();
    let never = Fifo::new();
    let daemon = format!("(setsid sh -c '{}; {}' >/dev/null 2>&1 &)", pid.sender("$$"), never.waiter());
    let prompt = script([bash(&daemon), Step::say("never").held(FOREVER)]);
    let mut command = run(&bed, &["--json", "--bypass-permissions", "--keep-orphans", &prompt]);
    let mut child = command.stdin(Stdio::null()).spawn().unwrap();
    let daemon = Process::open(pid.receive().parse().unwrap()).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains(r#""tool_result""#)).unwrap().unwrap();

    drop(lines);
    Process::open(child.id()).unwrap().wait_until_gone();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!daemon.is_alive());
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let bed = bed(Cli::Claude);
    fed(run(&bed, &["hi"]).env("TMPDIR", "/no/such/folder"), b"").assert_failure(4, "/no/such/folder");
    let mut isolated = run(&bed, &["--api-key-env", "K", "hi"]);
    fed(isolated.env("K", "made-up").env("TMPDIR", "/no/such/folder"), b"").assert_failure(2, "/no/such/folder");
}
