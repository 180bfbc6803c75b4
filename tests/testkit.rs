//! The test kit itself: the scripted model under both real CLIs, and the fake agent.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use turnwise::testkit::{Act, Cli, FakeAgent, Step, Testbed, script};

const PATIENCE: Duration = Duration::from_secs(60);

fn one_shot(testbed: &Testbed, cli: Cli, prompt: &str) -> Command {
    let mut command = testbed.command(cli.name());
    match cli {
        Cli::Claude => command.args(["--print", "--dangerously-skip-permissions"]),
        Cli::Codex => command.args(["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"]),
        other => panic!("no one-shot command is known for {other:?}"),
    };
    command.arg(prompt).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn follows_a_script(cli: Cli, touch: Step) -> Testbed {
    let testbed = Testbed::new().unwrap().with_cli(cli).unwrap();
    let prompt = script([touch.thinking("hmm").held("gate"), Step::say("ab").repeated(3, Duration::ZERO)]);
    let agent = one_shot(&testbed, cli, &prompt).spawn().unwrap();
    testbed.model().wait_for_request(PATIENCE, |request| request.last_user_texts().contains(&&*prompt)).unwrap();
    testbed.model().release("gate");
    let output = agent.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ababab\n", "{output:?}");
    assert!(testbed.project().join("made").exists(), "{output:?}");

    let refusal = script([Step::http_error(400, "invalid_request_error", "not today")]);
    let output = one_shot(&testbed, cli, &refusal).output().unwrap();
    assert!(!output.status.success() && format!("{output:?}").contains("not today"), "{output:?}");
    testbed
}

#[test]
fn claude_follows_a_script() {
    let testbed = follows_a_script(Cli::Claude, Step::tool("Bash", json!({"command": "touch made"})));
    let request = &testbed.model().requests()[0];
    assert_eq!(request.path, "/v1/messages");
    assert_eq!(request.credentials, ["Bearer scripted-token"]);
}

#[test]
fn codex_follows_a_script() {
    let testbed = follows_a_script(Cli::Codex, Step::tool("exec_command", json!({"cmd": "touch made"})));
    assert_eq!(testbed.model().requests()[0].path, "/v1/responses");
}

#[test]
fn a_sibling_has_its_own_folders_in_the_same_parent() {
    let parent = tempfile::tempdir().unwrap();
    let testbed = Testbed::new_in(&parent).unwrap();
    let sibling = testbed.sibling().unwrap();
    assert!(sibling.project().starts_with(parent.path().canonicalize().unwrap()), "{sibling:?}");
    assert_ne!(sibling.project(), testbed.project());
}

#[test]
fn waiting_for_a_request_that_never_comes_fails() {
    assert!(Testbed::new().unwrap().model().wait_for_request(Duration::from_millis(1), |_| true).is_err());
}

#[tokio::test]
async fn an_async_test_can_await_a_request() {
    let testbed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let agent = one_shot(&testbed, Cli::Claude, "Reply with exactly: PONG").spawn().unwrap();
    let request = testbed.model().request(|request| request.tools().contains(&"Bash"));
    let request = tokio::time::timeout(PATIENCE, request).await.unwrap();
    assert!(request.last_user_texts().contains(&"Reply with exactly: PONG"));
    assert_eq!(agent.wait_with_output().unwrap().stdout, b"PONG\n");
}

#[test]
fn the_fake_agent_records_its_run_and_follows_its_script() {
    let testbed = Testbed::new().unwrap();
    let agent = FakeAgent::new([
        Act::AwaitLine,
        Act::FloodStdout("ab".into(), 2),
        Act::Await("go".into()),
        Act::Stderr("oops".into()),
        Act::Append("notes/file".into(), "text".into()),
        Act::LeaveChild("echo child".into()),
        Act::AwaitEof,
        Act::Exit(3),
    ])
    .unwrap();
    let mut command = testbed.command(agent.program());
    command.args(["--flag", "two words"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"line\nno, go on").unwrap();
    let pid = child.id();
    let output = child.wait_with_output().unwrap();

    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(3), &b"ababchild\n"[..], &b"oops"[..]));
    assert_eq!(fs::read_to_string(testbed.project().join("notes/file")).unwrap(), "text");
    assert_eq!(agent.stdin().unwrap(), b"line\nno, go on");
    let invocation = agent.invocation().unwrap();
    assert_eq!(invocation.args, ["--flag", "two words"]);
    assert_eq!(invocation.env["ANTHROPIC_BASE_URL"], testbed.model().url());
    assert_eq!((invocation.pid, invocation.cwd), (pid, testbed.project()));
}

#[test]
fn the_fake_agent_can_survive_sigterm_and_crash() {
    let agent =
        FakeAgent::new([Act::IgnoreTermination, Act::Stdout("up\n".into()), Act::AwaitEof, Act::Crash]).unwrap();
    let mut child = Command::new(agent.program()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
}
