//! The kinds of request that only Codex makes.

use std::path::Path;

use serde_json::Value;

use super::*;

pub const ALLOW: &str = "o-1";
const DENY: &str = "o-2";

at_both_speeds!(asks_for_each_file_change, asks_for_each_mcp_call, a_subagent_asks_as_its_task, a_cancel_denies);

fn answer(proxy: &mut Proxy, asked: &Value, answer: Value) {
    let id = &asked["request"]["id"];
    proxy.send(json!({"type": "answer", "request": id, "answers": {"q-1": answer}}));
    assert_eq!(proxy.wait_for(json!({"type": "input_resolved", "request": id}))["reason"], "answered");
}

pub fn choose(proxy: &mut Proxy, asked: &Value, option: &str) {
    answer(proxy, asked, json!({"choices": [option]}));
}

/// The settings for an MCP server `demo` with a tool `note`. It creates `calls`, and adds a line for each call.
pub fn mcp_settings(bed: &Testbed, calls: &Path) -> String {
    let program = mcp_server(bed, r#": >>"$1""#, r#"echo called >>"$1""#);
    format!("[mcp_servers.demo]\ncommand = {program:?}\nargs = [{calls:?}]\nrequired = true")
}

/// Allows the step and then denies it, so a lasting grant would show. Gives the last request.
fn allow_then_deny(proxy: &mut Proxy, step: impl Fn(&str) -> Step, tool: &str) -> Value {
    let [_, last] = [(ALLOW, json!(null)), (DENY, json!([tool]))].map(|(option, denied)| {
        let id = proxy.submit(&script([step(option)]));
        let asked = proxy.wait_in(&id, "input_request");
        assert_has(
            &asked["request"]["permission"],
            json!({"agent": "codex", "scope": "operation", "item": {"type": tool}}),
        );
        choose(proxy, &asked, option);
        let turn = proxy.turn(&id);
        turn.assert_end(json!({"outcome": "success", "denied": denied}));
        assert_eq!(turn.only("tool_result")["is_error"], option == DENY);
        asked
    });
    last
}

fn asks_for_each_file_change(delay: Duration) {
    let bed = codex_bed(delay);
    let mut proxy = Proxy::start(codex(&bed).args([RESTRICTED, "-s", "read-only"]));
    let add = |name: &str| {
        Step::tool("apply_patch", json!(format!("*** Begin Patch\n*** Add File: {name}\n+hi\n*** End Patch\n")))
    };
    let asked = allow_then_deny(&mut proxy, add, "fileChange");
    assert!(text(&asked["request"]["questions"][0]["question"]).contains("project/o-2"), "{asked}");
    assert_eq!([ALLOW, DENY].map(|name| bed.project().join(name).exists()), [true, false]);
}

fn asks_for_each_mcp_call(delay: Duration) {
    let bed = codex_bed(delay);
    let calls = bed.home().join("calls");
    configure(&bed, &mcp_settings(&bed, &calls));
    let mut proxy = Proxy::start(codex(&bed).arg(RESTRICTED));
    allow_then_deny(
        &mut proxy,
        |_| Step::default().and_namespaced_tool("mcp__demo", "note", json!({"a": 1})),
        "mcpToolCall",
    );
    assert_eq!(fs::read_to_string(calls).unwrap(), "called\n");
}

fn a_subagent_asks_as_its_task(delay: Duration) {
    let bed = codex_bed(delay);
    let mut proxy = Proxy::start(codex(&bed).arg(RESTRICTED).args(SCRIPTABLE_SUBAGENTS));
    proxy.run(&script([subagent(&script([escalated("touch made").held("later")]))]));
    bed.model().release("later");
    let asked = proxy.wait_for(json!({"type": "input_request", "turn": null, "task": {"kind": "agent"}}));
    choose(&mut proxy, &asked, ALLOW);
    proxy.wait_for(json!({"type": "task_end", "status": "completed"}));
    assert!(bed.project().join("made").exists());
}

fn a_cancel_denies(delay: Duration) {
    let bed = codex_bed(delay);
    let mut proxy = Proxy::start(codex(&bed).arg(RESTRICTED));
    let id = proxy.submit(&script([escalated("touch asked"), exec_command("touch next")]));
    proxy.wait_in(&id, "input_request");
    proxy.cancel(&id);
    let turn = proxy.turn(&id);
    turn.assert_end(json!({"outcome": "cancelled", "outstanding": {"background": 0, "input": 0}}));
    assert_eq!(turn.only("tool_result")["is_error"], true);
    proxy.assert_next_turn_is_clean();
    assert!(["asked", "next"].iter().all(|name| !bed.project().join(name).exists()));
}

#[test]
fn a_secret_answer_reaches_the_model_and_no_log_or_error() {
    const SECRET: &str = "hunter2";
    let bed = codex_bed(INSTANT);
    let log = bed.home().join("log");
    let mut proxy = Proxy::start(codex(&bed).arg("--user-input").env("AGENTPROXY_LOG", &log));
    let options = json!([{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]);
    let question = json!({"id": "word", "header": "H", "question": "Password?", "isSecret": true, "options": options});
    let ask = Step::tool("request_user_input", json!({"questions": [question]}));
    // The model repeats the secret, which the prompt spells with an escape because prompts are logged.
    let steps =
        [ask, Step::say(SECRET).and_tool("exec_command", json!({"cmd": "true"})), Step::http_error(400, "bad", SECRET)];
    let id = proxy.submit(&script(steps).replace(SECRET, r"hunter\u0032"));
    let asked = proxy.wait_in(&id, "input_request");
    assert_has(&asked["request"]["questions"][0], json!({"secret": true, "allow_text": true, "multi_select": false}));
    answer(&mut proxy, &asked, json!({"text": SECRET}));

    let turn = proxy.turn(&id);
    assert!(model_saw(&bed, r#"{\"word\":{\"answers\":[\"hunter2\"]}}"#));
    assert_eq!(turn.said(), [SECRET]);
    assert!(text(&turn.only("turn_end")["error"]).contains("[REDACTED]"), "{turn}");
    proxy.finish();
    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("Password?") && !log.contains(SECRET), "{log}");
}
