//! Endings that the transcript does not mark, or marks as more than they are.

use std::fs;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::json;
use turnwise::testkit::{Act, Step, Tui, script};

use super::{WITHOUT_HOOKS, transcript};
use crate::harness::*;

#[test]
fn a_prompt_that_ran_unrecorded_is_not_undelivered() {
    for args in [&[][..], &WITHOUT_HOOKS] {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(agent_proxy(&bed).args(args).env("AGENTPROXY_FALLBACK_IDLE_S", "1"));
        proxy.assert_next_turn_is_clean();
        // Not even root can append to a folder. The swap is one step, or Claude could make the file again in between.
        let swapped = bed.tmp().join("swapped");
        fs::create_dir(&swapped).unwrap();
        renameat_with(CWD, &swapped, CWD, transcript(&bed), RenameFlags::EXCHANGE).unwrap();
        fs::remove_file(swapped).unwrap();

        let unrecorded = json!({"outcome": "error", "basis": "fallback:idle", "failure": "stalled"});
        proxy.run(&script([bash("touch ran"), Step::say("done")])).assert_end(unrecorded.clone());
        assert!(bed.project().join("ran").exists());
        proxy.run("/export exported.txt").assert_end(unrecorded);
        assert!(bed.project().join("exported.txt").exists());
    }
}

#[test]
fn a_reply_that_stops_for_another_reason_is_an_error_that_quotes_it() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    for reason in ["pause_turn", "never_heard_of"] {
        let turn = proxy.run(&script([Step::say("half").stop_reason(reason)]));
        turn.assert_end(json!({"outcome": "error", "failure": "api"}));
        assert!(text(&turn.only("turn_end")["error"]).contains(reason), "{turn}");
    }
    proxy.run(&script([Step::say("half").stop_reason("max_tokens"), Step::say("rest")])).assert_answered("rest");
    proxy.finish_cleanly();
}

#[test]
fn a_silent_tool_is_no_stall() {
    let call = json!({"type": "tool_use", "id": "call", "name": "Bash", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "call", "content": ""});
    let faked = Faked::new([
        Tui::Start.into(),
        Tui::ReadPrompt.into(),
        Tui::AcceptPrompt.into(),
        Tui::Entry(json!({"type": "assistant", "message": {"content": [call], "stop_reason": "tool_use"}})).into(),
        Act::Run("sleep 4".into()),
        Tui::Entry(json!({"type": "user", "message": {"content": [result]}})).into(),
        Tui::Say("done".into()).into(),
        Tui::EndTurn.into(),
        Act::AwaitEof,
    ]);
    let mut proxy = Proxy::start(faked.proxy().env("AGENTPROXY_FALLBACK_QUIET_S", "2"));
    proxy.run("work").assert_answered("done");
    proxy.finish_cleanly();
    assert!(!faked.agent.stdin().unwrap().contains(&0x1b), "the tool was interrupted");
}

#[test]
fn the_counts_hold_while_a_slow_hook_reads_a_notification() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    // Longer than a silent agent is given to wake.
    let hook = user_hook("UserPromptSubmit", "if grep -q task-notification; then sleep 4; fi");
    let mut proxy = Proxy::start(agent_proxy(&bed).args(hook));
    proxy.run(&script([background_bash(&gate.waiter()), Step::say("launched")]));
    gate.release();
    let woken = proxy.wait_for(json!({"type": "turn_start", "turn": {"kind": "unowned"}}));

    let mut before = proxy.stream.0[1..].iter().take_while(|message| **message != woken);
    let is_open = |message: &serde_json::Value| message["outstanding"].as_object().unwrap().values().any(|n| *n != 0);
    assert!(before.all(is_open), "{}", proxy.stream);
}

#[test]
fn a_prompt_behind_a_slow_hook_is_waited_for() {
    let bed = claude_bed(INSTANT);
    let hook = user_hook("SessionStart", "sleep 7");
    let mut proxy = Proxy::start(agent_proxy(&bed).args(hook).env("AGENTPROXY_FALLBACK_UNMATCHED_S", "3"));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}

#[test]
fn a_command_that_outlasts_its_timeout_is_awaited() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let slow = Step::tool("Bash", json!({"command": gate.waiter(), "timeout": 1000}));
    let turn = proxy.run(&script([background_bash(&gate.waiter()), slow, Step::say("waiting")]));
    let [_chosen, moved] = proxy.stream.all("task_start")[..] else {
        panic!("expected two tasks in\n{}", proxy.stream);
    };
    turn.assert_end(json!({"awaited": [moved["task"]["id"]]}));
}
