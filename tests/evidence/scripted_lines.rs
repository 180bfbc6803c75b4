//! Lines that the real headless Claude cannot be made to print, from a fake one.

use serde_json::{Value, json};
use turnwise::testkit::Act;

use crate::harness::*;

/// The stream of a session whose one turn consists of these lines.
fn session(lines: &[Value]) -> Stream {
    let print = |line: &Value| Act::Stdout(format!("{line}\n"));
    let ready = json!({"type": "control_response", "response": {"subtype": "success", "request_id": "initialize"}});
    let opening = [Act::AwaitLine, print(&ready), Act::AwaitLine, print(&json!({"type": "system", "subtype": "init"}))];
    let faked = Faked::new(opening.into_iter().chain(lines.iter().map(print)).chain([Act::AwaitEof]));
    let mut proxy = Proxy::start(faked.proxy().args(["--agent", "claude-headless"]));
    proxy.run("go");
    proxy.finish().stream
}

fn result(changes: Value) -> Value {
    let mut line = json!({"type": "result", "subtype": "success", "terminal_reason": "completed", "num_turns": 1});
    line.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    line
}

#[test]
fn only_a_complete_result_is_a_success() {
    assert_eq!(session(&[result(json!({}))]).only("turn_end")["outcome"], "success");
    for (changes, failure, words) in [
        (json!({"terminal_reason": "five_hour_line_reached"}), "exhausted", "five-hour"),
        (json!({"terminal_reason": "conversation_ended"}), "halted", "ended the conversation"),
        (json!({"terminal_reason": "background_requested"}), "halted", "background"),
        (json!({"terminal_reason": "model_error"}), "api", "model_error"),
        (json!({"terminal_reason": "novel"}), "api", "'novel'"),
        (json!({"subtype": "novel"}), "api", "'novel'"),
        (json!({"stop_reason": "novel"}), "api", "'novel'"),
        (json!({"stop_reason": "max_tokens"}), "api", "max_tokens"),
        (json!({"num_turns": 0}), "halted", "without asking the model"),
        (json!({"is_error": true, "result": "You've hit your stride", "errors": ["unchecked"]}), "halted", "unchecked"),
        (json!({"is_error": true, "api_error": "provider_credentials", "result": "expired"}), "rejected", "expired"),
        (
            json!({"is_error": true, "terminal_reason": "api_error", "result": "You're out of extra usage"}),
            "exhausted",
            "out of",
        ),
    ] {
        let stream = session(&[result(changes)]);
        let end = stream.only("turn_end");
        assert!(end["failure"] == failure && text(&end["error"]).contains(words), "{end}");
    }
}

#[test]
fn going_idle_without_a_result_is_an_error() {
    let idle = json!({"type": "system", "subtype": "session_state_changed", "state": "idle"});
    assert_has(session(&[idle]).only("turn_end"), json!({"basis": "fallback:idle", "failure": "stalled"}));
}

#[test]
fn claudes_own_housekeeping_is_not_counted() {
    let task =
        json!({"type": "system", "subtype": "task_started", "task_id": "a", "task_type": "dream", "ambient": true});
    assert!(session(&[task, result(json!({}))]).all("task_start").is_empty());
}

#[test]
fn a_task_that_leaves_claudes_list_without_a_word_ends() {
    let task = json!({"type": "system", "subtype": "task_started", "task_id": "a", "task_type": "local_bash"});
    let list = |tasks| json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks});
    let idle = json!({"type": "system", "subtype": "session_state_changed", "state": "idle"});
    let stream = session(&[list(json!([{"task_id": "a"}])), task, list(json!([])), result(json!({})), idle]);
    assert_eq!(stream.only("task_end")["status"], "killed");
}
