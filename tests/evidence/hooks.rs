//! The user's slow and background hooks, on the real headless Claude.

use std::time::Duration;

use serde_json::json;
use turnwise::{
    Failure,
    testkit::{Step, script},
};

use crate::{add_hook, assert_counted_until_woken, harness::*, headless, run};

/// A command that does nothing the first time that it runs.
fn after_the_first(command: &str) -> String {
    format!("if [ -e seen ]; then {command}; else touch seen; fi")
}

fn with_a_subagent() -> String {
    let work = script([Step::say("found").delayed(Duration::from_millis(300))]);
    let launch = Step::tool("Agent", json!({"description": "look", "prompt": work, "run_in_background": true}));
    script([launch, Step::say("interim"), Step::say("final")])
}

#[tokio::test]
async fn a_run_waits_for_a_wake_that_a_hook_delays() {
    let bed = claude_bed(INSTANT);
    add_hook(&bed, "UserPromptSubmit", json!({"command": after_the_first("sleep 2")}));
    let request = run(&bed, with_a_subagent()).timeouts(|timeouts| timeouts.wake = Duration::from_secs(1));
    assert_eq!(request.await.unwrap().text, "final");
}

#[tokio::test]
async fn a_run_whose_wake_is_blocked_is_not_undelivered() {
    let bed = claude_bed(INSTANT);
    add_hook(&bed, "UserPromptSubmit", json!({"command": after_the_first("exit 2")}));
    assert_eq!(run(&bed, with_a_subagent()).await.unwrap().failure, Some(Failure::Halted));
}

#[tokio::test]
async fn a_slow_hook_at_the_start_loses_neither_the_session_nor_the_prompt() {
    let bed = claude_bed(INSTANT);
    add_hook(&bed, "SessionStart", json!({"command": "sleep 5"}));
    let request = run(&bed, echo("here")).timeouts(|timeouts| {
        timeouts.startup = Duration::from_secs(4);
        timeouts.unmatched = Duration::from_secs(2);
    });
    assert_eq!(request.await.unwrap().text, "here");
}

#[test]
fn a_hook_that_can_wake_claude_is_counted_until_it_has() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    let command = format!("[ -e seen ] && exit 0; touch seen; {}; echo more >&2; exit 2", gate.waiter());
    add_hook(&bed, "Stop", json!({"command": command, "asyncRewake": true}));
    let mut proxy = Proxy::start(&mut headless(&bed));
    proxy.run(&script([Step::say("first"), Step::say("second")])).assert_end(json!({"outstanding": {"background": 1}}));
    gate.release();
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
    assert_counted_until_woken(&proxy.finish().stream.0);
}

#[tokio::test]
async fn a_run_waits_for_such_a_hook_and_for_no_other() {
    for (field, wait, answer) in
        [("asyncRewake", "0", "second"), ("asyncRewake", "0.5", "second"), ("async", "600", "first")]
    {
        let bed = claude_bed(INSTANT);
        let command = format!("[ -e seen ] && exit 0; touch seen; sleep {wait}; echo more >&2; exit 2");
        add_hook(&bed, "Stop", json!({"command": command, field: true}));
        let verdict = run(&bed, script([Step::say("first"), Step::say("second")])).await.unwrap();
        assert_eq!((verdict.text.as_str(), verdict.stopped_tasks.len()), (answer, 0), "{field} {wait}");
    }
}
