//! A schema for one turn, which is a tool that only that turn has.

use serde_json::{Value, json};
use turnwise::{
    ErrorCode, Failure, Outcome, Prompt, Stopping,
    testkit::{Step, script},
};

use super::{Chat, bed, last_body, request};

const TOOL: &str = "mcp__turnwise__answer";

fn schema(field: &str) -> Value {
    json!({ "type": "object", "properties": { field: { "type": "integer" } }, "required": [field] })
}

fn typed(field: &str, steps: impl IntoIterator<Item = Step>) -> Prompt {
    Prompt::from(script(steps)).schema(schema(field))
}

#[tokio::test]
async fn each_turn_is_offered_its_own_schema_and_a_task_lives_on() {
    let bed = bed();
    let chat = Chat::open(request(&bed).allow("Bash")).await;
    chat.turn(script([Step::tool("Bash", json!({ "command": "sleep 600", "run_in_background": true }))])).await;
    for field in [Some("a"), Some("b"), None, Some("b"), Some("b"), None, None] {
        let answer = field.map(|field| json!({ field: 1 }));
        let prompt = field.map_or("hi".into(), |field| typed(field, [Step::tool(TOOL, json!({ field: 1 }))]));
        let end = chat.turn(prompt).await;
        assert_eq!(end.outcome, Outcome::Success, "{end:?}");
        assert_eq!(end.structured, answer);
        let body = last_body(&bed);
        let offered = body["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == TOOL);
        assert_eq!(offered.map(|tool| tool["input_schema"].clone()), field.map(schema));
    }
    assert_eq!(chat.session.status().await.unwrap().tasks.len(), 1);
    chat.close().await;
}

#[tokio::test]
async fn the_model_is_asked_again_and_not_for_ever() {
    let bed = bed();
    let chat = Chat::open(request(&bed)).await;
    let wrong = Step::tool(TOOL, json!({ "n": "one" }));
    let end = chat.turn(typed("n", [Step::say("One."), wrong.clone(), Step::tool(TOOL, json!({ "n": 1 }))])).await;
    assert_eq!(end.structured, Some(json!({ "n": 1 })), "{end:?}");
    assert_eq!(chat.turn(typed("n", [Step::say(r#"{"n": 2}"#)])).await.structured, Some(json!({ "n": 2 })));
    assert_eq!(chat.turn(typed("n", vec![wrong; 20])).await.failure, Some(Failure::SchemaUnmet));
    assert_eq!(chat.turn(typed("n", [])).await.failure, Some(Failure::SchemaUnmet));
    chat.close().await;
}

#[tokio::test]
async fn the_hook_at_the_stop_can_reject_the_answer() {
    let bed = bed();
    let hook = |stop: Stopping| async move { (stop.answer == r#"{"n":1}"#).then(|| "Count again.".to_owned()) };
    let chat = Chat::open(request(&bed).at_stop(3, hook)).await;
    let end = chat.turn(typed("n", [1, 2].map(|n| Step::tool(TOOL, json!({ "n": n }))))).await;
    assert_eq!(end.structured, Some(json!({ "n": 2 })), "{end:?}");
    chat.close().await;
}

#[tokio::test]
async fn it_is_refused_beside_the_sessions_own() {
    let bed = bed();
    let chat = Chat::open(request(&bed).schema(schema("a"))).await;
    let fault = chat.session.submit(typed("b", [])).await.unwrap_err();
    assert_eq!(fault.code, ErrorCode::Unsupported);
    assert!(fault.message.contains("'schema' for one turn"), "{fault}");
    chat.close().await;
}
