//! The instructions of an untrusted folder's subfolders, which our hook on the control channel gives.

use std::fs;

use serde_json::json;
use turnwise::{
    Outcome, PolicyDecision,
    testkit::{Step, script},
};

use super::{Chat, bed, last_body, request};

#[tokio::test]
async fn they_arrive_once_beside_a_policy_and_again_after_a_compaction() {
    let bed = bed();
    let folder = bed.project().join("app");
    fs::create_dir(&folder).unwrap();
    for (name, text) in [("CLAUDE.md", "herons wade"), ("one", "1"), ("two", "2"), ("three", "3")] {
        fs::write(folder.join(name), text).unwrap();
    }
    let read = |name: &str| Step::tool("Read", json!({ "file_path": folder.join(name) }));
    let times_told = || last_body(&bed).to_string().matches("herons wade").count();
    let chat = Chat::open(request(&bed).interpret_prompts().policy(async |_| PolicyDecision::Allow)).await;

    chat.turn(script([read("one"), read("two")])).await;
    assert_eq!(times_told(), 1);
    assert_eq!(chat.turn("/compact").await.outcome, Outcome::Success);
    chat.turn("hello").await;
    assert_eq!(times_told(), 0);
    chat.turn(script([read("three")])).await;
    assert_eq!(times_told(), 1);
}
