//! What a verdict says: the answer, typed or not, the usage, and blocks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

on_both!(
    a_typed_answer_passes_the_strict_check,
    commentary_is_not_the_answer,
    the_model_is_offered_no_goals,
    usage_is_the_runs_own_after_a_resume_and_a_fork,
    blocks_are_told_from_other_failures,
    a_rejected_key_does_not_wait_for_the_retries,
    a_server_error_is_retried_with_notices,
);

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Review {
    /// A described reference.
    worst: Severity,
    findings: Vec<Finding>,
    follow_up: Option<Box<Review>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Severity {
    /// It can wait.
    Low,
    High,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Finding {
    Clean,
    Bug { line: u32, fix: Option<String>, severity: Option<Severity> },
    Note(String),
}

async fn a_typed_answer_passes_the_strict_check(bed: Bed) {
    let bug = Finding::Bug { line: 7, fix: None, severity: Some(Severity::High) };
    let follow_up = Some(Box::new(Review { worst: Severity::Low, findings: vec![Finding::Clean], follow_up: None }));
    let review = Review { worst: Severity::High, findings: vec![bug, Finding::Note("hm".into())], follow_up };
    let saying = |answer: Value| bed.run(script([Step::say(answer.to_string())]));
    assert_eq!(succeed(saying(json!(review)).typed()).await.structured, Some(review));
    assert_eq!(bed.last_request().body["text"]["format"]["strict"], true);
    assert_eq!(succeed(saying(json!({"value": "Low"})).typed()).await.structured, Some(Severity::Low));
    assert_eq!(observe(bed.run("prose").typed::<Review>()).await.0.failure, Some(Failure::SchemaUnmet));
}

#[tokio::test]
async fn the_scripted_model_rejects_a_schema_outside_strict_mode() {
    let bed = Bed::new(Interface::Exec);
    fs::write(bed.project().join("open.json"), r#"{"type": "object"}"#).unwrap();
    let (verdict, _) = observe(bed.run("hi").args(["--output-schema", "open.json"])).await;
    assert_eq!(verdict.failure, Some(Failure::Api));
    assert!(verdict.error.unwrap().contains("Invalid schema"));
}

/// A goal would go on after the run had returned.
async fn the_model_is_offered_no_goals(bed: Bed) {
    let list = Step::tool("exec", json!("text('tools: ' + ALL_TOOLS.map(tool => tool.name).join(' '))"));
    succeed(bed.run(script([list]))).await;
    let sent = bed.last_request().body.to_string();
    assert!(sent.contains("tools: apply_patch") && !sent.contains("create_goal"), "{sent}");
}

async fn commentary_is_not_the_answer(bed: Bed) {
    let answer = Step::say("the answer").phase("final_answer").and_tool("exec_command", json!({"cmd": "true"}));
    assert_eq!(succeed(bed.run(script([answer, Step::say("an aside").phase("commentary")]))).await.text, "the answer");
}

async fn usage_is_the_runs_own_after_a_resume_and_a_fork(bed: Bed) {
    let first = succeed(bed.run(script([command("true")]))).await;
    let resumed = succeed(bed.run("again").resume(&first.session_id)).await;
    let forked = succeed(bed.run("apart").resume(&first.session_id).fork()).await;
    assert!(first.session_id == resumed.session_id && first.session_id != forked.session_id);
    for (verdict, replies) in [(first, 2), (resumed, 1), (forked, 1)] {
        assert_eq!(verdict.usage.input_tokens, replies * Step::INPUT_TOKENS);
        assert_eq!(verdict.usage.model_turns, if bed.interface == Interface::Exec { 0 } else { replies });
    }
}

#[tokio::test]
async fn usage_includes_a_subagent_that_the_turn_waits_for() {
    let bed = Bed::new(Interface::AppServer);
    let collaborate = |tool, input| Step::default().and_namespaced_tool("collaboration", tool, input);
    let spawn = collaborate("spawn_agent", json!({"task_name": "kid", "fork_turns": "none", "message": "x"}));
    let wait = collaborate("wait_agent", json!({"timeout_ms": 10_000}));
    let usage = succeed(bed.run(script([spawn, wait]))).await.usage;
    let replies = bed.model().requests().len() as u64;
    assert_eq!((usage.input_tokens, usage.model_turns), (replies * Step::INPUT_TOKENS, replies - 1));
}

async fn blocks_are_told_from_other_failures(bed: Bed) {
    let coded = |code| serde_json::from_value(json!({"status": 429, "error": {"type": code, "code": code}})).unwrap();
    for (step, failure) in [
        (Step::http_error(401, "invalid_api_key", "no"), Failure::Rejected),
        (Step::http_error(402, "payment", "no"), Failure::Exhausted),
        (Step::http_error(429, "rate_limit", "no"), Failure::Exhausted),
        (coded("usage_limit_reached"), Failure::Exhausted),
        (coded("insufficient_quota"), Failure::Exhausted),
        (coded("project_spend_limit_exceeded"), Failure::Exhausted),
        (Step::failed_response(json!({"code": "rate_limit_exceeded", "message": "no"})), Failure::Exhausted),
        (Step::http_error(403, "forbidden", "unexpected status 401"), Failure::Api),
    ] {
        let (verdict, _) = observe(bed.run(script([step]))).await;
        assert_eq!(verdict.failure, Some(failure), "{:?}", verdict.error);
    }
}

async fn a_rejected_key_does_not_wait_for_the_retries(bed: Bed) {
    bed.use_default_retries();
    let (verdict, events) = observe(bed.run(script([Step::http_error(401, "invalid_api_key", "bad key")]))).await;
    assert!(verdict.failure == Some(Failure::Rejected) && verdict.error.unwrap().contains("bad key"));
    assert!(!events.iter().any(|event| is_notice(event, NoticeKind::Retry)));
    // Left alone, Codex makes six requests.
    assert!(bed.model().requests().len() < 6);
}

async fn a_server_error_is_retried_with_notices(bed: Bed) {
    bed.configure(|settings| settings.replace("stream_max_retries = 0", "stream_max_retries = 2"));
    let (verdict, events) = observe(bed.run(script([Step::http_error(500, "server_error", "oops")]))).await;
    let notices = events.iter().filter(|event| is_notice(event, NoticeKind::Retry)).count();
    assert_eq!((verdict.failure, notices, bed.model().requests().len()), (Some(Failure::Api), 2, 3));
}
