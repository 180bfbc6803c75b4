//! How an agent's work is shown.

use std::{fs, time::Duration};

use serde_json::json;
use turnwise::testkit::Step;

use crate::{drained, open, submit};

for_both_agents!(
    output_stays_under_its_own_prompt_across_a_reload_and_a_cancel,
    a_steer_reaches_the_running_turn,
    the_ready_prompts_show_what_they_say,
);

fn output_stays_under_its_own_prompt_across_a_reload_and_a_cancel(agent: &str) {
    let (app, page) = open(agent);
    let sing = Step::say("la").repeated(3, Duration::ZERO).held_mid_text("end");
    let sing = match agent {
        "Claude" => sing.and_tool("Bash", json!({"command": "cat notes.txt"})),
        _ => sing.and_tool("exec_command", json!({"cmd": "cat notes.txt"})),
    };
    app.bed.model().queue([sing, Step::say("Encore"), Step::say("so far").held_mid_text("never")]);
    submit(&page, "Sing");
    page.shows(".text.open", &["lalala"]);
    let spy = "window.WebSocket = class extends WebSocket { constructor(...given) { super(...given); window.socket = this; } }";
    page.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": spy}));
    page.reload();
    page.shows(".text.open", &["lalala"]);

    // The page must connect again, go on from where it was, and repeat nothing.
    page.eval("socket.close()");
    submit(&page, "Unwanted");
    page.shows(".counts li", &["2 prompts"]);
    page.shows(".text.open", &["lalala"]);
    page.click(".row:not(.running) .cancel", "Cancel");
    page.shows(".counts li", &["1 prompt"]);
    app.bed.model().release("end");
    drained(&page);

    submit(&page, "Go on");
    page.shows(".text.open", &["so far"]);
    page.click(".running .cancel", "Cancel");
    drained(&page);
    page.shows(
        ".prompt, .text p, p.text, .cancelled",
        &["Sing", "lalala", "Encore", "Unwanted", "Cancelled.", "Go on", "so far", "Cancelled."],
    );
}

fn a_steer_reaches_the_running_turn(agent: &str) {
    let (app, page) = open(agent);
    page.click("#prompts button", "Approval");
    page.sees(".request.open", "touch done.txt");
    page.type_in("#draft", "Mind the ferns");
    page.click("#steer", "Steer");
    page.sees(".steer", "Mind the ferns");
    page.click(".allow", "Allow once");
    page.sees(".steer", "Joined the turn");
    drained(&page);
    assert!(app.told_to_model().contains("Mind the ferns"));
    page.until("all('.turn').length === 1 && steer.hidden");
}

fn the_ready_prompts_show_what_they_say(agent: &str) {
    let (app, page) = open(agent);
    page.sees("#scripted", "The model is scripted");
    page.click("#prompts button", "Tool call");
    page.shows(".tool code", &["cat notes.txt"]);
    page.sees(".tool .result", "Water the ferns");
    page.shows(".text strong", &["three chores"]);
    page.shows(".prompt", &["What is in notes.txt?"]);

    page.click("#prompts button", "Plan and edit");
    page.shows(".plan li", &["Write the list"]);
    page.sees(".request .added", "+Cat food");
    page.click(".allow", "Allow once");
    page.sees(".tool .added", "+Cat food");
    drained(&page);

    // The check ends when the test says so.
    fs::write(app.bed.project().join("check.sh"), "until [ -e go ]; do sleep 0.1; done; echo all good").unwrap();
    page.click("#prompts button", "Task");
    page.shows(".counts li", &["1 task"]);
    fs::write(app.bed.project().join("go"), "").unwrap();
    page.sees(".task .result", "all good");
    drained(&page);

    if agent == "Claude" {
        page.click("#prompts button", "Subagent");
        page.sees(".work .result", "Water the ferns");
        page.sees(".work .text", "I count three");
        drained(&page);
    }
    page.click("#prompts button", "Failure");
    page.sees(".log .problem", "The turn failed (api)");
    page.click("#prompts button", "Streaming");
    page.sees(".text", "exactly once");
}

#[test]
fn an_image_is_shown_and_a_daemon_is_named() {
    let (app, page) = open("Claude");
    let picture = app.bed.project().join("picture.png");
    image::RgbImage::new(40, 30).save(&picture).unwrap();
    let daemon = json!({"command": "(setsid sleep 600 >/dev/null 2>&1 &); exit 3"});
    app.bed.model().queue([Step::tool("Read", json!({"file_path": picture})), Step::tool("Bash", daemon)]);
    submit(&page, "Look, and leave something running");
    page.until("all('.tool img').length === 1");
    let width =
        "const image = document.querySelector('.tool img'); return image.decode().then(() => image.naturalWidth)";
    assert_eq!(page.eval(width), 40);
    page.shows(".result", &[]);

    page.click(".allow", "Allow once");
    page.sees(".tool .outcome", "failed, exit code 3");
    page.sees(".orphan", "sleep 600 (pid ");
    page.shows(".status", &["Running in the background"]);
}

#[test]
fn hostile_text_stays_text() {
    const HOSTILE: &str = "<img src=x onerror=\"window.owned=1\"><script>window.owned=1</script>\u{2028}data: x";
    let (app, page) = open("Claude");
    let options = json!([{"label": HOSTILE, "description": HOSTILE}, {"label": "B", "description": "b"}]);
    let question = json!({"header": "H", "question": HOSTILE, "multiSelect": false, "options": options});
    let remote = format!("{}/secret.png", app.bed.model().url());
    let markdown = format!("{HOSTILE}\n\n![remote]({remote}) [script](javascript:window.owned=1) [own](/#token)");
    app.bed.model().queue([
        Step::say(markdown).and_tool("Bash", json!({"command": format!("echo '{HOSTILE}' | tee out")})),
        Step::tool("AskUserQuestion", json!({"questions": [question]})),
    ]);
    submit(&page, "<img src=x> *plain*");
    page.click(".allow", "Allow once");
    for place in [".prompt", "nav b", ".text", ".tool code", ".result", ".request pre", "legend", "label b"] {
        page.sees(place, "<img src=x");
    }
    page.sees(".text", HOSTILE);
    page.sees(".prompt", "*plain*");
    page.shows(".text a[href]", &["remote"]);
    assert_eq!(
        page.eval("return [document.querySelectorAll('nav img, main :is(img, script)').length, window.owned]"),
        json!([0, null])
    );
    // The policy would stop a slip in the page's own code too.
    assert_eq!(page.eval("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"), "TypeError");
}
