//! How the real headless Claude's turns end, and what an ending leaves alone.

use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{add_hook, assert_counted_until_woken, harness::*, headless};

#[test]
fn a_deferred_tool_halts_the_turn() {
    let bed = claude_bed(INSTANT);
    let output = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}});
    add_hook(&bed, "PreToolUse", json!({"command": format!("echo '{output}'")}));
    let mut proxy = Proxy::start(&mut headless(&bed));
    let turn = proxy.run(&script([bash("touch ran"), Step::say("done")]));
    turn.assert_end(json!({"failure": "halted", "error": "a hook deferred the call of Bash, which has not run"}));
    assert!(!bed.project().join("ran").exists());
    proxy.finish_cleanly();
}

#[test]
fn a_goal_succeeds_only_when_claude_finds_it_met() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut headless(&bed));
    // The scripted model gives this reply to Claude's check of the goal too.
    let goal = |check: &str| format!("/goal {}", script(vec![Step::say(check); 12]));
    proxy.run(&goal(r#"{"ok":true,"reason":"so it is"}"#)).assert_end(json!({"outcome": "success"}));
    let impossible = proxy.run(&goal(r#"{"ok":false,"impossible":true,"reason":"no moon"}"#));
    impossible.assert_end(json!({"failure": "halted", "error": "the goal was not met: no moon"}));
    proxy.assert_next_turn_is_clean();
    proxy.run(&goal(r#"{"ok":false,"reason":"not yet"}"#)).assert_end(json!({"failure": "halted"}));
    proxy.run(&goal("no verdict")).assert_end(json!({"failure": "halted"}));
    proxy.finish_cleanly();
}

#[test]
fn a_cancel_leaves_an_earlier_turns_subagent_running() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut headless(&bed));
    let work = script([Step::say("found").held("subagent")]);
    let launch = Step::tool("Agent", json!({"description": "look", "prompt": work, "run_in_background": true}));
    proxy.run(&script([launch, Step::say("launched")])).assert_answered("launched");

    let prompt = script([Step::say("never").held("turn")]);
    let turn = proxy.submit(&prompt);
    request_for(&bed, &prompt);
    proxy.cancel(&turn);
    proxy.turn(&turn).assert_end(json!({"outcome": "cancelled"}));
    bed.model().release("subagent");
    bed.model().release("turn");
    assert_eq!(proxy.wait_for(json!({"type": "task_end"}))["status"], "completed");
    proxy.finish();
}

#[test]
fn ready_says_when_a_setting_has_forbidden_bypassing() {
    let bed = claude_bed(INSTANT);
    let settings = json!({"permissions": {"disableBypassPermissionsMode": "disable"}}).to_string();
    let forbidden = Proxy::start(headless(&bed).args(["--settings", &settings]));
    assert_eq!(forbidden.ready()["permissions"]["bypass"], false);
    forbidden.finish_cleanly();
    let allowed = Proxy::start(&mut headless(&bed));
    assert_eq!(allowed.ready()["permissions"]["bypass"], true);
    allowed.finish_cleanly();
}

#[test]
fn a_command_that_claude_stops_at_its_time_limit_is_counted_until_the_wake() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut headless(&bed));
    let shell = json!({"command": "tail -f /dev/null", "run_in_background": true, "timeout": 1500});
    proxy.submit(&script([Step::tool("Bash", shell)]));
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
    assert_counted_until_woken(&proxy.finish_cleanly().0);
}

#[test]
fn an_interruption_by_a_hook_is_no_cancel() {
    let bed = claude_bed(INSTANT);
    let decision = json!({"behavior": "deny", "interrupt": true});
    let output = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}});
    add_hook(&bed, "PermissionRequest", json!({"command": format!("echo '{output}'")}));
    let mut proxy = Proxy::start(headless(&bed).arg("--no-bypass-permissions"));
    proxy.run(&script([bash("touch ran")])).assert_end(json!({"failure": "halted"}));
    proxy.finish_cleanly();
}
