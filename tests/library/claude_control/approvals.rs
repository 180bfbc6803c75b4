//! Approvals beside Claude's own rules and the user's hooks, in both interfaces.

use serde_json::json;
use turnwise::{
    Claude, ForSession, Reply, Request,
    testkit::{Step, Testbed, script},
};

use super::{Chat, bash, bed, exists, last_body, request, results, save_settings, user_hook};

fn both_interfaces(bed: &Testbed) -> [Request<ForSession>; 2] {
    [request(bed).take_input(), bed.driver(Claude::on_path().tui()).unwrap().session().take_input()]
}

#[tokio::test]
async fn the_model_is_told_the_reason_and_a_grant_holds() {
    let bed = bed();
    for request in both_interfaces(&bed) {
        let mut chat = Chat::open(request).await;
        drop(chat.session.submit(script([bash("touch no"), bash("touch yes"), bash("touch yes")])).await.unwrap());
        for reply in [Reply::DenyWith("Mind the herons.".to_owned()), Reply::AllowForSession] {
            let asked = chat.input_request().await;
            chat.session.answer(asked.id, reply).await.unwrap();
        }
        chat.turn_end().await;
        assert!(last_body(&bed).to_string().contains("Mind the herons."));
        let events = chat.close().await;
        assert_eq!(Vec::from_iter(results(&events).iter().map(|result| result.is_error)), [true, false, false]);
    }
}

#[tokio::test]
async fn a_grant_does_not_cover_leaving_the_sandbox() {
    let bed = bed();
    let outside = Step::tool("Bash", json!({ "command": "touch a", "dangerouslyDisableSandbox": true }));
    for request in both_interfaces(&bed) {
        let mut chat = Chat::open(request).await;
        drop(chat.session.submit(script([bash("touch a"), outside.clone()])).await.unwrap());
        for reply in [Reply::AllowForSession, Reply::Deny] {
            let asked = chat.input_request().await;
            chat.session.answer(asked.id, reply).await.unwrap();
        }
        chat.turn_end().await;
        chat.close().await;
    }
}

#[tokio::test]
async fn an_edit_runs_and_its_result_tells() {
    let bed = bed();
    let mut chat = Chat::open(request(&bed).take_input()).await;
    drop(chat.session.submit(script([bash("touch written")])).await.unwrap());
    let asked = chat.input_request().await;
    let input = json!({ "command": "touch edited" });
    chat.session.answer(asked.id, Reply::AllowEdited { input: input.clone(), for_session: false }).await.unwrap();
    chat.turn_end().await;
    assert!(exists(&bed, "edited") && !exists(&bed, "written"));
    assert_eq!(results(&chat.close().await)[0].ran.as_ref().unwrap().input, input);
}

#[tokio::test]
async fn a_result_tells_what_a_hook_of_the_users_made_of_its_call() {
    let input = json!({ "command": "touch hooked" });
    let before = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input });
    let asked =
        json!({ "hookEventName": "PermissionRequest", "decision": { "behavior": "allow", "updatedInput": input } });
    for output in [before, asked] {
        let bed = bed();
        let command = format!("echo '{}'", json!({ "hookSpecificOutput": output }));
        save_settings(&bed, user_hook(output["hookEventName"].as_str().unwrap(), &command));
        let chat = Chat::open(request(&bed).take_input()).await;
        chat.turn(script([bash("touch written")])).await;
        assert!(exists(&bed, "hooked"));
        let events = chat.close().await;
        assert_eq!(results(&events)[0].ran.as_ref().map(|call| &call.input), Some(&input), "{output}");
    }
}

#[tokio::test]
async fn a_person_whom_the_policy_has_asked_is_not_asked_again_for_a_rule() {
    let bed = bed();
    save_settings(&bed, json!({ "permissions": { "ask": ["Bash(touch *)"] } }));
    let mut chat = Chat::open(request(&bed).ask_all()).await;
    drop(chat.session.submit(script([bash("touch once")])).await.unwrap());
    let asked = chat.input_request().await;
    chat.session.answer(asked.id, Reply::Allow).await.unwrap();
    chat.turn_end().await;
    assert!(exists(&bed, "once"));
    chat.close().await;
}
