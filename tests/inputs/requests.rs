//! No part of a request or a command is lost on its way to the agent.

use serde_json::json;
use turnwise::{
    Isolated,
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

#[test]
fn an_isolated_home_given_as_a_variable_is_refused() {
    let (_bed, driver) = Agent::Claude.start();
    let isolated = Isolated::api_key("made-up-key").variable("HOME", "/elsewhere");
    assert!(driver.isolated(isolated).unwrap_err().message.contains("HOME"));
}

#[test]
fn a_submit_that_would_lose_its_images_or_schema_is_refused() {
    let submit = |field: &str, value| {
        let line = json!({"type": "submit", "text": "hi", field: value}).to_string();
        Envelope::parse(line.as_bytes()).unwrap().command
    };
    assert!(submit("images", json!([{"path": "a.png"}])).unwrap_err().message.contains("'images'"));
    assert!(submit("schema", json!({"type": "object"})).unwrap_err().message.contains("'schema'"));
    for (field, value) in [("images", json!([])), ("schema", json!(null)), ("trace", json!("mine"))] {
        submit(field, value).unwrap();
    }
}
