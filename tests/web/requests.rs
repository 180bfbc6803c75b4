//! Approvals and questions.

use std::fs;

use serde_json::json;
use turnwise::testkit::Step;

use crate::{ENTER, add_session, drained, open, submit};

for_both_agents!(a_silent_command_is_denied_and_then_allowed_once_and_for_the_session, a_question_needs_an_answer);

fn a_silent_command_is_denied_and_then_allowed_once_and_for_the_session(agent: &str) {
    let (app, page) = open(agent);
    let made = app.bed.project().join("done.txt");
    page.click("#prompts button", "Approval");
    page.sees(".request.open > pre", "touch done.txt");
    if agent == "Codex" {
        page.shows(".reason", &["It writes"]);
    }
    page.click(".deny", "Deny");
    drained(&page);
    page.sees(".tool .outcome", "denied");
    assert!(!made.exists());
    assert_eq!(page.eval("return document.activeElement.id"), "draft");

    page.click("#prompts button", "Approval");
    page.sees("nav", "needs you");
    page.reload();
    page.shows(".counts li", &["1 prompt", "1 request"]);
    page.click(".allow", "Allow once");
    drained(&page);
    page.sees(".tool .outcome", "exit code 0");
    if agent == "Codex" {
        page.shows(".result", &[]);
        page.sees(".tool .outcome", "no output");
    }

    page.click("#prompts button", "Approval");
    page.click(".allow", "Allow for the session");
    drained(&page);
    fs::remove_file(&made).unwrap();
    page.click("#prompts button", "Approval");
    page.until("all('.tool .outcome').length === 4");
    assert!(made.exists());
    page.shows(".request .actions", &["Denied", "Allowed once", "Allowed for the session"]);
}

#[test]
fn a_double_click_does_not_allow_the_next_command() {
    let (app, page) = open("Claude");
    let precious = app.bed.project().join("notes.txt");
    let bash = |command| json!({"command": command});
    let three = Step::tool("Bash", bash("touch one")).and_tool("Bash", bash("touch two"));
    app.bed.model().queue([three.and_tool("Bash", bash("rm notes.txt"))]);
    submit(&page, "Do three things");
    page.click(".allow", "Allow once");
    page.sees(".request.open", "touch two");
    page.press(".allow", 1);
    // The worst case: the second click comes when the third card is ready, and lands on its button.
    page.sees(".request.open", "rm notes.txt");
    page.press(".allow", 2);
    page.click(".deny", "Deny");
    drained(&page);
    page.shows(".request .actions", &["Allowed once", "Allowed once", "Denied"]);
    assert!(precious.exists());
}

fn a_question_needs_an_answer(agent: &str) {
    let (app, page) = open(agent);
    page.click("#prompts button", "Question");
    page.click(".request button", "Answer");
    page.sees(".request .problem", "Which pet should the office get?");
    page.click(".request label", "Dog");
    page.click(".request button", "Answer");
    page.sees(".text", "Noted");
    page.shows(".problem:not(:empty, [hidden])", &[]);

    page.click("#prompts button", "Question");
    page.type_in(".request [type=text]", &format!("Axolotl{ENTER}"));
    page.shows(".request .actions", &["Dog", "Axolotl"]);
    drained(&page);
    let told = app.told_to_model();
    // Each agent has its own way to quote an answer.
    assert!([r#"=\"Dog\""#, r#"[\"Dog\"]"#].iter().any(|answer| told.contains(answer)));
    assert!(told.contains("Axolotl"));
}

#[test]
fn half_an_answer_outlasts_a_switch_a_reload_and_typing() {
    let (app, page) = open("Claude");
    let options = json!([{"label": "Cat", "description": "c"}, {"label": "Dog", "description": "d"}]);
    let question = json!({"header": "Pets", "question": "Which pets?", "multiSelect": true, "options": options});
    app.bed.model().queue([Step::tool("AskUserQuestion", json!({"questions": [question]}))]);
    submit(&page, "Ask me");
    page.click(".request label", "Dog");
    page.type_in(".request [type=text]", "Axo");
    add_session(&page, "Codex");
    page.click(".select", "Claude");
    page.type_in(".request [type=text]", "lo");
    page.reload();
    page.type_in(".request [type=text]", &format!("tl{ENTER}"));
    drained(&page);
    page.shows(".request .actions", &["Dog, Axolotl"]);
    assert!(app.told_to_model().contains("Dog, Axolotl"));
}
