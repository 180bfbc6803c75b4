//! The list of sessions and the composer, across reloads, restarts and failures.

use serde_json::json;
use turnwise::testkit::Step;

use crate::{App, add_session, browser::Browser, drained, open, scripted, submit};

for_both_agents!(a_restart_keeps_the_conversation);

fn a_restart_keeps_the_conversation(agent: &str) {
    let (mut first, page) = open(agent);
    submit(&page, "Reply with exactly: pelican");
    page.sees(".text", "pelican");
    page.click("#prompts button", "Approval");
    page.sees(".request.open", "touch done.txt");
    first.stop();
    page.sees("#offline", "not answering");

    // The new home and model know nothing but what the store gives them.
    let store = format!("sqlite://{}", first.bed.home().join("web.db").display());
    let second = App::start_on(scripted::testbed().unwrap(), store);
    page.go(&second.url);
    page.sees(".selected", "pelican");
    page.sees(".log .problem", "The turn failed (session)");
    page.shows(".request button", &[]);
    drained(&page);
    submit(&page, "Reply with exactly: heron");
    page.shows(".text", &["pelican\n", "heron\n"]);
    assert!(second.told_to_model().contains("pelican"));
}

#[test]
fn a_reload_keeps_the_selection_and_the_drafts_and_a_narrow_list_shows_the_selection() {
    let (_app, page) = open("Claude");
    submit(&page, "Reply with exactly: first");
    page.sees(".text", "first");
    page.type_in("#draft", "for Claude");
    add_session(&page, "Codex");
    assert_eq!(page.eval("return [document.activeElement.id, draft.value]"), json!(["draft", ""]));
    page.type_in("#draft", "for Codex");
    page.click(".select", "Claude");

    let narrow = json!({"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": false});
    page.devtools("Emulation.setDeviceMetricsOverride", narrow);
    page.reload();
    page.shows(".text", &["first\n"]);
    assert_eq!(page.eval("return [draft.value, location.hash]"), json!(["for Claude", ""]));
    page.until("all('.selected')[0].getBoundingClientRect().right <= innerWidth");
    page.click(".select", "Codex");
    assert_eq!(page.eval("return [document.activeElement.id, draft.value]"), json!(["draft", "for Codex"]));
}

#[test]
fn a_double_click_deletes_one_session_and_a_busy_one_asks_first() {
    let (app, page) = open("Claude");
    app.bed.model().queue([Step::say("so far").held_mid_text("never")]);
    submit(&page, "Busy");
    page.sees(".text", "so far");
    add_session(&page, "Codex");
    page.eval(
        "const real = fetch; window.deletions = 0;
         window.fetch = (url, init) => { if (init.method === 'DELETE') deletions++; return real(url, init); }",
    );
    page.press(".close", 1);
    page.shows("nav b", &["Busy"]);
    page.press(".close", 2);
    assert_eq!(page.eval("return deletions"), 1);

    page.click(".close", "×");
    page.click("dialog button", "Keep it");
    page.click(".select", "Busy");
    page.shows(".status", &["Working"]);
    page.click(".close", "×");
    page.click("dialog button", "Stop and delete");
    page.shows("nav b", &[]);
}

#[test]
fn a_prompt_whose_reply_is_lost_runs_once() {
    let (_app, page) = open("Claude");
    page.eval(
        "const real = fetch;
         window.fetch = async (url, init) => {
           const response = await real(url, init);
           if (init.method !== 'POST') return response;
           if (window.losses-- > 0) throw new TypeError('the reply is lost');
           document.body.dataset.replies = Number(document.body.dataset.replies ?? 0) + 1;
           return response;
         };
         window.losses = 1;",
    );
    submit(&page, "Once");
    page.until("document.body.dataset.replies === '1'");
    assert_eq!(page.eval("return [draft.value, problem.textContent]"), json!(["", ""]));

    // With every reply lost the page cannot know, and the user sends the prompt again.
    page.eval("window.losses = 3");
    submit(&page, "Twice");
    page.sees("#problem", "not answering");
    page.click("#send", "");
    page.until("document.body.dataset.replies === '2'");
    submit(&page, "Reply with exactly: last");
    page.sees(".text", "last");
    page.shows(".prompt", &["Once", "Twice", "Reply with exactly: last"]);
}

#[test]
fn failures_are_told_and_lose_no_draft() {
    let (mut app, page) = open("Claude");
    std::fs::remove_file(app.bed.bin().join("codex")).unwrap();
    app.bed.add_script("codex", "echo out of order >&2; exit 1").unwrap();
    page.click("#new button", "Codex");
    page.sees("#problem", "out of order");
    page.shows("nav small", &["Claude · idle"]);

    page.click(".select", "Claude");
    app.stop();
    submit(&page, "Anyone?");
    page.sees("#problem", "not answering");
    assert_eq!(page.eval("return draft.value"), "Anyone?");
}

#[test]
fn a_page_without_the_token_says_so() {
    let page = Browser::start();
    let app = App::start();
    page.go(app.url.split_once('#').unwrap().0);
    page.sees("#offline", "The token is missing or wrong");
}
