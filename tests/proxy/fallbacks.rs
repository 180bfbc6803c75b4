//! An agent that gives fewer signs than it should.

use std::time::Duration;

use serde_json::json;
use turnwise::testkit::{Act, Cli, Step, Testbed, Tui, script};

use crate::harness::*;

const ESCAPE: &str = "\x1b[27u";

at_both_speeds!(a_claude_that_reports_no_state_still_works);

fn a_claude_that_reports_no_state_still_works(delay: Duration) {
    let bed = Testbed::new().unwrap();
    bed.model().set_delay(delay);
    let real = Cli::Claude.install().unwrap();
    bed.add_script("claude", &format!(r#"CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1 exec '{}' "$@""#, real.display()))
        .unwrap();
    let mut proxy = Proxy::start(agent_proxy(&bed).env("CLAUDE_CODE_MAX_RETRIES", "0"));
    proxy.run(&script([bash("true"), Step::say("done")])).assert_answered("done");

    proxy.assert_cancels_a_waiting_turn(&bed);
    proxy.assert_next_turn_is_clean();

    proxy.run(&script([Step::http_error(500, "api_error", "trouble")])).assert_end(json!({"failure": "api"}));
    proxy.run("/nosuch").assert_end(json!({"failure": "undelivered"}));
    for command in ["/context", "/cost", "/clear"] {
        proxy.run(command).assert_end(json!({"basis": "marker:command"}));
    }
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}

/// An agent that reads a prompt, misbehaves, and then gives a proper second turn.
fn misbehaving(acts: impl IntoIterator<Item = Act>) -> Faked {
    let opening = [Tui::Start, Tui::ReadPrompt].map(Act::from);
    let second = [Tui::ReadPrompt, Tui::AcceptPrompt, Tui::Say("recovered".into()), Tui::EndTurn].map(Act::from);
    Faked::new(opening.into_iter().chain(acts).chain(second).chain([Act::AwaitEof]))
}

fn state(name: &str) -> Act {
    Tui::State(name.into()).into()
}

fn spinner() -> Act {
    Act::Animate("\r*".into(), Duration::from_millis(20))
}

/// Runs both turns with one timer set low, and gives the first.
#[track_caller]
fn first_turn(faked: &Faked, timer: &str) -> Stream {
    let mut proxy = Proxy::start(faked.proxy().env(format!("AGENTPROXY_FALLBACK_{timer}_S"), "1.5"));
    let turn = proxy.run("first");
    proxy.run("second").assert_answered("recovered");
    assert_eq!(proxy.finish().code, Some(0));
    turn
}

#[test]
fn an_idle_agent_with_no_end_marker() {
    let faked = misbehaving([Tui::AcceptPrompt.into(), Tui::Say("answer".into()).into(), state("done"), spinner()]);
    let turn = first_turn(&faked, "IDLE");
    turn.assert_answered("answer");
    turn.assert_end(json!({"basis": "fallback:idle"}));
}

#[test]
fn a_quiet_agent_with_no_end_marker() {
    let faked = misbehaving([Tui::AcceptPrompt.into(), Tui::Say("answer".into()).into()]);
    let mut proxy = Proxy::start(faked.proxy().env("AGENTPROXY_FALLBACK_QUIET_S", "1.5"));
    let turn = proxy.run("first");
    turn.assert_answered("answer");
    turn.assert_end(json!({"basis": "fallback:quiet"}));
    assert_eq!(proxy.finish().code, Some(0));
}

#[test]
fn a_stalled_agent_is_interrupted() {
    let faked = misbehaving([Tui::AcceptPrompt.into(), spinner(), Act::Await(ESCAPE.into()), state("idle")]);
    first_turn(&faked, "STALL")
        .assert_end(json!({"basis": "fallback:stalled", "outcome": "error", "failure": "stalled"}));
}

#[test]
fn a_stalled_agent_that_will_not_stop_fails_the_session() {
    let faked = misbehaving([Tui::AcceptPrompt.into(), spinner(), Act::Hang]);
    let mut proxy = Proxy::start(faked.proxy().env("AGENTPROXY_FALLBACK_STALL_S", "0.5"));
    let agent = proxy.agent();
    proxy.submit("first");

    let stream = proxy.wait_for_exit().stream;
    stream.assert_end(json!({"outcome": "error"}));
    assert_has(stream.only("error"), json!({"code": "unresponsive"}));
    assert!(!agent.is_alive());
}

#[test]
fn a_prompt_that_is_never_confirmed() {
    let turn = first_turn(&misbehaving([]), "UNMATCHED");
    assert_eq!(turn.types(), ["ack", "turn_end"]);
    turn.assert_end(json!({"basis": "fallback:unmatched", "outcome": "error", "failure": "undelivered"}));
}

/// A timer that ran during the tool would stop it on every attempt. A slow machine spoils only some, before the tool.
#[test]
fn a_long_tool_is_no_reason_for_a_fallback() {
    let bed = claude_bed(INSTANT);
    let tool_ran_to_its_end = |seconds: u32| {
        let timers = ["IDLE", "STALL"].map(|timer| (format!("AGENTPROXY_FALLBACK_{timer}_S"), seconds.to_string()));
        let mut proxy = Proxy::start(agent_proxy(&bed).envs(timers));
        let turn = proxy.run(&script([bash(&format!("true; sleep {}; echo slept", seconds + 1))]));
        proxy.finish();
        turn.all("tool_result").iter().any(|result| result["content"] == "slept")
    };
    assert!([2, 5, 15].into_iter().any(tool_ran_to_its_end));
}

#[test]
fn a_restless_screen_and_odd_entries_do_not_disturb_a_turn() {
    let odd = [json!({"type": "novel"}), json!({"type": "assistant", "message": 7}), json!("not an object")];
    let turn = [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt].into_iter().chain(odd.map(Tui::Entry));
    let turn = turn.chain([Tui::Say("answer".into()), Tui::EndTurn]).map(Act::from);
    let faked = Faked::new([spinner()].into_iter().chain(turn).chain([Act::AwaitEof]));
    let mut proxy = Proxy::start(&mut faked.proxy());
    proxy.run("hello").assert_answered("answer");
    proxy.finish_cleanly();
}
