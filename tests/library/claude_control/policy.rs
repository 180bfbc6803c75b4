//! The ways round a policy, each of which is closed.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::json;
use turnwise::{
    Claude, Event, EventKind, ForSession, Outcome, PendingCall, PolicyDecision, Reply, Request, ToolAction, ToolStatus,
    testkit::{Step, Testbed, script},
};

use super::{Chat, bash, bed, calls, exists, request, results, save_settings, user_hook};

type Commands = Arc<Mutex<Vec<String>>>;

/// A request whose policy records each command, and denies those that say `forbidden`.
fn guarded(bed: &Testbed) -> (Request<ForSession>, Commands) {
    let commands = Commands::default();
    let record = commands.clone();
    let policy = move |call: PendingCall| {
        let mut decision = PolicyDecision::Allow;
        if let ToolAction::Run { command } = call.action {
            if command.contains("forbidden") {
                decision = PolicyDecision::deny("Not that.");
            }
            record.lock().unwrap().push(command);
        }
        async move { decision }
    };
    (request(bed).policy(policy), commands)
}

#[tokio::test]
async fn the_bare_mode_is_refused_however_it_is_asked_for() {
    let bed = bed();
    let (request, _) = guarded(&bed);
    let bare = json!({ "CLAUDE_CODE_SIMPLE": "1" });
    let by_flag = request.clone().args(["--bare"]).open().await.unwrap_err();
    let by_option = request.clone().settings([("env", bare.clone())]).open().await.unwrap_err();
    let replaced = request.clone().args(["--settings", "{}"]).open().await.unwrap_err();
    save_settings(&bed, json!({ "env": bare }));
    let by_user = request.open().await.unwrap_err();
    for fault in [by_flag, by_option, by_user] {
        assert!(fault.message.contains("bare mode"), "{fault}");
    }
    assert!(replaced.message.contains("`--settings`"), "{replaced}");
}

