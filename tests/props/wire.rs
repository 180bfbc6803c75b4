//! Commands and events go through serde both ways, fit the schema, and leave room for other versions.

use std::{io::Cursor, sync::LazyLock};

use image::{DynamicImage, ImageFormat};
use jsonschema::Validator;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
};
use serde_json::{Value, json};
use turnwise::{
    ErrorCode, Event, EventKind, Image, Prompt, Reply, TurnId,
    messages::{
        Answer, Command, Configuration, Envelope, HostCallId, Observation, RequestId, Sandbox, TaskId, ToolOutput,
        wire_schema,
    },
    testkit,
};

use crate::{
    chaos::steps,
    session::{Session, Step},
};

static SCHEMA: LazyLock<Validator> = LazyLock::new(|| jsonschema::validator_for(&wire_schema()).unwrap());

/// The lines of a session of 0.1.0.
const RELEASED_STREAM: &str = include_str!("stream-0.1.0.jsonl");

/// A failure shows a value's `Debug`, and any text will do, so it is kept short.
fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..6).prop_map(String::from_iter)
}

fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        proptest::num::f64::NORMAL.prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            vec(option::of(inner.clone()), 0..3).prop_map(|items| json!(items)),
            btree_map(text(), inner, 0..3).prop_map(|fields| json!(fields)),
        ]
    })
}

fn object() -> impl Strategy<Value = Value> {
    btree_map(text(), json_value(), 0..3).prop_map(|fields| json!(fields))
}

fn image(width: u32) -> Image {
    let mut file = Cursor::new(Vec::new());
    DynamicImage::new_rgb8(width, 1).write_to(&mut file, ImageFormat::Png).unwrap();
    Image::new(file.into_inner()).unwrap()
}

fn prompt() -> impl Strategy<Value = Prompt> {
    (text(), vec(1..4_u32, 0..3), option::of(text()), option::of(object())).prop_map(|(text, widths, key, schema)| {
        let mut prompt = Prompt::from(text);
        prompt.images = widths.into_iter().map(image).collect();
        prompt.key = key;
        prompt.schema = schema.map(|schema| Box::new(schema.into()));
        prompt
    })
}

fn command() -> impl Strategy<Value = Command> {
    let answer = prop_oneof![vec(text(), 0..3).prop_map(Answer::Choices), text().prop_map(Answer::Text)];
    let reply = prop_oneof![
        select(vec![Reply::Allow, Reply::AllowForSession, Reply::Deny, Reply::Dismiss]),
        text().prop_map(|reason| Reply::DenyWith(format!("No{reason}"))),
        (object(), any::<bool>()).prop_map(|(input, for_session)| Reply::AllowEdited { input, for_session }),
        btree_map(text(), answer, 0..3).prop_map(Reply::Answers),
    ];
    let output = prop_oneof![
        text().prop_map(ToolOutput::error),
        text().prop_map(ToolOutput::text),
        text().prop_map(|text| ToolOutput::text(text).image(image(1))),
    ];
    prop_oneof![
        prompt().prop_map(Command::Submit),
        Just(Command::Status),
        (1..u64::MAX).prop_map(|id| Command::Cancel { turn: TurnId(id) }),
        (1..u64::MAX, reply).prop_map(|(id, reply)| Command::Answer { request: RequestId(id), reply }),
        text().prop_map(|id| Command::StopTask { task: TaskId(format!("x{id}")) }),
        (1..u64::MAX, text()).prop_map(|(id, text)| Command::Steer { turn: TurnId(id), text }),
        text().prop_map(|word| Command::Configure(Configuration::default().model(&word).permission_mode(word))),
        text().prop_map(|word| Command::Configure(Configuration::default().effort(word).sandbox(Sandbox::ReadOnly))),
        (1..u64::MAX, output).prop_map(|(id, output)| Command::ToolReply { call: HostCallId(id), output }),
        (1..u64::MAX, option::of(text())).prop_map(|(id, text)| Command::HookReply { call: HostCallId(id), text }),
    ]
}

/// The events of an arbitrary session, which ends by listing what is open.
fn events() -> impl Strategy<Value = Vec<Event>> {
    (steps(), option::of(json_value())).prop_map(|(steps, reference)| {
        let mut session = Session::new(true);
        for step in steps {
            session.step(step);
        }
        session.step(Step::Command(Command::Status));
        session.step(Step::Facts(vec![Observation::Gone]));
        for event in &mut session.events {
            event.reference.clone_from(&reference);
        }
        session.events
    })
}

