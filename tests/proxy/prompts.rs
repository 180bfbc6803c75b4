//! Prompts reach the model exactly, or the client is told why not.

use std::fs;
use std::time::Duration;

use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::harness::*;

at_both_speeds!(
    awkward_prompts_arrive_exactly,
    what_the_terminal_cannot_carry_is_taken_out_and_named,
    a_prompt_that_would_leave_the_session_is_refused,
    a_tool_that_runs_the_editor_gets_no_prompt,
);

fn awkward_prompts_arrive_exactly(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let megabyte = "a line of thirty-two characters\n".repeat(1 << 15) + "end";
    for prompt in [
        "one\ntwo\n\n  four\nfive",
        "a\ttab\n\tand another",
        "日本語と한국어, 👩‍👩‍👧 and a decomposed e\u{301}",
        "ends in a backslash \\",
        "!touch ran-as-a-command",
        "look at picture.png",
        "ends in :smile",
        "/usr/bin/env is a path",
        "# not a note",
        "[Request interrupted by user]",
        &megabyte,
    ] {
        let turn = proxy.run(prompt);
        turn.assert_answered("OK");
        assert_has(turn.only("ack"), json!({"altered": null}));
        request_for(&bed, prompt);
    }
    assert!(!bed.project().join("ran-as-a-command").exists());
    proxy.finish_cleanly();
}

fn what_the_terminal_cannot_carry_is_taken_out_and_named(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    for (sent, arrives) in [
        ("\x1b[1;31merror\x1b[0m: a\tcolour log", "error: a\tcolour log"),
        ("keys\x03\x04\x07\x18\0 stay text", "keys stay text"),
        ("end of paste\x1b[201~\n!touch escaped", "end of paste\n!touch escaped"),
        ("in\u{202e}vis\u{200b}ib\u{ad}le\u{feff}", "invisible"),
    ] {
        let turn = proxy.run(sent);
        turn.assert_answered("OK");
        assert_ne!(text(&turn.only("ack")["altered"][0]), "");
        request_for(&bed, arrives);
    }
    assert!(!bed.project().join("escaped").exists());
    assert_has(&proxy.ask(json!({"type": "submit", "text": "\x1b[0m\u{200b}"})), json!({"type": "error"}));
    proxy.finish_cleanly();
}

fn a_prompt_that_would_leave_the_session_is_refused(delay: Duration) {
    let bed = claude_bed(delay);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    for prompt in
        ["exit", "quit", ":q", "  exit\n", "ex\u{200b}it", "/exit", "/quit", "/fork go on", "/bg", "/resume x"]
    {
        let reply = proxy.ask(json!({"type": "submit", "text": prompt}));
        assert_has(&reply, json!({"type": "error", "turn": null, "outstanding": {"user": 0}}));
    }
    proxy.run("exit the loop early").assert_answered("OK");
    proxy.finish_cleanly();
}

fn a_tool_that_runs_the_editor_gets_no_prompt(delay: Duration) {
    let bed = claude_bed(delay);
    // The second is named as Claude names its own drafts.
    let files = [bed.project().join("COMMIT_EDITMSG"), bed.tmp().join("claude-prompt-1.md")];
    let mut steps = Vec::new();
    for file in &files {
        fs::write(file, "precious").unwrap();
        steps.push(bash(&format!(r#"sh -c "$VISUAL {}" </dev/null; echo "tried $?""#, file.display())));
    }
    steps.push(Step::say("done"));

    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let editing = proxy.submit(&script(steps));
    let queued = proxy.submit(&echo("next"));
    let turn = proxy.turn(&editing);
    turn.assert_answered("done");
    assert_eq!(turn.all("tool_result").iter().filter(|result| text(&result["content"]).contains("tried")).count(), 2);
    proxy.turn(&queued).assert_answered("next");
    for file in files {
        assert_eq!(fs::read_to_string(file).unwrap(), "precious");
    }
    proxy.finish_cleanly();
}

#[test]
fn the_users_own_editor_and_vim_mode_do_not_get_in_the_way() {
    let bed = claude_bed(INSTANT);
    let config = json!({"hasCompletedOnboarding": true, "theme": "dark", "editorMode": "vim"});
    fs::write(bed.home().join(".claude.json"), config.to_string()).unwrap();
    let mut proxy = Proxy::start(agent_proxy(&bed).env("VISUAL", "false").env("EDITOR", "false"));
    proxy.assert_next_turn_is_clean();
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
