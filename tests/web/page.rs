//! What a person sees and does.

use std::time::Duration;

use serde_json::json;
use turnwise::{PoolOptions, testkit::Step};

use crate::{App, browser::Browser};

const ENTER: char = '\u{e007}';

fn open_with(agent: &str, options: PoolOptions) -> (App, Browser) {
    let (page, app) = (Browser::start(), App::start(options));
    page.go(&app.url);
    page.click("#new button", agent);
    drained(&page);
    (app, page)
}

fn open(agent: &str) -> (App, Browser) {
    open_with(agent, PoolOptions::default())
}

fn submit(page: &Browser, prompt: &str) {
    page.type_in("#draft", &format!("{prompt}{ENTER}"));
}

#[track_caller]
fn drained(page: &Browser) {
    page.shows(".status", &["Idle"]);
    page.shows(".counts .some, .row", &[]);
}

macro_rules! for_both_agents {
    ($($case:ident),* $(,)?) => {
        mod claude { $(#[test] fn $case() { super::$case("Claude") })* }
        mod codex { $(#[test] fn $case() { super::$case("Codex") })* }
    };
}

for_both_agents!(
    text_streams_across_a_reload_and_turns_can_be_cancelled,
    an_approval_is_denied_and_then_allowed_after_a_reload,
    the_other_ready_prompts_show_what_they_say,
);

fn text_streams_across_a_reload_and_turns_can_be_cancelled(agent: &str) {
    let (app, page) = open(agent);
    let streamed = Step::say("la ").repeated(3, Duration::ZERO).held_mid_text("end");
    app.bed.model().queue([streamed, Step::say("so far").held_mid_text("never")]);
    submit(&page, "Sing");
    page.shows(".text.open", &["la la la "]);
    page.reload();
    page.shows(".text.open", &["la la la "]);

    // This breaks the stream's connection. The page must go on from where it was, and repeat nothing.
    page.eval("window.stop()");
    submit(&page, "Unwanted");
    page.shows(".counts .some", &["2 user"]);
    page.shows(".text.open", &["la la la "]);
    page.click(".row:not(.running) .cancel", "Cancel");
    page.shows(".counts .some", &["1 user"]);
    app.bed.model().release("end");
    drained(&page);
    page.shows(".text", &["la la la "]);
    page.shows(".text.open", &[]);

    submit(&page, "Go on");
    page.shows(".text.open", &["so far"]);
    page.click(".running .cancel", "Cancel");
    drained(&page);
    page.shows(
        ".log > :not(.note:not(.cancelled))",
        &["Sing", "la la la ", "Unwanted", "Cancelled.", "Go on", "so far", "Cancelled."],
    );
}

fn an_approval_is_denied_and_then_allowed_after_a_reload(agent: &str) {
    let (app, page) = open(agent);
    let made = app.bed.project().join("done.txt");
    page.click("#prompts button", "Approval");
    page.sees(".request.open > pre", "touch done.txt");
    page.click(".deny", "Deny");
    drained(&page);
    assert!(!made.exists());

    page.click("#prompts button", "Approval");
    page.sees("nav", "needs you");
    page.reload();
    page.shows(".counts .some", &["1 user", "1 input"]);
    page.click(".allow", "Allow once");
    drained(&page);
    assert!(made.exists());
    page.shows(".request .actions", &["Deny", "Allow once"]);
}

fn the_other_ready_prompts_show_what_they_say(agent: &str) {
    let (app, page) = open(agent);
    page.sees("#scripted", "The model is scripted");
    page.click("#prompts button", "Tool call");
    page.sees(".tool code", "cat notes.txt");
    page.sees(".tool .result", "Water the ferns");
    page.shows(".prompt", &["What is in notes.txt?"]);

    page.click("#prompts button", "Question");
    page.click(".request label", "Dog");
    page.click(".request button", "Answer");
    page.sees(".text", "Noted");
    page.click("#prompts button", "Question");
    page.type_in(".request [type=text]", &format!("Axolotl{ENTER}"));
    page.shows(".request .actions", &["Dog", "Axolotl"]);
    drained(&page);
    let history = app.bed.model().requests().iter().map(|request| request.body.to_string()).collect::<String>();
    // Each agent has its own way to quote an answer.
    assert!([r#"=\"Dog\""#, r#"[\"Dog\"]"#].iter().any(|answer| history.contains(answer)));
    assert!(history.contains("Axolotl"));

    // The check ends when the test says so.
    std::fs::write(app.bed.project().join("check.sh"), "until [ -e go ]; do sleep 0.1; done; echo all good").unwrap();
    page.click("#prompts button", "Background task");
    page.shows(".counts .some", &["1 background"]);
    std::fs::write(app.bed.project().join("go"), "").unwrap();
    page.sees(".task .result", "all good");
    drained(&page);

    page.click("#prompts button", "Failure");
    page.sees(".log .problem", "The turn failed (api)");
    page.click("#prompts button", "Streaming");
    page.sees(".text", "exactly once");
}

#[test]
fn hostile_text_stays_text() {
    const HOSTILE: &str = "<img src=x onerror=\"window.owned=1\"><script>window.owned=1</script>\u{2028}data: x";
    let (app, page) = open("Claude");
    let options = json!([{"label": HOSTILE, "description": HOSTILE}, {"label": "B", "description": "b"}]);
    let question = json!({"header": "H", "question": HOSTILE, "multiSelect": false, "options": options});
    app.bed.model().queue([
        Step::say(HOSTILE).and_tool("Bash", json!({"command": format!("echo '{HOSTILE}' | tee out")})),
        Step::tool("AskUserQuestion", json!({"questions": [question]})),
    ]);
    submit(&page, "<img src=x>");
    page.click(".allow", "Allow once");
    for place in [".prompt", "nav b", ".text", ".tool code", ".result", ".request pre", "legend", "label b"] {
        page.sees(place, "<img src=x");
    }
    page.shows(".text", &[HOSTILE]);
    assert_eq!(
        page.eval("return [document.querySelectorAll('nav img, main :is(img, script)').length, window.owned]"),
        json!([0, null])
    );
    // The policy would stop a slip in the page's own code too.
    assert_eq!(page.eval("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"), "TypeError");
}

#[test]
fn a_reload_keeps_the_selection_and_the_drafts_and_a_close_frees_the_agent() {
    let (_app, page) = open("Claude");
    submit(&page, "Reply with exactly: first");
    page.sees(".text", "first");
    page.type_in("#draft", "for Claude");
    page.click("#new button", "Codex");
    page.sees(".selected", "Codex");
    page.type_in("#draft", "for Codex");
    page.click(".select", "Claude");
    page.sees(".selected", "Claude");

    page.reload();
    page.shows(".text", &["first"]);
    assert_eq!(page.eval("return [draft.value, location.hash]"), json!(["for Claude", ""]));
    page.shows("#pool .some", &["2 idle", "2 started"]);
    page.click(".selected .close", "×");
    page.shows("nav small", &["Codex · idle"]);
    page.shows("#pool .some", &["1 idle", "2 started"]);
    assert_eq!(page.eval("return draft.value"), "for Codex");
}

#[test]
fn a_request_that_has_left_the_window_can_still_be_answered() {
    let (app, page) = open_with("Claude", PoolOptions { window_bytes: 0, ..PoolOptions::default() });
    page.click("#prompts button", "Approval");
    page.sees(".request.open", "touch done.txt");
    // Any later event pushes the request out.
    submit(&page, "Reply with exactly: later");
    page.sees(".row", "Queued");
    page.reload();
    page.sees(".missed", "no longer kept");
    page.click(".allow", "Allow once");
    drained(&page);
    assert!(app.bed.project().join("done.txt").exists());
}

#[test]
fn failures_are_told_and_lose_no_draft() {
    let (mut app, page) = open("Claude");
    std::fs::remove_file(app.bed.bin().join("codex")).unwrap();
    app.bed.add_script("codex", "echo out of order >&2; exit 1").unwrap();
    page.click("#new button", "Codex");
    page.sees(".selected", "Codex · ended");
    page.reload();
    page.sees(".log .problem", "out of order");
    submit(&page, "Anyone?");
    page.sees("#problem", "out of order");
    assert_eq!(page.eval("return draft.value"), "Anyone?");

    page.click(".select", "Claude");
    page.sees(".selected", "Claude");
    page.click("#prompts button", "Approval");
    page.sees(".request.open", "touch done.txt");
    app.stop();
    page.sees(".log .problem", "The turn failed (session)");
    page.shows(".request button", &[]);
    page.sees("#offline", "not answering");
}

#[test]
fn a_page_without_the_token_says_so() {
    let (page, app) = (Browser::start(), App::start(PoolOptions::default()));
    page.go(app.url.split_once('#').unwrap().0);
    page.sees("#offline", "The token is missing or wrong");
}
