//! Several sessions on one connection, and sessions that go on after a restart.

use serde_json::json;
use turnwise::testkit::{Cli, Step, script};

use super::{Agent, Client, client::prompt, on_both_agents};
use crate::harness::{self, FOREVER};

on_both_agents!(sessions_do_not_wait_for_each_other, every_id_loads_after_a_restart);

fn listed(editor: &mut Client, agent: &Agent) -> Vec<String> {
    let list = editor.succeed("session/list", json!({"cwd": agent.bed.project()}));
    list["sessions"].as_array().unwrap().iter().map(|it| it["sessionId"].as_str().unwrap().to_owned()).collect()
}

/// Gives the prompts that were replayed.
fn load(editor: &mut Client, session: &str) -> String {
    editor.forget();
    editor.succeed("session/load", editor.opening(session));
    editor.text("user_message_chunk")
}

/// Whether the model hears of this word with the session's next prompt.
fn remembers(editor: &mut Client, agent: &Agent, session: &str, word: &str) -> bool {
    editor.echo(session, session);
    harness::request_for(&agent.bed, &harness::echo(session)).body.to_string().contains(word)
}

fn sessions_do_not_wait_for_each_other(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let slow = editor.new_session();
    let quick = editor.new_session();
    let held = editor.begin_prompt(&slow, &script([Step::say("never").held(FOREVER)]));
    editor.echo(&quick, "QUICK");
    let chunk = editor.seen.iter().find(|message| message["params"]["update"]["content"]["text"] == "QUICK");
    assert_eq!(chunk.unwrap()["params"]["sessionId"], quick);

    editor.succeed("session/close", json!({"sessionId": slow}));
    editor.expect_stop(held, "cancelled");
    editor.fail("session/prompt", prompt(&slow, "hi"), -32002);
    editor.succeed("session/delete", json!({"sessionId": quick}));
    for process in editor.process().children() {
        process.wait_until_gone();
    }
    assert!(!listed(&mut editor, agent).contains(&quick));
}

fn every_id_loads_after_a_restart(agent: &Agent) {
    let mut editor = agent.editor(&[]);
    let used = editor.new_session();
    let first_prompt = script([agent.runs("echo looked"), Step::say("ANSWER")]);
    editor.ask(&used, &first_prompt);
    let unused = editor.new_session();
    let fork = editor.succeed("session/fork", editor.opening(&used))["sessionId"].as_str().unwrap().to_owned();
    assert!(editor.quit().success());

    let mut editor = agent.editor(&[]);
    assert!(listed(&mut editor, agent).contains(&used));
    assert_eq!(load(&mut editor, &used), first_prompt);
    assert_eq!(editor.text("agent_message_chunk"), "ANSWER");
    harness::assert_has(&editor.calls()[0], json!({"title": "echo looked", "status": "completed"}));
    assert_eq!(load(&mut editor, &fork), first_prompt);
    assert!(remembers(&mut editor, agent, &fork, "ANSWER"));
    assert!(!remembers(&mut editor, agent, &used, &harness::echo(&fork)));
    assert_eq!(load(&mut editor, &unused), "");
    editor.echo(&unused, "LATE");
    assert!(editor.quit().success());

    let mut editor = agent.editor(&[]);
    assert!(listed(&mut editor, agent).contains(&unused));
    editor.forget();
    editor.succeed("session/resume", editor.opening(&unused));
    assert_eq!(editor.text("user_message_chunk"), "");
    assert!(remembers(&mut editor, agent, &unused, "LATE"));
}

#[test]
fn a_cleared_session_goes_on_under_its_first_id() {
    let agent = Agent::new(Cli::Claude);
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    editor.echo(&session, "BEFORE");
    editor.ask(&session, "/clear");
    editor.echo(&session, "AFTER");
    assert!(editor.quit().success());

    let mut editor = agent.editor(&[]);
    assert_eq!(listed(&mut editor, &agent), [session.as_str()]);
    assert_eq!(load(&mut editor, &session), harness::echo("AFTER"));
}
