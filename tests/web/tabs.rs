//! Several tabs on one server.

use crate::{ENTER, add_session, drained, open, submit};

#[test]
fn more_than_six_tabs_can_allow_and_send() {
    let (app, page) = open("Claude");
    page.click("#prompts button", "Approval");
    for _ in 0..6 {
        page.new_tab(&app.url);
        page.sees(".request.open", "touch done.txt");
    }
    page.click(".allow", "Allow once");
    drained(&page);
    assert!(app.bed.project().join("done.txt").exists());
    submit(&page, "Reply with exactly: seventh");
    page.sees(".text", "seventh");
}

#[test]
fn a_session_that_another_tab_deletes_keeps_its_draft_from_other_agents() {
    let (app, page) = open("Claude");
    add_session(&page, "Codex");
    let typing = page.new_tab(&app.url);
    page.sees(".selected", "Codex");
    page.type_in("#draft", "Only for ");

    page.new_tab(&app.url);
    page.click(".selected .close", "×");
    page.shows("nav small", &["Claude · idle"]);

    page.switch_to(&typing);
    page.sees("#gone", "has been deleted");
    page.type_in("#draft", &format!("Codex{ENTER}"));
    page.sees("#problem", "has been deleted");
    assert_eq!(page.eval("return draft.value"), "Only for Codex");
    page.click(".select", "Claude");
    drained(&page);
    page.shows(".prompt", &[]);
    assert_eq!(page.eval("return draft.value"), "");
}
