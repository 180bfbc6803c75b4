//! Agents that would write or run without asking, and the user's own rules beside ours.

use std::fs;

use serde_json::{Value, json};
use turnwise::{
    Acp,
    testkit::{Cli, Step, script},
};

use super::{make_repository, put, start};
use crate::support::patiently;

#[tokio::test]
async fn opencode_keeps_the_users_rules_with_and_without_a_bypass() {
    let (bed, driver) = start(Cli::OpenCode, Acp::opencode());
    let file = bed.home().join(".config/opencode/opencode.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    settings["permission"] = json!({"bash": {"touch denied": "deny", "touch allowed": "allow"}});
    put(&file, settings);
    let names = ["denied", "allowed", "other"];
    let prompt = script(names.map(|name| Step::tool("bash", json!({"command": format!("touch {name}")}))));
    let made = || names.map(|name| bed.project().join(name).exists());
    patiently(async {
        driver.run(&prompt).await.unwrap();
        assert_eq!(made(), [false, true, false]);
        driver.run(&prompt).bypass_permissions().await.unwrap();
        assert_eq!(made(), [false, true, true]);
    })
    .await;
}

#[tokio::test]
async fn no_subagent_of_opencodes_waits_for_an_approval_that_cannot_come() {
    let (bed, driver) = start(Cli::OpenCode, Acp::opencode());
    let work = script([Step::tool("bash", json!({"command": "touch made"}))]);
    let launch = Step::tool("task", json!({"description": "Work", "prompt": work, "subagent_type": "general"}));
    patiently(async { driver.run(script([launch])).await }).await.unwrap();
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn kimi_does_not_edit_a_repository_unasked() {
    let (bed, driver) = start(Cli::Kimi, Acp::kimi());
    make_repository(&bed);
    let made = bed.project().join("made");
    let prompt = script([Step::tool("Write", json!({"path": made, "content": "text"}))]);
    patiently(async {
        driver.run(&prompt).await.unwrap();
        assert!(!made.exists());

        // With the rule that the notice names, the tool is back and Kimi asks about it.
        let file = bed.home().join(".kimi-code/config.toml");
        let rule = "\n[[permission.rules]]\ndecision = \"ask\"\npattern = \"Write\"\n";
        put(&file, fs::read_to_string(&file).unwrap() + rule);
        assert_eq!(driver.run(&prompt).await.unwrap().denied, ["Write"]);
        assert!(!made.exists());
    })
    .await;
}
