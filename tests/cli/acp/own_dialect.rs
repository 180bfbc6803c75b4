//! Our own dialect as the front's client: a session of ours drives an agent through both sides of the protocol.

use serde_json::json;
use tokio::task::block_in_place;
use turnwise::{
    Acp, EventKind, Failure, Outcome, Reply, ToolAction, ToolStatus, Trust,
    testkit::{Step, check, script},
};

use super::{Agent, on_both_agents};
use crate::harness::{FOREVER, echo, request_for};

on_both_agents!(our_dialect_drives_our_front);

#[tokio::main]
async fn our_dialect_drives_our_front(agent: &Agent) {
    let driver = agent.bed.driver(Acp::program(crate::TURNWISE)).unwrap();
    let request = || driver.session().args(["acp", "--agent", agent.either("claude", "codex")]).trust(Trust::Yes);
    let (session, mut events) = request().take_input().open().await.unwrap();
    let id = session.ready().await.unwrap().session_id;

    let turn = session.submit(script([agent.asks_to_run("touch made"), Step::say("DONE")])).await.unwrap();
    let mut stream = Vec::new();
    while let Some(event) = events.next().await {
        stream.push(json!(event));
        match event.kind {
            EventKind::InputRequest { request, .. } => {
                assert_eq!(request.approval().unwrap().action, ToolAction::Run { command: "touch made".to_owned() });
                session.answer(request.id, Reply::Allow).await.unwrap();
            }
            EventKind::ToolResult(result) => assert_eq!(result.status, ToolStatus::Completed),
            EventKind::TurnEnd(_) => break,
            _ => {}
        }
    }
    assert_eq!(turn.await.unwrap().answer.as_deref(), Some("DONE"));
    assert!(agent.bed.project().join("made").exists());

    let held = script([Step::say("never").held(FOREVER)]);
    let turn = session.submit(held.as_str()).await.unwrap();
    block_in_place(|| request_for(&agent.bed, &held));
    session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    let refused = script(vec![Step::http_error(401, "authentication_error", "no"); 4]);
    assert_eq!(session.submit(refused).await.unwrap().await.unwrap().failure, Some(Failure::Rejected));
    session.finish().await.unwrap();
    while let Some(event) = events.next().await {
        stream.push(json!(event));
    }
    check(&stream).unwrap();

    let (session, _) = request().resume(id).open().await.unwrap();
    assert_eq!(session.submit(echo("AGAIN")).await.unwrap().await.unwrap().outcome, Outcome::Success);
    assert!(block_in_place(|| request_for(&agent.bed, &echo("AGAIN"))).body.to_string().contains("touch made"));
    session.finish().await.unwrap();
}
