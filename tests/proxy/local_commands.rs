//! Slash commands, dialogs and compaction: turns with no ordinary end marker.

use std::time::Duration;

use serde_json::json;
use turnwise::testkit::script;

use crate::harness::*;

at_both_speeds!(
    an_unknown_command_is_undelivered,
    a_local_command_ends_its_turn,
    a_dialog_is_closed,
    compact_is_one_turn,
    automatic_compaction_does_not_end_the_turn,
    clear_starts_a_new_session,
    a_branch_replays_no_history,
    a_command_behind_a_passing_dialog_tells_what_it_did,
);

fn an_unknown_command_is_undelivered(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    // The second is the start of a real command, and must not be completed to it.
    for command in ["/nosuch with arguments", "/cos"] {
        proxy.run(command).assert_end(json!({"outcome": "error", "failure": "undelivered"}));
        proxy.assert_next_turn_is_clean();
    }
    proxy.finish_cleanly();
}

fn a_local_command_ends_its_turn(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    // There is nothing to compact yet.
    for command in ["/compact", "/context", "/context"] {
        proxy.run(command).assert_end(json!({"basis": "marker:command"}));
    }
    proxy.assert_next_turn_is_clean();
    proxy.run("/context").assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    proxy.assert_next_turn_is_clean();
    assert_eq!(proxy.finish_cleanly().all("turn_end").len(), 6);
}

fn a_dialog_is_closed(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    for command in ["/cost", "/model", "/effort"] {
        let dialog = proxy.submit(command);
        // Already queued, so that it would be typed into the dialog if anything were.
        proxy.assert_next_turn_is_clean();
        proxy.turn(&dialog).assert_end(json!({"outcome": "error", "failure": "undelivered"}));
    }
    assert_eq!(proxy.finish_cleanly().all("turn_end").len(), 6);
    assert!(!bed.home().join(".claude/settings.json").exists(), "the model picker saved a choice");
}

fn compact_is_one_turn(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.run("the first thing said").assert_answered("OK");
    proxy.run("the second thing said").assert_answered("OK");
    proxy.run("/compact").assert_end(json!({"outcome": "success", "basis": "marker:compact_boundary"}));

    let prompt = proxy.assert_next_turn_is_clean();
    assert!(!request_for(&bed, &prompt).user_texts().contains(&"the first thing said"));
    assert_eq!(proxy.finish_cleanly().all("turn_end").len(), 4);
}

#[test]
fn a_compaction_that_is_blocked_or_cancelled_is_no_success() {
    for agent in CLAUDES {
        let (bed, reached, gate) = (claude_bed(INSTANT), Fifo::new(), Fifo::new());
        let hook = format!("{}; {}; echo not now >&2; exit 2", reached.sender("here"), gate.waiter());
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(user_hook("PreCompact", &hook)));
        proxy.run("the first thing said").assert_answered("OK");
        proxy.run("the second thing said").assert_answered("OK");

        gate.release();
        let blocked = proxy.run("/compact");
        blocked.assert_end(json!({"outcome": "error", "basis": "marker:command"}));
        assert!(text(&blocked.only("turn_end")["error"]).contains("not now"), "{blocked}");
        reached.receive();

        let id = proxy.submit("/compact");
        reached.receive();
        proxy.cancel(&id);
        proxy.turn(&id).assert_end(json!({"outcome": "cancelled"}));
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
    }
}

fn automatic_compaction_does_not_end_the_turn(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--autocompact", "100k"]));
    proxy.run("the first thing said").assert_answered("OK");
    let turn = proxy.run(&script([bash("true").input_tokens(150_000)]));

    assert_eq!(turn.types(), ["ack", "turn_start", "tool_use", "tool_result", "notice", "text", "turn_end"]);
    assert_eq!(turn.only("notice")["kind"], "compacted");
    turn.assert_end(json!({"outcome": "success", "basis": "marker:turn_duration"}));
    let prompt = proxy.assert_next_turn_is_clean();
    assert!(!request_for(&bed, &prompt).user_texts().contains(&"the first thing said"));
    assert_eq!(proxy.finish_cleanly().all("turn_end").len(), 3);
}

fn clear_starts_a_new_session(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.run(&echo("forgotten")).assert_answered("forgotten");
    proxy.run("/clear").assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    let prompt = proxy.assert_next_turn_is_clean();
    assert!(!request_for(&bed, &prompt).user_texts().contains(&&*echo("forgotten")));

    let old_id = proxy.session_id();
    let stream = proxy.finish_cleanly();
    let new_id = text(&stream.only("session")["session_id"]);
    assert_ne!(new_id, old_id);
    assert_eq!(stream.all("turn_end").len(), 3);

    let mut resumed = Proxy::start(agent_proxy(&bed).args(["--resume", new_id]));
    resumed.run(&echo("resumed")).assert_answered("resumed");
    assert!(request_for(&bed, &echo("resumed")).user_texts().contains(&&*prompt));
    resumed.finish_cleanly();
}

fn a_branch_replays_no_history(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    ["one", "two"].into_iter().for_each(|answer| proxy.run(&echo(answer)).assert_answered(answer));
    proxy.run("/branch").assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    let prompt = proxy.assert_next_turn_is_clean();
    assert!(request_for(&bed, &prompt).user_texts().contains(&&*echo("one")));
    let stream = proxy.finish_cleanly();
    assert_eq!((stream.all("session").len(), stream.all("turn_end").len()), (1, 4));
}

/// Claude has a dialog open while it asks the API about a model's full name.
fn a_command_behind_a_passing_dialog_tells_what_it_did(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    for model in ["claude-sonnet-4-5", "claude-haiku-4-5"] {
        let switch = proxy.run(&format!("/model {model}"));
        let has_switched = proxy.run("hi").only("turn_end")["model"] == model;
        assert_eq!(switch.only("turn_end")["outcome"] == "success", has_switched, "{switch}");
    }
    proxy.finish_cleanly();
}

#[test]
fn a_command_that_headless_claude_lacks_is_no_success() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", "claude-headless"]));
    proxy.run("/plan a picnic").assert_end(json!({"outcome": "error", "basis": "marker:command"}));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
