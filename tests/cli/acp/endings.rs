//! When a prompt gets its reply, and what the reply says.

use serde_json::json;
use turnwise::testkit::{Cli, Step, script};

use super::{Agent, client::prompt, on_both_agents};
use crate::harness::{self, FOREVER, Fifo, Process};

on_both_agents!(a_failed_turn_is_an_error, a_cancel_stops_the_work, the_reply_waits_for_subagents);

fn a_failed_turn_is_an_error(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let failing = |status, kind| prompt(&session, &script(vec![Step::http_error(status, kind, "the reason"); 4]));
    assert!(editor.fail("session/prompt", failing(400, "invalid_request_error"), -32603).contains("the reason"));
    let advice = editor.fail("session/prompt", failing(401, "authentication_error"), -32000);
    assert!(advice.contains(agent.either("`claude auth login`", "`codex login`")), "{advice}");
    editor.succeed("authenticate", json!({"methodId": "sign-in"}));
    editor.echo(&session, "AGAIN");
}

/// A command that tells its process id, and never ends.
pub fn endless(fifo: &Fifo) -> String {
    format!("sh -c '{}; exec sleep 600'", fifo.sender("$$"))
}

pub fn process_of(fifo: &Fifo) -> Process {
    Process::open(fifo.receive().parse().unwrap()).unwrap()
}

fn a_cancel_stops_the_work(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let id = editor.begin_prompt(&session, &script([Step::say("never").held(FOREVER)]));
    editor.cancel(&session);
    editor.expect_stop(id, "cancelled");

    let fifo = Fifo::new();
    let id = editor.begin_prompt(&session, &script([agent.asks_to_run(&endless(&fifo))]));
    editor.decide("allow_once");
    let command = process_of(&fifo);
    editor.cancel(&session);
    editor.expect_stop(id, "cancelled");
    command.wait_until_gone();

    let id = editor.begin_prompt(&session, &script([agent.asks_to_run("touch late")]));
    let request = editor.request("session/request_permission");
    editor.cancel(&session);
    editor.expect_stop(id, "cancelled");
    assert!(editor.seen.iter().any(|message| message["params"]["requestId"] == request["id"]));
    assert!(editor.calls().iter().all(|call| call["status"] == "failed"), "{:?}", editor.calls());
    editor.respond(&request, json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}}));
    editor.echo(&session, "AFTER");
    assert!(!agent.bed.project().join("late").exists());
}

fn the_reply_waits_for_subagents(agent: &Agent) {
    let mut editor = agent.editor_with_subagents();
    let session = editor.new_session();
    let is_turn_over = |update: &serde_json::Value| update["sessionUpdate"] == "usage_update";

    let work = script([agent.runs("echo helped").held("work"), Step::say("helper done")]);
    let id = editor.begin_prompt(&session, &script([agent.delegates(&work), Step::say("launched")]));
    editor.await_update(is_turn_over);
    agent.bed.model().release("work");
    editor.expect_stop(id, "end_turn");
    let calls = editor.calls();
    assert!(calls.iter().any(|call| call["title"] == "echo helped"), "{calls:?}");
    assert!(calls.iter().all(|call| call["status"] == "completed"), "{calls:?}");
    // Only Claude is woken by a subagent's end.
    assert_eq!(editor.updates("usage_update").len(), agent.either(2, 1));
    assert!(!editor.text("agent_message_chunk").contains("helper done"));

    editor.forget();
    let fifo = Fifo::new();
    let id = editor.begin_prompt(&session, &script([agent.delegates(&script([agent.runs(&endless(&fifo))]))]));
    let command = process_of(&fifo);
    editor.await_update(is_turn_over);
    editor.cancel(&session);
    editor.expect_stop(id, "cancelled");
    command.wait_until_gone();
    editor.echo(&session, "AFTER");
}

#[test]
fn a_shell_in_the_background_holds_no_reply_and_its_woken_turn_is_shown() {
    let agent = Agent::new(Cli::Claude);
    let mut editor = agent.editor(&["--bypass-permissions"]);
    let session = editor.new_session();
    let fifo = Fifo::new();
    editor.ask(&session, &script([harness::background_bash(&fifo.waiter())]));
    assert!(editor.calls().iter().any(|call| call["status"] == "in_progress"));
    fifo.release();
    editor.read_until(|message| message["params"]["update"]["sessionUpdate"] == "usage_update");
    assert!(editor.calls().iter().all(|call| call["status"] == "completed"));
}
