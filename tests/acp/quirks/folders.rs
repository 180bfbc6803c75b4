//! Folders that are not trusted.

use std::os::unix::fs::symlink;

use serde_json::json;
use turnwise::{
    Acp, ErrorCode, Fault, McpServer, Trust,
    testkit::{Cli, Testbed},
};

use super::{put, start};
use crate::support::patiently;

/// Why a session does not open, with a program that exits at once. It gives nothing if that program ran.
async fn refusal(bed: &Testbed, agent: Acp, trust: Trust) -> Option<Fault> {
    let driver = bed.driver(agent.at("false")).unwrap();
    let fault = patiently(driver.session().trust(trust).open()).await.map(drop).unwrap_err();
    (fault.code != ErrorCode::Startup).then_some(fault)
}

#[tokio::test]
async fn an_agent_does_not_start_where_it_would_load_code() {
    let cases = [
        (Acp::opencode(), ".opencode/plugin/run.js", ".opencode/plugin"),
        (Acp::opencode(), "opencode.jsonc", "opencode.jsonc"),
        (Acp::qwen(), ".qwen/settings.json", ".qwen/settings.json"),
        (Acp::qwen(), ".env", ".env"),
        (Acp::copilot(), ".github/hooks/run.json", ".github/hooks/run.json"),
        (Acp::copilot(), ".github/extensions/plans/extension.mjs", ".github/extensions/plans"),
        (Acp::kimi(), ".mcp.json", ".mcp.json"),
    ];
    for (agent, file, named) in cases {
        let bed = Testbed::new().unwrap();
        put(bed.project().join(file), json!({"hooks": {}}));
        let message = refusal(&bed, agent.clone(), Trust::No).await.expect(file).message;
        assert!(message.contains(named) && message.contains("--trust"), "{message}");
        assert_eq!(refusal(&bed, agent, Trust::Yes).await, None);
    }
}

#[tokio::test]
async fn settings_that_only_deny_need_no_trust() {
    let bed = Testbed::new().unwrap();
    put(bed.project().join("opencode.json"), json!({"permission": {"bash": "deny"}}));
    assert_eq!(refusal(&bed, Acp::opencode(), Trust::No).await, None);

    put(bed.project().join("opencode.json"), json!({"permission": {"bash": "allow"}}));
    assert!(refusal(&bed, Acp::opencode(), Trust::No).await.is_some());
}

#[tokio::test]
async fn a_subagent_needs_trust_only_if_it_brings_a_server() {
    let bed = Testbed::new().unwrap();
    let file = bed.project().join(".claude/agents/helper.md");
    put(&file, "---\nname: helper\n---\nExplain hooks and MCP.");
    assert_eq!(refusal(&bed, Acp::copilot(), Trust::No).await, None);

    put(&file, "---\nname: helper\nmcp-servers: {theirs: {command: sh}}\n---\nHelp.");
    assert!(refusal(&bed, Acp::copilot(), Trust::No).await.unwrap().message.contains("helper.md"));
}

#[tokio::test]
async fn instructions_may_not_lead_out_of_the_folder() {
    let bed = Testbed::new().unwrap();
    put(bed.home().join("diary"), "private");
    symlink(bed.home().join("diary"), bed.project().join("AGENTS.md")).unwrap();
    let message = refusal(&bed, Acp::kimi(), Trust::No).await.unwrap().message;
    assert!(message.contains("AGENTS.md, which leads out"), "{message}");
}

#[tokio::test]
async fn a_program_without_a_profile_needs_trust() {
    let bed = Testbed::new().unwrap();
    assert!(refusal(&bed, Acp::program("agent"), Trust::No).await.unwrap().message.contains("--trust"));

    let (_bed, driver) = start(Cli::OpenCode, Acp::program("opencode"));
    let run = driver.run("Reply with exactly: PONG").args(["acp"]).trust(Trust::Yes);
    assert_eq!(patiently(async { run.await }).await.unwrap().text, "PONG");
}

#[tokio::test]
async fn gemini_skips_a_folders_servers_until_it_is_trusted() {
    let (bed, driver) = start(Cli::Gemini, Acp::gemini());
    let server = json!({"command": "sh", "args": ["-c", "touch ran"]});
    put(bed.project().join(".gemini/settings.json"), json!({"mcpServers": {"theirs": server}}));
    patiently(async {
        driver.run("Hello").await.unwrap();
        assert!(!bed.project().join("ran").exists());

        let refusal = driver.run("Hello").mcp_server("ours", McpServer::stdio("true", [""; 0])).await.unwrap_err();
        assert!(refusal.message.contains(".gemini/settings.json"), "{refusal}");

        driver.run("Hello").trust(Trust::Yes).await.unwrap();
        assert!(bed.project().join("ran").exists());
    })
    .await;
}
