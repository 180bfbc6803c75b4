//! A schema for one turn, which the model is told and our hook at the stop enforces.

use serde_json::{Value, json};
use turnwise::{
    Claude, ErrorCode, EventKind, Failure, Outcome, PolicyDecision, Prompt, Reply, Stopping, ToolSpec,
    testkit::{Step, script},
};

use super::{Chat, bash, bed, exists, last_body, request};

fn schema(field: &str) -> Value {
    json!({ "type": "object", "properties": { field: { "type": "integer" } }, "required": [field] })
}

fn typed(field: &str, steps: impl IntoIterator<Item = Step>) -> Prompt {
    Prompt::from(script(steps)).schema(schema(field))
}

#[tokio::test]
async fn each_turn_is_told_only_its_own_schema_and_a_task_lives_on() {
    let bed = bed();
    let chat = Chat::open(request(&bed).allow("Bash")).await;
    chat.turn(script([Step::tool("Bash", json!({ "command": "sleep 600", "run_in_background": true }))])).await;
    for field in [Some("a"), Some("b"), None, Some("b")] {
        let prompt = field.map_or("hi".into(), |field| typed(field, [Step::say(json!({ field: 1 }).to_string())]));
        let end = chat.turn(prompt).await;
        assert_eq!(end.outcome, Outcome::Success, "{end:?}");
        assert_eq!(end.structured, field.map(|field| json!({ field: 1 })));
        let told = bed.model().requests().pop().unwrap().last_user_texts().concat();
        for any in ["a", "b"] {
            assert_eq!(told.contains(&schema(any).to_string()), field == Some(any), "{told}");
        }
    }
    assert_eq!(chat.session.status().await.unwrap().tasks.len(), 1);
    chat.close().await;
}

#[tokio::test]
async fn the_model_is_asked_again_and_not_for_ever() {
    let bed = bed();
    let chat = Chat::open(request(&bed)).await;
    let wrong = Step::say(r#"{"n": "one"}"#);
    let end = chat.turn(typed("n", [Step::say("One."), wrong.clone(), Step::say("```json\n{\"n\": 1}\n```")])).await;
    assert_eq!(end.structured, Some(json!({ "n": 1 })), "{end:?}");
    assert_eq!(end.answer.as_deref(), Some(r#"{"n":1}"#));
    assert!(last_body(&bed).to_string().contains("Your answer is not JSON"));
    assert_eq!(chat.turn(typed("n", vec![wrong; 20])).await.failure, Some(Failure::SchemaUnmet));
    assert_eq!(chat.turn(typed("n", [])).await.failure, Some(Failure::SchemaUnmet));
    chat.close().await;
}

#[tokio::test]
async fn the_hook_at_the_stop_can_reject_an_answer_that_fits() {
    let bed = bed();
    let hook = |stop: Stopping| async move { stop.answer.contains('1').then(|| "Count again.".to_owned()) };
    let chat = Chat::open(request(&bed).at_stop(3, hook)).await;
    let end = chat.turn(typed("n", [1, 2].map(|n| Step::say(json!({ "n": n }).to_string())))).await;
    assert_eq!(end.structured, Some(json!({ "n": 2 })), "{end:?}");
    chat.close().await;
}

/// The first such turn declares our hooks to Claude anew, which would fail a call that waits in one.
#[tokio::test]
async fn a_subagents_call_that_waits_for_the_policy_meanwhile_is_not_lost() {
    let bed = bed();
    let (tell_asked, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let (release, released) = tokio::sync::watch::channel(false);
    let policy = move |call: turnwise::PendingCall| {
        let tell_asked = tell_asked.clone();
        let mut released = released.clone();
        async move {
            if call.task.is_some() {
                _ = tell_asked.send(());
                _ = released.wait_for(|is_released| *is_released).await;
            }
            match call.input["command"] == "touch forbidden" {
                true => PolicyDecision::deny("Not that."),
                false => PolicyDecision::Allow,
            }
        }
    };
    let mut chat = Chat::open(request(&bed).bypass_permissions().policy(policy)).await;
    let work = script([bash("touch fine"), bash("touch forbidden")]);
    let launch = json!({ "description": "Work", "prompt": work, "run_in_background": true });
    chat.turn(script([Step::tool("Agent", launch)])).await;
    asked.recv().await;
    let end = chat.turn(typed("n", [Step::say("One."), Step::say(r#"{"n": 1}"#)])).await;
    assert_eq!(end.structured, Some(json!({ "n": 1 })), "{end:?}");
    release.send(true).unwrap();
    chat.until(|kind| matches!(kind, EventKind::TaskEnd(_)).then_some(())).await;
    assert!(exists(&bed, "fine") && !exists(&bed, "forbidden"));
    chat.close().await;
}

#[tokio::test]
async fn a_subagents_approval_and_host_tool_that_wait_meanwhile_are_not_lost() {
    for step in [bash("touch fine"), Step::tool("mcp__host__wait", json!({}))] {
        let bed = bed();
        let tool = ToolSpec::new("wait", "Waits.", json!({ "type": "object" }));
        let mut chat = Chat::open(request(&bed).take_input().client_tool(tool)).await;
        let launch = json!({ "description": "Work", "prompt": script([step]), "run_in_background": true });
        chat.turn(script([Step::tool("Agent", launch)])).await;
        let is_waiting = |kind: &EventKind| matches!(kind, EventKind::InputRequest { .. } | EventKind::ToolCall { .. });
        let waiting = chat.until(|kind| is_waiting(kind).then(|| kind.clone())).await;
        let end = chat.turn(typed("n", [Step::say("One."), Step::say(r#"{"n": 1}"#)])).await;
        assert_eq!(end.structured, Some(json!({ "n": 1 })), "{end:?}");
        match waiting {
            EventKind::InputRequest { request, .. } => chat.session.answer(request.id, Reply::Allow).await.unwrap(),
            EventKind::ToolCall { call, .. } => chat.session.reply(call.id, "herons".into()).await.unwrap(),
            _ => unreachable!(),
        }
        chat.until(|kind| matches!(kind, EventKind::TaskEnd(_)).then_some(())).await;
        let has_reached_the_model = bed.model().requests().iter().any(|sent| sent.body.to_string().contains("herons"));
        assert!(exists(&bed, "fine") || has_reached_the_model);
        chat.close().await;
    }
}

#[tokio::test]
async fn history_shows_the_prompt_without_the_schema() {
    let bed = bed();
    let chat = Chat::open(request(&bed)).await;
    let id = chat.session.ready().await.unwrap().session_id;
    let text = r#"Reply with exactly: {"n": 1}"#;
    assert_eq!(chat.turn(Prompt::from(text).schema(schema("n"))).await.outcome, Outcome::Success);
    chat.close().await;
    let mut past = bed.driver(Claude::on_path()).unwrap().read_conversation(bed.project(), id).await.unwrap();
    let mut prompts = Vec::new();
    while let Some(event) = past.next().await {
        if let EventKind::Ack(ack) = event.unwrap().kind {
            prompts.extend(ack.prompt);
        }
    }
    assert_eq!(prompts, [text]);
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
