//! A prompt that the agent reads only after its turn has been given up on.

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Act, Cli, Step, Tui, script};

use crate::harness::*;

const UNMATCHED: (&str, &str) = ("AGENTPROXY_FALLBACK_UNMATCHED_S", "4");

/// An agent that holds the prompt and shows life is given up on only as stalled.
const STALL: (&str, &str) = ("AGENTPROXY_FALLBACK_STALL_S", "4");

/// Left to run, its turn would never end, nor the next one begin.
fn endless() -> String {
    script([Step::say("never").held(FOREVER)])
}

/// Gives up on one prompt and queues the next before the agent goes on.
fn assert_only_the_next_runs(mut proxy: Proxy, failure: &str, resume: impl FnOnce()) -> Stream {
    proxy.run(&endless()).assert_end(json!({"failure": failure}));
    let next = proxy.submit(&echo("next"));
    resume();
    proxy.turn(&next).assert_answered("next");
    proxy.assert_next_turn_is_clean();
    proxy.finish().stream
}

fn stopped_for_a_while(cli: Cli, agent: &str) -> Stream {
    let bed = testbed(cli, INSTANT);
    let proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).envs([UNMATCHED]));
    let agent = proxy.agent();
    agent.signal(Signal::STOP);
    assert_only_the_next_runs(proxy, "undelivered", || agent.signal(Signal::CONT))
}

#[test]
fn headless_claude_drops_it() {
    let stream = stopped_for_a_while(Cli::Claude, "claude-headless");
    assert!(stream.all("error").is_empty(), "{stream}");
}

#[test]
fn headless_claude_is_interrupted_if_it_starts_all_the_same() {
    let real = Cli::Claude.install().unwrap();
    let (bed, gate) = (turnwise::testkit::Testbed::new().unwrap(), Fifo::new());
    let late =
        format!(r#"read -r line; echo "$line"; {}; grep --line-buffered -v cancel_async_message"#, gate.waiter());
    bed.add_script("claude", &format!(r#"{{ {late}; }} | '{}' "$@""#, real.display())).unwrap();
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", "claude-headless"]).envs([UNMATCHED]));
    proxy.run(&endless()).assert_end(json!({"basis": "fallback:unmatched"}));
    gate.release();
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}, "outcome": "cancelled"}));
    proxy.assert_next_turn_is_clean();
}

#[test]
fn codex_is_interrupted() {
    let stream = stopped_for_a_while(Cli::Codex, "codex");
    stream.matching(&json!({"turn": {"kind": "unowned"}})).assert_end(json!({"outcome": "cancelled"}));
}

#[test]
fn the_tui_blocks_it() {
    let (bed, gate) = (claude_bed(INSTANT), Fifo::new());
    // The first prompt waits for this hook.
    let proxy =
        Proxy::start(agent_proxy(&bed).args(user_hook("SessionStart", &gate.waiter())).envs([UNMATCHED, STALL]));
    assert_only_the_next_runs(proxy, "stalled", || gate.release());
    assert!(!model_saw(&bed, FOREVER));
}

#[test]
fn the_tui_runs_the_same_text_once_if_it_is_sent_again() {
    let (bed, gate) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy =
        Proxy::start(agent_proxy(&bed).args(user_hook("SessionStart", &gate.waiter())).envs([UNMATCHED, STALL]));
    proxy.run(&echo("once")).assert_end(json!({"basis": "fallback:stalled"}));
    let again = proxy.submit(&echo("once"));
    gate.release();
    proxy.turn(&again).assert_answered("once");
    let last = proxy.assert_next_turn_is_clean();
    assert_eq!(request_for(&bed, &last).user_texts().iter().filter(|text| text.contains(&echo("once"))).count(), 1);
}

#[test]
fn a_tui_without_hooks_is_interrupted() {
    let gate = Fifo::new();
    let user = |text| json!({"type": "user", "message": {"role": "user", "content": text}});
    let mut prompt = user("late");
    prompt["turnPromptId"] = json!("p");
    let faked = Faked::new([
        Tui::Start.into(),
        Tui::ReadPrompt.into(),
        Act::Run(gate.waiter()),
        Tui::State("working".into()).into(),
        Tui::Entry(prompt).into(),
        Act::Await("\x1b[27u".into()),
        Tui::Entry(user("[Request interrupted by user]")).into(),
        Act::AwaitEof,
    ]);
    let mut proxy = Proxy::start(faked.proxy().envs([UNMATCHED]));
    proxy.run("late").assert_end(json!({"basis": "fallback:unmatched"}));
    gate.release();
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}, "basis": "marker:interrupted"}));
}
