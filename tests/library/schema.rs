//! The committed schema of the wire.

use serde_json::{Value, json};
use turnwise::messages::{Envelope, wire_schema};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/wire.schema.json");

#[test]
fn it_matches_the_types() {
    if std::env::var_os("TURNWISE_WRITE_SCHEMA").is_some() {
        std::fs::write(FILE, format!("{:#}\n", wire_schema())).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(FILE).unwrap()).unwrap();
    assert!(committed == wire_schema(), "run `TURNWISE_WRITE_SCHEMA=1 cargo test --test library schema`");
}

#[test]
fn it_agrees_with_the_command_parser() {
    let schema = jsonschema::validator_for(&wire_schema()).unwrap();
    for (is_command, line) in [
        (true, json!({"type": "submit", "text": "hi", "ref": [1], "unknown": 1})),
        (true, json!({"type": "status"})),
        (true, json!({"type": "cancel", "turn": "t-1"})),
        (true, json!({"type": "stop_task", "task": "b1"})),
        (true, json!({"type": "answer", "request": "i-1", "dismiss": true})),
        (
            true,
            json!({"type": "answer", "request": "i-1", "answers": {"q-1": {"choices": ["o-1"]}, "q-2": {"text": "x"}}}),
        ),
        (true, json!({"type": "answer", "request": "i-1", "allow": true})),
        (true, json!({"type": "answer", "request": "i-1", "deny": ""})),
        (true, json!({"type": "answer", "request": "i-1", "allow": "session", "input": {}})),
        (true, json!({"type": "answer", "request": "i-1", "deny": "why"})),
        (false, json!({"type": "answer", "request": "i-1", "allow": true, "deny": ""})),
        (false, json!({"type": "submit", "text": "hi", "key": 1})),
        (false, json!({"type": "submit", "text": "hi", "images": ["a.png"]})),
        (true, json!({"type": "steer", "turn": "t-1", "text": "also"})),
        (true, json!({"type": "tool_reply", "call": "c-1", "error": "no"})),
        (false, json!({"type": "tool_reply", "call": "c-1", "text": "yes", "error": "no"})),
        (false, json!({"type": "configure", "sandbox": "wide"})),
        (false, json!({"type": "nonsense"})),
        (false, json!({"type": "cancel", "turn": "1"})),
        (false, json!({"type": "stop_task"})),
        (false, json!({"type": "answer", "request": "i-1"})),
        (false, json!({"type": "answer", "request": "i-1", "dismiss": false})),
        (false, json!({"type": "answer", "request": "i-1", "dismiss": true, "answers": {}})),
        (false, json!({"type": "answer", "request": "i-1", "answers": {"q-1": {"choices": [], "text": "x"}}})),
    ] {
        let parses = Envelope::parse(line.to_string().as_bytes()).unwrap().command.is_ok();
        assert_eq!((schema.is_valid(&line), parses), (is_command, is_command), "{line}");
    }
}
