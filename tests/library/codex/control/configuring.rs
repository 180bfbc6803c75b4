//! Changes of settings, within the user's own, and a schema for one turn.

use turnwise::{Configuration, Prompt, SteerOutcome};

use super::*;

fn to(sandbox: Sandbox) -> Configuration {
    Configuration::default().sandbox(sandbox)
}

/// Gives the `error` event of a change that is refused.
async fn refused(session: &Session, events: &mut Events, change: Configuration) -> String {
    session.configure(change).await.unwrap();
    json!(up_to(events, "error").await.pop()).to_string()
}

#[tokio::test]
async fn an_effort_is_checked_against_the_model() {
    let bed = bed();
    let (session, mut events) = session(&bed).open().await.unwrap();
    let change = Configuration::default().model("gpt-5.5");
    assert!(refused(&session, &mut events, change.clone().effort("max")).await.contains("no effort 'max'"));
    session.configure(change.effort("high")).await.unwrap();
    let end = session.submit("hi").await.unwrap().await.unwrap();
    assert_eq!(end.model.as_deref(), Some("gpt-5.5"));
    assert_eq!(bed.last_request().body["reasoning"]["effort"], "high");
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_refused_change_ends_every_queued_prompt_and_its_steers() {
    let bed = bed();
    let (session, _events) = session(&bed).model("gpt-5.5").open().await.unwrap();
    _ = session.submit(script([Step::say("first").held("queued")])).await.unwrap();
    bed.model().request(|_| true).await;
    session.configure(Configuration::default().effort("max")).await.unwrap();
    let second = session.submit("second").await.unwrap();
    let third = session.submit("third").await.unwrap();
    let steer = session.steer(third.id(), "fourth");
    session.status().await.unwrap();
    bed.model().release("queued");
    let SteerOutcome::Requeued(fourth) = steer.await.unwrap() else { panic!() };
    for turn in [second, third, fourth] {
        assert_eq!(turn.await.unwrap().failure, Some(Failure::Undelivered));
    }
    complete(&session, "fifth".to_owned()).await;
    session.close().await.unwrap();
}

#[tokio::test]
async fn no_prompt_runs_until_refused_permissions_have_been_set() {
    let bed = bed();
    let (session, mut events) = session(&bed).model("gpt-5.5").bypass_permissions().open().await.unwrap();
    refused(&session, &mut events, to(Sandbox::ReadOnly).effort("max")).await;
    session.configure(Configuration::default().effort("low")).await.unwrap();
    for _ in 0..2 {
        let end = session.submit(script([command("touch made")])).await.unwrap().await.unwrap();
        assert_eq!(end.failure, Some(Failure::Undelivered));
    }
    session.configure(to(Sandbox::ReadOnly)).await.unwrap();
    complete(&session, script([command("touch made; true")])).await;
    assert!(!bed.project().join("made").exists());
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_sandbox_ends_a_bypass_and_keeps_the_users_settings() {
    let bed = bed();
    let confined = "sandbox_workspace_write = { exclude_slash_tmp = true, exclude_tmpdir_env_var = true }\n";
    bed.configure(|settings| confined.to_owned() + &settings);
    let saved = fs::read(bed.profile("config.toml")).unwrap();
    let (session, mut events) = session(&bed).bypass_permissions().take_input().open().await.unwrap();
    session.configure(to(Sandbox::WorkspaceWrite)).await.unwrap();
    let configured = json!(up_to(&mut events, "configured").await.pop());
    assert_eq!(configured["permissions"], json!({"bypass": false, "sandbox": "workspace-write"}));
    complete(&session, script([command("touch made \"$TMPDIR/made\"")])).await;
    assert!(bed.project().join("made").exists() && !bed.tmp().join("made").exists());
    let escape = json!({"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "why"});
    session.submit(script([Step::tool("exec_command", escape)])).await.unwrap();
    up_to(&mut events, "input_request").await;
    session.close().await.unwrap();
    assert_eq!(fs::read(bed.profile("config.toml")).unwrap(), saved);
}

#[tokio::test]
async fn an_earlier_subagent_is_no_way_round_a_tighter_sandbox() {
    let bed = bed();
    let request = session(&bed).model("gpt-5.5").sandbox(Sandbox::WorkspaceWrite);
    let (session, mut events) = request.open().await.unwrap();
    complete(&session, script([subagent([Step::say("ready")])])).await;
    let task = json!(up_to(&mut events, "task_end").await.pop())["task"]["id"].clone();
    let more_work = |step| {
        let input = json!({"target": task, "message": script([step])});
        script([Step::default().and_namespaced_tool("multi_agent_v1", "send_input", input)])
    };
    let steps = [
        (Sandbox::DangerFullAccess, Step::say("more"), "completed"),
        (Sandbox::ReadOnly, command("touch made").held("never"), "stopped"),
    ];
    for (sandbox, step, status) in steps {
        session.configure(to(sandbox)).await.unwrap();
        complete(&session, more_work(step)).await;
        assert_eq!(json!(up_to(&mut events, "task_end").await.pop())["status"], status);
    }
    session.close().await.unwrap();
}

#[tokio::test]
async fn the_users_profile_is_never_lost() {
    let bed = bed();
    fs::create_dir(bed.project().join("hidden")).unwrap();
    fs::write(bed.project().join("hidden/note"), "sorrel-2207").unwrap();
    let profile = "default_permissions = \"mine\"\n\
        permissions.mine = { extends = \":workspace\", filesystem = { \":workspace_roots\" = { hidden = \"none\" } } }\n";
    bed.configure(|settings| profile.to_owned() + &settings);
    let (session, mut events) = session(&bed).open().await.unwrap();
    assert!(refused(&session, &mut events, to(Sandbox::WorkspaceWrite)).await.contains("`mine`"));
    for sandbox in [Sandbox::DangerFullAccess, Sandbox::ReadOnly] {
        session.configure(to(sandbox)).await.unwrap();
        up_to(&mut events, "configured").await;
    }
    complete(&session, script([command("cat hidden/note; touch made; true")])).await;
    assert!(!bed.model_saw("sorrel-2207") && !bed.project().join("made").exists());
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_schema_lasts_one_turn() {
    let bed = bed();
    let (session, _events) = session(&bed).open().await.unwrap();
    let answer = script([Step::say(r#"{"n":1}"#)]);
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    for (prompt, structured) in [(Prompt::from(&answer).schema(schema), Some(json!({"n": 1}))), (answer.into(), None)] {
        assert_eq!(session.submit(prompt).await.unwrap().await.unwrap().structured, structured);
        assert_eq!(bed.model_saw("json_schema"), structured.is_some());
    }
    session.close().await.unwrap();
}
