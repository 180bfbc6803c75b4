//! The paths to `success`, `undelivered` and all-zero counts that docs/evidence.md lists for the tracker, for
//! headless Claude and for a run.

mod accounts;
mod endings;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;
mod hooks;
mod runs;
mod scripted_lines;
mod timers;

use std::{fs, process::Command};

use serde_json::{Value, json};
use turnwise::{Claude, ForRun, Request, testkit::Testbed};

fn headless(bed: &Testbed) -> Command {
    let mut command = harness::agent_proxy(bed);
    command.args(["--agent", "claude-headless"]);
    command
}

fn run(bed: &Testbed, prompt: impl Into<String>) -> Request<ForRun> {
    bed.driver(Claude::on_path()).unwrap().run(prompt).cwd(bed.project()).allow("Bash")
}

/// Gives the user this one command hook.
fn add_hook(bed: &Testbed, event: &str, mut hook: Value) {
    hook["type"] = json!("command");
    fs::create_dir_all(bed.home().join(".claude")).unwrap();
    let settings = json!({"hooks": {event: [{"hooks": [hook]}]}});
    fs::write(bed.home().join(".claude/settings.json"), settings.to_string()).unwrap();
}

/// Asserts that something is counted from the first prompt until the agent's own turn begins.
#[track_caller]
fn assert_counted_until_woken(stream: &[Value]) {
    let woken = stream.iter().position(|event| event["turn"]["kind"] == "unowned").unwrap();
    for event in stream[..woken].iter().skip_while(|event| event["type"] != "ack") {
        assert!(event["outstanding"].as_object().unwrap().values().any(|count| *count != 0), "{event}");
    }
}
