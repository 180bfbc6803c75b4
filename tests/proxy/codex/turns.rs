//! What a turn reports: deltas, usage, the model, and failures.

use std::net::TcpListener;

use super::*;

#[test]
fn deltas_precede_their_whole_blocks() {
    let bed = codex_bed(INSTANT);
    let mut proxy = Proxy::start(codex(&bed).arg("--deltas"));
    let turn = proxy.run(&script([Step::say("ab").thinking("hm").repeated(2, INSTANT)]));
    assert_eq!(turn.types()[2..], ["thinking_delta", "thinking", "text_delta", "text_delta", "text", "turn_end"]);
    turn.assert_answered("abab");
}

fn usage_limit() -> Step {
    let window = [("used-percent", "100"), ("window-minutes", "300"), ("reset-at", "4102444800")];
    let refusal = Step::http_error(429, "usage_limit_reached", "no more");
    window.iter().fold(refusal, |step, (name, value)| step.header(format!("x-codex-primary-{name}"), value))
}

#[test]
fn a_usage_limit_has_its_reset_time_and_uses_nothing() {
    let bed = codex_bed(INSTANT);
    let exhausted =
        json!({"failure": "exhausted", "resets_at": 4_102_444_800_u64, "model": null, "usage": {"input_tokens": null}});
    let mut proxy = Proxy::start(&mut codex(&bed));
    proxy.assert_next_turn_is_clean();
    proxy.run(&script([usage_limit()])).assert_end(exhausted.clone());
    proxy.finish_cleanly();

    for history in [&["--continue"][..], &["--continue", "--fork-session"]] {
        let mut resumed = Proxy::start(codex(&bed).args(history));
        resumed.run(&script([usage_limit()])).assert_end(exhausted.clone());
        resumed.run(&echo("hi")).assert_end(json!({"usage": {"input_tokens": Step::INPUT_TOKENS}, "resets_at": null}));
        resumed.finish_cleanly();
    }
}

#[test]
fn names_the_model_that_answered() {
    let bed = codex_bed(INSTANT);
    let mut proxy = Proxy::start(codex(&bed).args(["-m", "gpt-6-sol"]));
    let turn = proxy.run(&script([Step::say("hi").header("openai-model", "gpt-6-luna")]));
    turn.assert_end(json!({"model": "gpt-6-luna"}));
    turn.matching(&json!({"kind": "model_fallback"})).only("notice");
    proxy.run(&echo("hi")).assert_end(json!({"model": "gpt-6-sol"}));
}

#[test]
fn an_unreachable_host_is_retried_and_then_an_error() {
    let bed = codex_bed(INSTANT);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("model_providers.scripted.base_url=http://{closed}/v1");
    let mut proxy = Proxy::start(codex(&bed).args(["-c", &url, "-c", "model_providers.scripted.stream_max_retries=1"]));
    let turn = proxy.run("hi");
    assert_eq!(turn.only("notice")["kind"], "retry");
    turn.assert_end(json!({"basis": "codex:failed", "failure": "api"}));
    proxy.finish_cleanly();
}

#[test]
fn a_refused_prompt_leaves_the_session_usable() {
    let bed = codex_bed(INSTANT);
    let mut proxy = Proxy::start(&mut codex(&bed));
    let turn = proxy.run(&"x".repeat((1 << 20) + 1));
    assert_eq!(turn.types(), ["ack", "turn_end"]);
    turn.assert_end(json!({"basis": "error", "failure": "undelivered"}));
    proxy.assert_next_turn_is_clean();
}
