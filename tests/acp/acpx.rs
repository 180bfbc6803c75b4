//! The real client `acpx` on `turnwise acp`, with both agents.

use std::{
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, Testbed, script};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

struct Acpx {
    bed: Testbed,
    agent: String,
}

/// What one call of `acpx` did.
#[derive(Debug)]
struct Ran {
    has_succeeded: bool,
    messages: Vec<Value>,
    _stderr: String,
}

impl Acpx {
    fn new(cli: Cli, name: &str) -> Self {
        let bed = Testbed::new().unwrap().with_cli(cli).unwrap().with_cli(Cli::Acpx).unwrap();
        let agent = shlex::try_join([env!("CARGO_BIN_EXE_turnwise"), "acp", "--agent", name]).unwrap();
        Self { bed, agent }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bed.command("acpx");
        // A process of acpx's holds a saved session until it is closed. After a failed test it stays this many seconds.
        command.args(["--format", "json", "--ttl", "120", "--agent", &self.agent]).args(args);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::from(self.command(args).spawn().unwrap())
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let messages = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { has_succeeded: output.status.success(), messages, _stderr: String::from_utf8(output.stderr).unwrap() }
    }
}

impl Ran {
    #[track_caller]
    fn assert_has(&self, pointer: &str, value: &str) {
        let has_it = |message: &Value| message.pointer(pointer).is_some_and(|found| found == value);
        assert!(self.messages.iter().any(has_it), "no {value} at {pointer} in {self:?}");
    }

    #[track_caller]
    fn assert_answer(&self, answer: &str) {
        assert!(self.has_succeeded, "{self:?}");
        self.assert_has("/params/update/content/text", answer);
        self.assert_has("/result/stopReason", "end_turn");
    }
}

fn it_prompts_approves_denies_and_fails(acpx: &Acpx, asks_to_run: fn(&str) -> Step) {
    acpx.run(&["exec", "Reply with exactly: X"]).assert_answer("X");

    acpx.run(&["--approve-all", "exec", &script([asks_to_run("touch allowed"), Step::say("Y")])]).assert_answer("Y");
    assert!(acpx.bed.project().join("allowed").exists());

    let denied = acpx.run(&["--deny-all", "exec", &script([asks_to_run("touch denied")])]);
    denied.assert_has("/params/update/status", "failed");
    assert!(!acpx.bed.project().join("denied").exists());

    let failed = acpx.run(&["exec", &script(vec![Step::http_error(400, "invalid_request_error", "no"); 4])]);
    assert!(!failed.has_succeeded, "{failed:?}");
    failed.assert_has("/error/data/failure", "api");
}

fn it_resumes_and_cancels(acpx: &Acpx) {
    // The front that makes the session exits before any prompt, so the agent has saved nothing of it.
    assert!(acpx.run(&["sessions", "new"]).has_succeeded);
    let first = acpx.run(&["prompt", "Reply with exactly: 1"]);
    first.assert_answer("1");
    first.assert_has("/method", "session/resume");
    assert!(first.messages.iter().all(|message| message["method"] != "session/new"), "{first:?}");
    let id = first.messages.iter().find_map(|message| message["params"]["sessionId"].as_str()).unwrap();
    assert!(acpx.run(&["sessions", "close"]).has_succeeded);
    let resumed = acpx.run(&["sessions", "new", "--resume-session", id]);
    assert!(resumed.has_succeeded, "{resumed:?}");

    let held = script([Step::say("never").held("forever")]);
    let prompt = acpx.command(&["prompt", &held]).spawn().unwrap();
    let request = acpx.bed.model().wait_for_request(PATIENCE, |request| {
        !request.tools().is_empty() && request.last_user_texts().contains(&held.as_str())
    });
    assert!(acpx.run(&["cancel"]).has_succeeded);
    Ran::from(prompt).assert_has("/result/stopReason", "cancelled");
    assert!(request.unwrap().body.to_string().contains("Reply with exactly: 1"));
    assert!(acpx.run(&["sessions", "close"]).has_succeeded);
}

#[test]
fn claude() {
    let acpx = Acpx::new(Cli::Claude, "claude");
    it_prompts_approves_denies_and_fails(&acpx, |command| Step::tool("Bash", json!({"command": command})));
    it_resumes_and_cancels(&acpx);
}

#[test]
fn codex() {
    let acpx = Acpx::new(Cli::Codex, "codex");
    it_prompts_approves_denies_and_fails(&acpx, |command| {
        let input = json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "why"});
        Step::tool("exec_command", input)
    });
    it_resumes_and_cancels(&acpx);
}
