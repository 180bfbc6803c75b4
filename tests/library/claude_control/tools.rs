//! The host's tools as an MCP server.

use std::{fs, sync::Arc};

use serde_json::{Map, Value, json};
use tokio::sync::Barrier;
use turnwise::{
    ErrorCode, EventKind, McpServer, Outcome, ToolAction, ToolSpec, ToolStatus,
    testkit::{Step, script},
};

use super::{Chat, bed, calls, last_body, request, results};

type Anything = Map<String, Value>;

#[tokio::test]
async fn large_results_of_parallel_calls_reach_the_model_whole() {
    let bed = bed();
    let both = Arc::new(Barrier::new(2));
    let request = request(&bed).tool("dump", "Dumps.", move |_: Anything| {
        let both = both.clone();
        async move {
            both.wait().await;
            "row ".repeat(75_000) + "THE END"
        }
    });
    let chat = Chat::open(request).await;
    let end =
        chat.turn(script([Step::tool("mcp__host__dump", json!({})).and_tool("mcp__host__dump", json!({}))])).await;
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    assert_eq!(last_body(&bed).to_string().matches("row THE END").count(), 2);
    assert_eq!(calls(&chat.close().await)[0].action, ToolAction::Host);
}

#[tokio::test]
async fn a_cancel_ends_a_call_as_cancelled() {
    let bed = bed();
    let mut chat =
        Chat::open(request(&bed).client_tool(ToolSpec::new("wait", "Waits.", json!({"type": "object"})))).await;
    let turn = chat.session.submit(script([Step::tool("mcp__host__wait", json!({}))])).await.unwrap();
    chat.until(|kind| matches!(kind, EventKind::ToolCall { .. }).then_some(())).await;
    chat.session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    assert_eq!(chat.turn("hi").await.outcome, Outcome::Success);
    assert_eq!(results(&chat.close().await)[0].status, ToolStatus::Cancelled);
}

#[tokio::test]
async fn another_server_named_host_is_refused_by_name() {
    let bed = bed();
    let with_tool = request(&bed).tool("ping", "Pings.", |_: Anything| async { "pong" });
    let callers = with_tool.clone().mcp_server("host", McpServer::stdio("cat", [""; 0])).open().await.unwrap_err();
    let saved = json!({ "hasCompletedOnboarding": true, "mcpServers": { "host": { "command": "cat" } } });
    fs::write(bed.home().join(".claude.json"), saved.to_string()).unwrap();
    let users = with_tool.open().await.unwrap_err();
    for fault in [callers, users] {
        assert_eq!(fault.code, ErrorCode::BadOptions, "{fault}");
        assert!(fault.message.contains("'host'"), "{fault}");
    }
}
