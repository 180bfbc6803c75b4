//! A change of settings, which Claude takes one setting at a time.

use serde_json::json;
use turnwise::{
    Configuration, ErrorCode, EventKind, Failure, Outcome,
    testkit::{Step, script},
};

use super::{Chat, bash, bed, exists, last_body, request, save_settings};

#[tokio::test]
async fn a_change_reaches_the_model_and_ends_a_bypass() {
    for mode in ["manual", "plan"] {
        let bed = bed();
        let chat = Chat::open(request(&bed).bypass_permissions().effort("high")).await;
        let change = Configuration::default().model("sonnet").effort("low").permission_mode(mode);
        chat.session.configure(change).await.unwrap();
        let end = chat.turn(script([bash("touch unasked")])).await;
        assert_eq!(end.denied, ["Bash"], "{mode}: {end:?}");
        assert!(!exists(&bed, "unasked"));
        let body = last_body(&bed);
        assert!(body["model"].as_str().unwrap().starts_with("claude-sonnet-"));
        assert_eq!(body["output_config"]["effort"], "low");
        chat.close().await;
    }
}

#[tokio::test]
async fn a_bad_value_is_refused_at_once() {
    let bed = bed();
    let chat = Chat::open(request(&bed)).await;
    let nothing = Configuration::default();
    for (change, name) in [(nothing.clone().effort("huge"), "huge"), (nothing.permission_mode("loose"), "loose")] {
        let fault = chat.session.configure(change).await.unwrap_err();
        assert_eq!(fault.code, ErrorCode::BadOptions);
        assert!(fault.message.contains(name), "{fault}");
    }
    assert_eq!(chat.turn("hi").await.outcome, Outcome::Success);
    chat.close().await;
}

#[tokio::test]
async fn a_change_that_does_not_hold_is_undone_whole() {
    let change = Configuration::default().model("sonnet").effort("low");
    let fixed_effort = json!({ "env": { "CLAUDE_CODE_EFFORT_LEVEL": "high" } });
    let no_auto_mode = json!({ "permissions": { "disableAutoMode": "disable" } });
    for (settings, change) in [(fixed_effort, change.clone()), (no_auto_mode, change.permission_mode("auto"))] {
        let bed = bed();
        save_settings(&bed, settings);
        let chat = Chat::open(request(&bed)).await;
        chat.turn("hi").await;
        let before = last_body(&bed);
        chat.session.configure(change.clone()).await.unwrap();
        assert_eq!(chat.turn("hi").await.failure, Some(Failure::Undelivered));
        if change.permission_mode.is_some() {
            chat.session.configure(Configuration::default().permission_mode("manual")).await.unwrap();
        }
        assert_eq!(chat.turn("hi").await.outcome, Outcome::Success);
        let after = last_body(&bed);
        assert_eq!(after["model"], before["model"]);
        assert_eq!(after["output_config"], before["output_config"]);
        chat.close().await;
    }
}

#[tokio::test]
async fn a_change_of_the_model_states_the_mode_that_claude_has_entered_by_itself() {
    let bed = bed();
    let mut chat = Chat::open(request(&bed).take_input()).await;
    chat.turn(script([Step::tool("EnterPlanMode", json!({}))])).await;
    chat.session.configure(Configuration::default().model("sonnet")).await.unwrap();
    let mode = chat.until(|kind| match kind {
        EventKind::Configured { permissions, .. } => permissions.mode.clone(),
        _ => None,
    });
    assert_eq!(mode.await, "plan");
    chat.close().await;
}
