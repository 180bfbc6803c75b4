//! Modes, models, effort and slash commands.

use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, script};

use super::{Agent, client::prompt, on_both_agents};
use crate::harness::{self, FOREVER};

on_both_agents!(the_editor_chooses_mode_model_and_effort);

fn lists_command(update: &Value, name: &str) -> bool {
    update["availableCommands"].as_array().is_some_and(|commands| commands.iter().any(|it| it["name"] == name))
}

fn the_editor_chooses_mode_model_and_effort(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let opened = editor.succeed("session/new", json!({"cwd": agent.bed.project(), "mcpServers": []}));
    let session = opened["sessionId"].as_str().unwrap();
    assert_eq!(opened["modes"]["currentModeId"], agent.either("manual", "read-only"));
    editor.await_update(|update| lists_command(update, "compact"));

    let choice = |option: &str, value: &str| json!({"sessionId": session, "configId": option, "value": value});
    assert!(editor.fail("session/set_config_option", choice("effort", "frantic"), -32602).contains("high"));
    editor.fail("session/set_mode", json!({"sessionId": session, "modeId": "bypassPermissions"}), -32602);
    let mode = agent.either("acceptEdits", "workspace-write");
    let model = agent.either("sonnet", "gpt-6-luna");
    editor.succeed("session/set_mode", json!({"sessionId": session, "modeId": mode}));
    editor.succeed("session/set_config_option", choice("model", model));
    let chosen = editor.succeed("session/set_config_option", choice("effort", "high"));
    let values = Vec::from_iter(chosen["configOptions"].as_array().unwrap().iter().map(|it| &it["currentValue"]));
    assert_eq!(values, [mode, model, "high"]);

    let file = agent.bed.project().join("notes.txt");
    std::fs::write(&file, "old\n").unwrap();
    let edit = script(agent.edits(&file));
    editor.ask(session, &edit);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "new\n");
    let request = harness::request_for(&agent.bed, &edit);
    assert!(request.body["model"].as_str().unwrap().contains(model));
    assert_eq!(request.body[agent.either("output_config", "reasoning")]["effort"], "high");
    let shown = editor.updates("config_option_update").pop();
    assert!(shown.is_none_or(|update| update["configOptions"] == chosen["configOptions"]), "{shown:?}");

    editor.ask(session, "/compact");
    editor.echo(session, "AFTER");
    let request = harness::request_for(&agent.bed, &harness::echo("AFTER"));
    assert!(!request.body.to_string().contains(agent.either("\"tool_use\"", "\"call_id\"")));
}

#[test]
fn the_editor_hears_what_claude_changes_itself() {
    let agent = Agent::new(Cli::Claude);
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    editor.ask(&session, &script([Step::tool("EnterPlanMode", json!({}))]));
    editor.await_update(|update| update["currentModeId"] == "plan");
    assert!(editor.ask(&session, "/model sonnet").contains("Sonnet"));
    editor.await_update(|update| update["configOptions"][1]["currentValue"] == "sonnet");
}

#[test]
fn a_refused_mode_is_taken_back_and_runs_no_prompt() {
    let agent = Agent::new(Cli::Claude);
    let settings = agent.bed.home().join(".claude/settings.json");
    std::fs::create_dir_all(settings.parent().unwrap()).unwrap();
    std::fs::write(settings, json!({"disableAutoMode": "disable"}).to_string()).unwrap();
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    editor.succeed("session/set_mode", json!({"sessionId": session, "modeId": "auto"}));
    editor.await_update(|update| update["currentModeId"] == "manual");
    assert!(editor.fail("session/prompt", prompt(&session, "hi"), -32603).contains("auto mode"));
    editor.succeed("session/set_mode", json!({"sessionId": session, "modeId": "manual"}));
    editor.echo(&session, "AFTER");
}

#[test]
fn codex_reviews() {
    let agent = Agent::new(Cli::Codex);
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    assert_eq!(editor.ask(&session, "/review Reply with exactly: FINE"), "FINE");

    let held = script([Step::say("never").held(FOREVER)]);
    let id = editor.begin_prompt(&session, &format!("/review {held}"));
    harness::request_for(&agent.bed, &held);
    editor.cancel(&session);
    editor.expect_stop(id, "cancelled");
    let failing = format!("/review {}", script([Step::http_error(400, "invalid_request_error", "the reason")]));
    assert!(editor.fail("session/prompt", prompt(&session, &failing), -32603).contains("the reason"));
    assert!(editor.fail("session/prompt", prompt(&session, "/compact briefly"), -32603).contains("nothing more"));
    editor.echo(&session, "AFTER");
}
