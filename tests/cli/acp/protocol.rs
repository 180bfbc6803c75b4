//! What a prompt can hold, what comes back, and the answers to messages that are wrong.

use std::{fs, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, script};

use super::{Agent, client::prompt, on_both_agents};
use crate::harness::{self, model_saw};

on_both_agents!(a_prompt_carries_images_and_literal_files, text_and_thoughts_come_once);

#[test]
fn each_wrong_message_gets_its_error_and_the_connection_goes_on() {
    let agent = Agent::new(Cli::Codex);
    let mut editor = agent.editor(&[]);
    for (line, id, code) in [
        ("{not json", Value::Null, -32700),
        ("[1, 2]", Value::Null, -32600),
        ("{}", Value::Null, -32600),
        (r#"{"jsonrpc": "2.0", "id": "a", "method": 7}"#, json!("a"), -32600),
        (r#"{"jsonrpc": "2.0", "id": {}, "method": "session/list"}"#, Value::Null, -32600),
    ] {
        editor.write_line(line);
        let reply = editor.read_until(|_| true);
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{line}");
    }
    editor.write_line(r#"{"jsonrpc": "2.0", "method": "_unknown/notification"}"#);
    editor.write_line(r#"{"jsonrpc": "2.0", "id": 99, "result": {}}"#);
    editor.cancel("nobody");
    editor.fail("no/such_method", json!({}), -32601);
    editor.fail("session/prompt", prompt("nobody", "hi"), -32002);
    editor.fail("session/load", editor.opening("../nobody"), -32002);
    editor.fail("session/load", editor.opening("01a2d73d-8c3c-7911-aa4e-d8a8ad711bd8"), -32002);
    assert!(editor.fail("session/new", json!({}), -32602).contains("cwd"));
    assert!(editor.fail("session/new", json!({"cwd": "."}), -32602).contains("absolute"));
    assert!(editor.fail("session/new", json!({"cwd": "/no/such/folder"}), -32602).contains("/no/such/folder"));

    let session = editor.new_session();
    for block in [
        json!({"type": "text", "text": " "}),
        json!({"type": "audio", "data": "", "mimeType": "audio/wav"}),
        json!({"type": "image", "data": "AAAA", "mimeType": "image/png"}),
    ] {
        editor.fail("session/prompt", json!({"sessionId": session, "prompt": [block]}), -32602);
    }
    let first = editor.begin_prompt(&session, &script([Step::say("first").held("gate")]));
    editor.fail("session/prompt", prompt(&session, "second"), -32600);
    agent.bed.model().release("gate");
    editor.expect_stop(first, "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "first");
    assert!(editor.quit().success());
}

#[test]
fn a_flag_that_cannot_hold_is_refused_at_the_start() {
    let agent = Agent::new(Cli::Claude);
    for (flags, words) in [(&["--continue"][..], "the editor names"), (&["--sandbox", "read-only"], "sandbox")] {
        let output = agent.command(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}

fn a_prompt_carries_images_and_literal_files(agent: &Agent) {
    let skill = agent.bed.home().join(".codex/skills/private");
    fs::create_dir_all(&skill).unwrap();
    fs::write(skill.join("SKILL.md"), "---\nname: private\ndescription: A skill.\n---\nMENTIONED WORDS").unwrap();
    fs::write(agent.bed.project().join("private.txt"), "MENTIONED WORDS").unwrap();
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(1, 1).write_to(&mut png, image::ImageFormat::Png).unwrap();

    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let blocks = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource", "resource": {"uri": "file:///a.rs", "text": "FILE BODY @private.txt $private"}},
        {"type": "text", "text": " with "},
        {"type": "resource_link", "uri": "file:///b.rs", "name": "b.rs"},
        {"type": "image", "data": STANDARD.encode(png.into_inner()), "mimeType": "image/png"},
    ]);
    editor.succeed("session/prompt", json!({"sessionId": session, "prompt": blocks}));
    for part in ["Compare <file:///a.rs> with <file:///b.rs>", "FILE BODY @private.txt $private", "image/png"] {
        assert!(model_saw(&agent.bed, part), "{part}");
    }
    assert!(!model_saw(&agent.bed, "MENTIONED WORDS"));

    editor.ask(&session, agent.either("Read @private.txt", "/$private do it"));
    assert!(model_saw(&agent.bed, "MENTIONED WORDS"));
}

fn text_and_thoughts_come_once(agent: &Agent) {
    agent.bed.model().set_delay(harness::SLOW);
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let step = Step::say("ab ").repeated(3, Duration::ZERO).thinking("hm").held_mid_text("gate");
    let id = editor.begin_prompt(&session, &script([step]));
    editor.await_update(|update| update["sessionUpdate"] == "agent_message_chunk");
    agent.bed.model().release("gate");
    editor.expect_stop(id, "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "ab ab ab ");
    assert_eq!(editor.text("agent_thought_chunk"), "hm");
    assert!(editor.updates("usage_update")[0]["used"].as_u64() >= Some(Step::INPUT_TOKENS));
}

#[test]
fn an_editor_that_reads_late_loses_nothing() {
    let agent = Agent::new(Cli::Codex);
    let mut editor = agent.editor(&[]);
    let session = editor.new_session();
    let other = editor.new_session();
    editor.forget();
    // That is more than the pipe and the front hold together.
    let piece = "x".repeat(8 << 10);
    let long = editor.begin_prompt(&session, &script([Step::say(&piece).repeated(400, Duration::ZERO)]));
    editor.await_update(|update| update["sessionUpdate"] == "agent_message_chunk");
    // Its requests are still taken while it reads nothing.
    let short = editor.begin_prompt(&other, "Reply with exactly: y");
    harness::request_for(&agent.bed, "Reply with exactly: y");
    editor.expect_stop(long, "end_turn");
    editor.expect_stop(short, "end_turn");
    assert_eq!(editor.text("agent_message_chunk").len(), 400 * piece.len() + 1);
}
