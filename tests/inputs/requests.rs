//! No part of a request or a command is lost on its way to the agent.

use serde_json::json;
use turnwise::{
    EventKind, Isolated, McpServer, Progress,
    dialects::Options,
    messages::Envelope,
    testkit::{Step, script},
};

use crate::*;

#[tokio::test]
async fn a_fork_of_nothing_is_refused_by_every_agent() {
    for agent in Agent::CLAUDES.into_iter().chain(Agent::CODEXES) {
        let (_bed, driver) = agent.start();
        assert_refused(driver.run("hi").fork(), "a fork needs a conversation").await;
    }
}

#[tokio::test]
async fn an_isolated_testbed_driver_stays_on_the_scripted_model_and_in_the_project() {
    for agent in Agent::CLAUDES.into_iter().chain(Agent::CODEXES) {
        let (bed, driver) = agent.start();
        let look = match agent {
            Agent::Claude | Agent::ClaudeTui => Step::tool("Bash", json!({"command": "pwd"})),
            Agent::Codex | Agent::CodexExec => Step::tool("exec_command", json!({"cmd": "pwd"})),
        };
        let driver = driver.isolated(Isolated::api_key("made-up-key")).unwrap();
        assert_eq!(driver.run(script([look])).await.unwrap().text, "OK", "{agent:?}");
        assert!(last_request(&bed).to_string().contains(bed.project().to_str().unwrap()), "{agent:?}");
        for request in bed.model().requests() {
            let credentials = &request.credentials;
            assert!(!credentials.is_empty() && credentials.iter().all(|it| it.ends_with("made-up-key")), "{agent:?}");
        }
    }
}

#[tokio::test]
async fn a_resumed_conversation_gets_the_new_system_prompt() {
    for agent in Agent::CLAUDES.into_iter().chain([Agent::Codex]) {
        let (bed, driver) = agent.start();
        let first = driver.run("hi").append_system_prompt("Speak of herons.").await.unwrap();
        driver.run("again").resume(first.session_id).append_system_prompt("Speak of egrets.").await.unwrap();
        assert!(last_request(&bed).to_string().contains("egrets"), "{agent:?}");
    }
}

/// Claude would skip all of them, the rule that denies too.
#[tokio::test]
async fn settings_with_a_wrong_value_are_refused_before_any_turn() {
    let (bed, driver) = Agent::Claude.start();
    let with_model = |model| {
        let mut options = Options::default();
        options.settings.insert("permissions".to_owned(), json!({"deny": ["Bash"]}));
        options.settings.insert("model".to_owned(), model);
        driver.run("hi").options(options)
    };
    let error = with_model(json!(3)).await.unwrap_err();
    assert!(error.message.contains("`model`"), "{error}");
    assert!(bed.model().requests().is_empty());
    assert!(with_model(json!("opus")).await.unwrap().is_success());
}

#[tokio::test]
async fn a_server_that_claude_skips_is_named() {
    let (_bed, driver) = Agent::Claude.start();
    let mut run = driver.run("hi").mcp_server("workspace", McpServer::stdio("true", ["x"])).stream().await.unwrap();
    let mut notices = String::new();
    while let Some(Progress::Event(event)) = run.next().await {
        if let EventKind::Notice(notice) = event.kind {
            notices += &notice.text;
        }
    }
    assert!(notices.contains("workspace") && notices.contains("reserved"), "{notices}");
}

#[test]
fn an_isolated_home_given_as_a_variable_is_refused() {
    let (_bed, driver) = Agent::Claude.start();
    let isolated = Isolated::api_key("made-up-key").variable("HOME", "/elsewhere");
    assert!(driver.isolated(isolated).unwrap_err().message.contains("HOME"));
}

#[test]
fn a_submit_that_would_lose_a_file_is_refused() {
    let submit = |field: &str, value| {
        let line = json!({"type": "submit", "text": "hi", field: value}).to_string();
        Envelope::parse(line.as_bytes()).unwrap().command
    };
    assert!(submit("images", json!([{"path": "a.png"}])).unwrap_err().message.contains("'images'"));
    for (field, value) in [("images", json!([])), ("schema", json!(null)), ("trace", json!("mine"))] {
        submit(field, value).unwrap();
    }
}
