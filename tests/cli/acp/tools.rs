//! Tool calls, approvals, questions and the editor's MCP servers.

use std::fs;

use serde_json::json;
use turnwise::testkit::{Step, script};

use super::{Agent, Client, on_both_agents};
use crate::harness::{self, model_saw};

on_both_agents!(calls_are_shown_and_approved, questions_reach_any_editor, the_editors_mcp_server_is_called);

fn calls_are_shown_and_approved(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let project = agent.bed.project();
    let file = project.join("notes.txt");
    fs::write(&file, "same\nold\n").unwrap();

    let mut steps = vec![agent.either(
        Step::tool("TaskCreate", json!({"subject": "Edit it", "description": "Edit it"})),
        Step::tool("update_plan", json!({"plan": [{"step": "Edit it", "status": "pending"}]})),
    )];
    steps.extend(agent.edits(&file));
    let id = editor.begin_prompt(&session, &script(steps));
    let asked = editor.decide("allow_once");
    assert!(asked["content"][0]["newText"].as_str().unwrap().contains("new"), "{asked}");
    editor.expect_stop(id, "end_turn");
    assert_eq!(editor.updates("plan")[0]["entries"][0]["content"], "Edit it");
    let edit = editor.calls().pop().unwrap();
    harness::assert_has(&edit, json!({"toolCallId": asked["toolCallId"], "kind": "edit", "status": "completed"}));
    assert_eq!(edit["locations"], json!([{"path": file, "line": 1}]));
    let diff = json!({"type": "diff", "path": file, "oldText": "same\nold\n", "newText": "same\nnew\n"});
    assert!(edit["content"].as_array().unwrap().contains(&diff), "{edit}");

    editor.forget();
    let counted = "echo once | tee -a count";
    let commands = ["touch refused", "touch unanswered", counted, counted];
    let id = editor.begin_prompt(&session, &script(commands.map(|command| agent.asks_to_run(command))));
    assert_eq!(editor.decide("reject_once")["title"], "touch refused");
    let request = editor.request("session/request_permission");
    editor.respond(&request, json!({"outcome": {"outcome": "selected", "optionId": "not on offer"}}));
    editor.decide("allow_always");
    editor.expect_stop(id, "end_turn");
    assert!(!project.join("refused").exists() && !project.join("unanswered").exists());
    assert_eq!(fs::read_to_string(project.join("count")).unwrap(), "once\nonce\n");
    let calls = editor.calls();
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| &call["status"])),
        ["failed", "failed", "completed", "completed"]
    );
    assert_eq!(calls[3]["kind"], "execute");
    assert_eq!(calls[3]["content"][0]["content"]["text"], "```\nonce\n```");
}

fn questions_reach_any_editor(agent: &Agent) {
    let options = json!([{"label": "Red", "description": "r"}, {"label": "Blue", "description": "b"}]);
    let question = json!({"header": "Colour", "question": "Which?", "options": options});
    let with = |name: &str, value| {
        let mut question = question.clone();
        question[name] = value;
        json!({"questions": [question]})
    };
    let asks = agent.either(
        Step::tool("AskUserQuestion", with("multiSelect", json!(false))),
        Step::tool("request_user_input", with("id", json!("colour"))),
    );

    let mut plain = agent.editor(&[]);
    let session = plain.new_session();
    let id = plain.begin_prompt(&session, &script([asks.clone()]));
    assert_eq!(plain.decide("allow_once")["title"], "Which?");
    plain.expect_stop(id, "end_turn");
    assert!(model_saw(&agent.bed, agent.either(r#"=\"Red\""#, r#"[\"Red\"]"#)));

    let capabilities = json!({"elicitation": {"form": {}}, "_meta": {"terminal_output": true}});
    let mut rich = Client::start(agent.command(&[]), agent.bed.project(), capabilities);
    let session = rich.new_session();
    let id = rich.begin_prompt(&session, &script([asks, agent.runs("echo shown")]));
    let form = rich.request("elicitation/create");
    let fields = &form["params"]["requestedSchema"]["properties"];
    let content = json!({"q-1": fields["q-1"]["oneOf"][1]["const"], "q-1-text": "but darker"});
    rich.respond(&form, json!({"action": "accept", "content": content}));
    rich.expect_stop(id, "end_turn");
    assert!(model_saw(&agent.bed, "Blue, but darker"));
    let command = rich.calls().pop().unwrap();
    assert_eq!(command["content"][0]["type"], "terminal");
    assert_eq!(command["_meta"]["terminal_output"]["data"].as_str().unwrap().trim_end(), "shown");
}

fn the_editors_mcp_server_is_called(agent: &Agent) {
    let mark = agent.bed.tmp().join("called");
    let program = harness::mcp_server(&agent.bed, "", r#"touch "$MARK""#);
    let server = json!({"name": "demo", "command": program, "args": [], "env": [{"name": "MARK", "value": mark}]});
    let mut editor = agent.editor(&["--bypass-permissions"]);
    let opened = editor.succeed("session/new", json!({"cwd": agent.bed.project(), "mcpServers": [server]}));
    let call = agent.either(
        Step::tool("mcp__demo__note", json!({})),
        Step::default().and_namespaced_tool("mcp__demo", "note", json!({})),
    );
    editor.ask(opened["sessionId"].as_str().unwrap(), &script([call]));
    assert!(mark.exists(), "{:?}", editor.calls());
}
