//! The host's hooks, beside Claude's own bound and its separate event for a tool that fails.

use std::fs;

use serde_json::json;
use turnwise::{
    Failure, FinishedCall, Outcome, Stopping,
    testkit::{Step, script},
};

use super::{Chat, bash, bed, last_body, request, save_settings};

#[tokio::test]
async fn the_hook_after_a_tool_gets_plain_output_and_failures_too() {
    let bed = bed();
    fs::write(bed.project().join("note"), "herons").unwrap();
    let hook = |done: FinishedCall| async move { Some(format!("<{}>", done.output.replace('\n', " "))) };
    let chat = Chat::open(request(&bed).allow("Bash").after_tool(hook)).await;
    let read = Step::tool("Read", json!({ "file_path": "note" }));
    chat.turn(script([bash("echo well"), bash("echo badly; exit 3"), read])).await;
    let body = last_body(&bed).to_string();
    for context in ["<well>", "<badly>", "<herons>"] {
        assert!(body.contains(context), "{context}");
    }
    chat.close().await;
}

#[tokio::test]
async fn claudes_own_bound_neither_cuts_ours_short_nor_makes_a_success() {
    let bed = bed();
    let twelve_times = |stop: Stopping| async move { (stop.continuations < 12).then(|| "More.".to_owned()) };
    let chat = Chat::open(request(&bed).at_stop(12, twelve_times)).await;
    let end = chat.turn("hi").await;
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    assert_eq!(bed.model().requests().len(), 13);
    chat.close().await;

    save_settings(&bed, json!({ "env": { "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "1" } }));
    let chat = Chat::open(request(&bed).at_stop(10, twelve_times)).await;
    assert_eq!(chat.turn("hi").await.failure, Some(Failure::Halted));
    assert_eq!(bed.model().requests().len(), 13 + 11);
    chat.close().await;
}

#[tokio::test]
async fn the_hook_at_the_stop_can_turn_down_a_structured_answer() {
    let bed = bed();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let answers = script((1..=7).map(|n| Step::tool("StructuredOutput", json!({ "n": n }))));
    let wants_seven = |stop: Stopping| async move { (stop.answer != r#"{"n":7}"#).then(|| "Count on.".to_owned()) };
    let run = || bed.driver(turnwise::Claude::on_path()).unwrap().run(&answers).schema(schema.clone());
    for run in [run(), run().policy(|_| async { turnwise::PolicyDecision::deny("No tools.") })] {
        let verdict = run.at_stop(6, wants_seven).await.unwrap();
        assert_eq!(verdict.structured, Some(json!({ "n": 7 })));
        assert_eq!(verdict.denied, [""; 0]);
    }
    assert_eq!(run().at_stop(1, wants_seven).await.unwrap().failure, Some(Failure::Halted));
}