fn parse(line: &Value) -> Envelope {
    Envelope::parse(line.to_string().as_bytes()).unwrap()
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_command_comes_back_whole_and_fits_the_schema(command in command(), reference in option::of(json_value())) {
        let alone = serde_json::to_string(&command).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Command>(&alone).unwrap(), &command);

        let envelope = Envelope { command: Ok(command), reference };
        let mut line = json!(envelope);
        prop_assert!(SCHEMA.is_valid(&line), "{line}");
        prop_assert_eq!(&serde_json::from_str::<Envelope>(&line.to_string()).unwrap(), &envelope);
        if line["type"] != "configure" {
            line["yet_to_be_invented"] = json!([1]);
        }
        prop_assert_eq!(parse(&line), envelope);
    }

    #[test]
    fn an_event_comes_back_whole_and_fits_the_schema(events in events()) {
        for event in events {
            let mut line = json!(event);
            prop_assert!(SCHEMA.is_valid(&line), "{line}");
            prop_assert_eq!(&serde_json::from_str::<Event>(&line.to_string()).unwrap(), &event);
            line["yet_to_be_invented"] = json!([1]);
            line["outstanding"]["yet_to_be_invented"] = json!(1);
            prop_assert_eq!(serde_json::from_value::<Event>(line).unwrap(), event);
        }
    }

    #[test]
    fn a_reader_takes_unknown_types_and_values(events in events()) {
        let growing_enumerations = [
            "/type", "/code", "/command", "/failure", "/status", "/reason", "/kind", "/task/kind", "/action/kind",
            "/event/type", "/event/status", "/items/0/status", "/diffs/0/change", "/request/kind", "/request/action/kind",
        ];
        for event in events {
            for pointer in growing_enumerations {
                let mut line = json!(event);
                let Some(value) = line.pointer_mut(pointer) else { continue };
                *value = "yet_to_be_invented".into();
                let read: Event = serde_json::from_value(line).unwrap();
                prop_assert_eq!((read.seq, read.turn, read.outstanding), (event.seq, event.turn, event.outstanding));
                prop_assert_eq!(read.kind == EventKind::Unknown, pointer == "/type");
            }
        }
    }
}

#[test]
fn the_lines_of_the_first_release_still_parse_and_pass_the_checker() {
    let lines = Vec::from_iter(RELEASED_STREAM.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    testkit::check(&lines).unwrap();
    for line in lines {
        let written_again = json!(serde_json::from_value::<Event>(line.clone()).unwrap());
        assert_eq!(written_again["type"], line["type"]);
    }
}

#[test]
fn a_reply_is_spelled_as_the_wire_fixes_it() {
    for (reply, field, value) in [
        (Reply::Allow, "allow", json!(true)),
        (Reply::AllowForSession, "allow", json!("session")),
        (Reply::Deny, "deny", json!("")),
    ] {
        let command = Command::Answer { request: RequestId(1), reply };
        assert_eq!(json!(command), json!({"type": "answer", "request": "i-1", field: value}));
    }
}

#[test]
fn what_would_be_dropped_is_refused_by_name_however_the_command_is_read() {
    let existing_file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/web.png");
    for (name, line) in [
        ("'attachments'", json!({"type": "submit", "text": "hi", "attachments": [1]})),
        ("'path'", json!({"type": "submit", "text": "hi", "images": [{"path": existing_file}]})),
        ("'images'", json!({"type": "steer", "turn": "t-1", "text": "hi", "images": [1]})),
        ("'mode'", json!({"type": "configure", "model": "opus", "mode": "plan"})),
    ] {
        let fault = parse(&line).command.unwrap_err();
        assert!(fault.code == ErrorCode::Unsupported && fault.message.contains(name), "{fault:?}");
        assert!(serde_json::from_value::<Command>(line).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn a_refusal_keeps_its_words() {
    let answer = |field: &str, value: Value| json!({"type": "answer", "request": "i-1", field: value});
    for (line, words) in [
        (json!(["status"]), "stdin line is not a JSON object"),
        (json!({}), "unknown command type: None"),
        (json!({"type": 1}), "unknown command type: 1"),
        (json!({"type": "x"}), "unknown command type: 'x'"),
        (json!({"type": "submit", "text": 1}), "submit needs a non-empty 'text'"),
        (json!({"type": "cancel", "turn": ""}), "cancel needs a 'turn' id"),
        (json!({"type": "cancel", "turn": "t-01"}), "no turn 't-01'"),
        (json!({"type": "stop_task", "task": ""}), "stop_task needs a 'task' id"),
        (json!({"type": "answer", "request": "", "dismiss": true}), "answer needs a 'request' id"),
        (answer("dismiss", Value::Null), "dismiss must be true when supplied"),
        (answer("allow", json!(false)), r#"allow must be true or "session" when supplied"#),
        (answer("input", json!({})), "an edited 'input' must be an object, and goes with 'allow'"),
        (json!({"type": "steer", "turn": "t-1"}), "steer needs a non-empty 'text'"),
        (json!({"type": "tool_reply", "text": "x"}), "tool_reply needs a 'call' id"),
        (
            json!({"type": "tool_reply", "call": "c-1"}),
            "the command is malformed: tool_reply needs 'text' or 'error', and not both",
        ),
        (answer("answers", json!([])), "answer needs an 'answers' object or dismiss:true"),
        (answer("answers", json!({"q-1": "o-1"})), "each answer must contain choices or text"),
        (answer("answers", json!({"q-1": {}})), "each answer needs choices or text, exclusively"),
        (
            json!({"type": "answer", "request": "i-1", "allow": true, "deny": ""}),
            "answer cannot contain both allow and deny",
        ),
    ] {
        assert_eq!(parse(&line).command.unwrap_err().message, words);
    }
}

#[test]
fn a_careless_command_is_still_taken() {
    let submit =
        json!({"type": "submit", "text": "hi", "images": null, "key": null, "altered": ["forged"], "ref": null});
    assert_eq!(parse(&submit), Command::Submit("hi".into()).into());

    let answer = json!({"type": "answer", "request": "mine", "answers": {"q-1": {"choices": 1, "note": 2}}});
    let reply = Reply::Answers([("q-1".to_owned(), Answer::Choices(Vec::new()))].into());
    assert_eq!(parse(&answer), Command::Answer { request: RequestId(0), reply }.into());
}