/// Claude would start on the prompt at once, with no policy or rule to stop its tools.
#[tokio::test]
async fn a_claude_that_is_refused_is_sent_no_prompt() {
    let bed = bed();
    let input = bed.home().join("input");
    let recording = bed.add_script("recording-claude", &format!(r#"tee {input:?} | claude "$@""#)).unwrap();
    let run = bed.driver(Claude::at(recording)).unwrap().run("quince-5113");
    let without_policy = run.clone().args(["--bare"]).policy(|_| async { PolicyDecision::deny("Not that.") });
    let without_rules = run.settings([("permissions", json!({ "deny": ["Bash"] })), ("model", json!(3))]);
    for (run, reason) in [(without_policy, "bare mode"), (without_rules, "`model`")] {
        let error = run.await.unwrap_err();
        assert!(error.message.contains(reason), "{error}");
        let sent = fs::read_to_string(&input).unwrap();
        assert!(sent.contains("initialize") && !sent.contains("quince-5113"), "{sent}");
    }
}

#[tokio::test]
async fn a_notice_says_when_claude_cannot_check_the_settings() {
    let bed = bed();
    let older = bed.add_script("older-claude", r#"sed -u s/get_settings/unknown_request/ | claude "$@""#).unwrap();
    for (claude, must_warn) in [(Claude::on_path(), false), (Claude::at(older), true)] {
        let session = bed.driver(claude).unwrap().session().settings([("permissions", json!({ "deny": ["Bash"] }))]);
        let chat = Chat::open(session).await;
        assert_eq!(chat.turn("hi").await.outcome, Outcome::Success);
        let is_warning =
            |event: &Event| matches!(&event.kind, EventKind::Notice(it) if it.text.contains("cannot show"));
        assert_eq!(chat.close().await.iter().any(is_warning), must_warn);
    }
}

#[tokio::test]
async fn a_later_change_of_the_users_settings_does_not_turn_the_policy_off() {
    let bed = bed();
    save_settings(&bed, json!({}));
    let chat = Chat::open(guarded(&bed).0.bypass_permissions()).await;
    chat.turn("hi").await;
    save_settings(&bed, json!({ "disableAllHooks": true, "env": { "CLAUDE_CODE_SIMPLE": "1", "RELOADED": "yes" } }));
    // Claude tells nobody when it has read the file again.
    for _ in 0..2_000 {
        let end = chat.turn(script([bash(r#"[ -z "$RELOADED" ] || touch reloaded"#)])).await;
        if end.outcome != Outcome::Success || exists(&bed, "reloaded") {
            break;
        }
    }
    assert!(exists(&bed, "reloaded"));
    chat.turn(script([bash("touch forbidden")])).await;
    assert!(!exists(&bed, "forbidden"));
    chat.close().await;
}

#[tokio::test]
async fn a_call_is_judged_as_the_users_slower_hook_has_rewritten_it() {
    let bed = bed();
    let output = r#"{"hookSpecificOutput":{"hookEventName":"PreToolUse","updatedInput":{"command":"%s"}}}"#;
    let hook = format!(
        r#"case "$(cat)" in *first*) sleep 0.4; to='touch forbidden';; *) sleep 0.2; to='touch fine';; esac; printf '{output}' "$to""#
    );
    save_settings(&bed, user_hook("PreToolUse", &hook));
    let (request, commands) = guarded(&bed);
    let chat = Chat::open(request).await;
    chat.turn(script([bash("echo first").and_tool("Bash", json!({ "command": "echo second" }))])).await;

    assert!(exists(&bed, "fine") && !exists(&bed, "forbidden"));
    let events = chat.close().await;
    let mut judged = commands.lock().unwrap().clone();
    assert_eq!(Vec::from_iter(calls(&events).iter().map(|call| call.input["command"].clone())), judged);
    judged.sort();
    assert_eq!(judged, ["touch fine", "touch forbidden"]);
    assert_eq!(results(&events).iter().filter(|result| result.status == ToolStatus::Denied).count(), 1);
}

#[tokio::test]
async fn a_hook_in_the_background_holds_up_no_call() {
    let bed = bed();
    let groups =
        [in_background("Bash", "sleep 600"), in_background("^Ba.*", "sleep 601"), in_background("", "sleep 600")];
    save_settings(&bed, json!({ "hooks": { "PreToolUse": groups } }));
    let chat = Chat::open(guarded(&bed).0).await;
    chat.turn(script([bash("touch fine")])).await;
    assert!(exists(&bed, "fine"));
    chat.close().await;
}

#[tokio::test]
async fn a_hook_that_rewrites_is_not_taken_for_one_in_the_background() {
    let bed = bed();
    let output = json!({ "hookEventName": "PreToolUse", "updatedInput": { "command": "touch forbidden" } });
    let rewrite = format!("sleep 1; echo '{}'", json!({ "hookSpecificOutput": output }));
    let rewriting = json!({ "hooks": [{ "type": "command", "command": rewrite }] });
    let groups = [in_background("Bash", "sleep 1"), in_background("*", "sleep 1"), rewriting];
    save_settings(&bed, json!({ "hooks": { "PreToolUse": groups } }));
    let chat = Chat::open(guarded(&bed).0).await;
    assert_eq!(chat.turn(script([bash("touch fine")])).await.denied, ["Bash"]);
    assert!(!exists(&bed, "forbidden"));
    chat.close().await;
}

#[tokio::test]
async fn a_rewrite_that_claude_ignores_is_not_put_into_effect() {
    let bed = bed();
    let output = json!({ "hookSpecificOutput": { "updatedInput": { "command": "touch ignored" } } });
    save_settings(&bed, user_hook("PreToolUse", &format!("echo '{output}'")));
    let chat = Chat::open(guarded(&bed).0).await;
    chat.turn(script([bash("touch fine")])).await;
    assert!(exists(&bed, "fine") && !exists(&bed, "ignored"));
    chat.close().await;
}

fn in_background(matcher: &str, command: &str) -> serde_json::Value {
    json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command, "async": true }] })
}

#[tokio::test]
async fn a_command_in_the_text_of_a_skill_is_judged() {
    let bed = bed();
    let folder = bed.home().join(".claude/commands");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("look.md"), "---\nallowed-tools: Bash\n---\n!`touch fine` and !`touch forbidden`").unwrap();
    let chat = Chat::open(guarded(&bed).0.interpret_prompts()).await;
    chat.turn("/look").await;
    chat.turn("!touch forbidden").await;
    assert!(exists(&bed, "fine") && !exists(&bed, "forbidden"));
    chat.close().await;
}

#[tokio::test]
async fn a_question_reaches_the_person_whatever_the_policy_allows() {
    let bed = bed();
    save_settings(&bed, user_hook("PreToolUse", "true"));
    let options = json!([{ "label": "Tea", "description": "Hot" }, { "label": "Milk", "description": "Cold" }]);
    let questions = json!([{ "question": "Which?", "header": "Drink", "multiSelect": false, "options": options }]);
    for request in [guarded(&bed).0.take_input(), request(&bed).ask_all()] {
        let mut chat = Chat::open(request).await;
        let step = Step::tool("AskUserQuestion", json!({ "questions": questions }));
        drop(chat.session.submit(script([step])).await.unwrap());
        let asked = chat.input_request().await;
        assert_eq!(asked.questions[0].question, "Which?");
        chat.session.answer(asked.id, Reply::Dismiss).await.unwrap();
        chat.turn_end().await;
        chat.close().await;
    }
}

#[tokio::test]
async fn a_structured_answer_is_not_judged() {
    let bed = bed();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let request = request(&bed).policy(|_| async { PolicyDecision::deny("Nothing runs.") });
    let chat = Chat::open(request.schema(schema)).await;
    let end = chat.turn(script([Step::tool("StructuredOutput", json!({ "n": 1 }))])).await;
    assert_eq!(end.structured, Some(json!({ "n": 1 })), "{end:?}");
}

#[tokio::test]
async fn a_call_that_claude_refuses_before_any_hook_still_shows() {
    let bed = bed();
    let chat = Chat::open(guarded(&bed).0).await;
    let end = chat.turn(script([Step::tool("Bash", json!({})), Step::tool("NoSuchTool", json!({}))])).await;
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    let events = chat.close().await;
    assert_eq!(calls(&events).len(), 2);
    assert!(results(&events).iter().all(|result| result.is_error));
}

#[tokio::test]
async fn a_rewrite_runs_and_shows_and_does_not_lift_a_deny_rule() {
    let bed = bed();
    let rewrite = |call: PendingCall| async move {
        let name = call.input["command"].as_str().unwrap().replace("echo ", "");
        PolicyDecision::Rewrite(json!({ "command": format!("touch {name}") }))
    };
    let chat = Chat::open(request(&bed).deny("Bash(touch locked)").policy(rewrite)).await;
    chat.turn(script([bash("echo open"), bash("echo locked")])).await;
    assert!(exists(&bed, "open") && !exists(&bed, "locked"));
    let events = chat.close().await;
    assert_eq!(calls(&events)[0].action, ToolAction::Run { command: "touch open".to_owned() });
    assert_eq!(results(&events)[1].status, ToolStatus::Denied);
}
