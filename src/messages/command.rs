//! What a client asks of a session, and how a line of the wire becomes one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{Answer, ErrorCode, Fault, Prompt, Reply, RequestId, TaskId, TurnId, json};

/// A parsed value takes up to a few hundred bytes, however short its text. No command needs this many.
const MOST_VALUES: usize = 100_000;

const UNSUPPORTED_ON_SUBMIT: [&str; 4] = ["images", "image", "attachments", "schema"];

/// What a client asks of a session.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Command {
    /// Queue a prompt.
    Submit(Prompt),
    /// List what is open.
    Status,
    /// Withdraw or interrupt a turn.
    Cancel {
        /// The turn.
        turn: TurnId,
    },
    /// Reply to a question or an approval.
    Answer {
        /// The request.
        request: RequestId,
        /// The reply.
        #[schemars(flatten)]
        reply: Reply,
    },
    /// Stop a background task.
    StopTask {
        /// The task.
        task: TaskId,
    },
}

/// A command, or the reason why it is none, with the `ref` that its reply carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The command. A fault takes the same path, so that its `error` keeps its place in the stream.
    pub command: Result<Command, Fault>,
    /// Any JSON value but null.
    pub reference: Option<Value>,
}

impl From<Command> for Envelope {
    fn from(command: Command) -> Self {
        Self { command: Ok(command), reference: None }
    }
}

impl From<Fault> for Envelope {
    fn from(fault: Fault) -> Self {
        Self { command: Err(fault), reference: None }
    }
}

impl Envelope {
    /// Reads one line of the wire. A blank line is `None`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if has_too_many_values(line) {
            let fault = Fault::new(ErrorCode::TooLarge, format!("stdin line has more than {MOST_VALUES} JSON values"));
            return Some(Self { command: Err(fault), reference: reference_alone(line) });
        }
        (!line.is_empty()).then(|| match json::parse(line) {
            Ok(Value::Object(mut fields)) => {
                let reference = fields.remove("ref").filter(|token| !token.is_null());
                Self { command: command(fields), reference }
            }
            Ok(_) => malformed("stdin line is not a JSON object").into(),
            Err(_) => malformed("stdin line is not JSON").into(),
        })
    }
}

fn has_too_many_values(json: &[u8]) -> bool {
    json.len() > MOST_VALUES && json::count_values(json) > MOST_VALUES
}

/// Reads a line's `ref` and skips the rest, unless it is the `ref` that is too large.
fn reference_alone(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow, rename = "ref")]
        reference: Option<&'a RawValue>,
    }
    let reference = serde_json::from_slice::<Line>(line).ok()?.reference?.get().as_bytes();
    if has_too_many_values(reference) { None } else { json::parse(reference).ok() }
}

fn malformed(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadCommand, message)
}

fn take_text(fields: &mut Map<String, Value>, name: &str) -> Option<String> {
    match fields.remove(name) {
        Some(Value::String(text)) if !text.is_empty() => Some(text),
        _ => None,
    }
}

fn command(mut fields: Map<String, Value>) -> Result<Command, Fault> {
    let kind = fields.remove("type").unwrap_or_default();
    match kind.as_str() {
        // The tracker refuses an empty prompt, for every interface alike.
        Some("submit") => {
            check_submit(&fields)?;
            Ok(Command::Submit(take_text(&mut fields, "text").unwrap_or_default().into()))
        }
        Some("status") => Ok(Command::Status),
        Some("cancel") => {
            let turn = take_text(&mut fields, "turn").ok_or_else(|| malformed("cancel needs a 'turn' id"))?;
            let turn = turn.parse().map_err(|_| Fault::new(ErrorCode::NotOpen, format!("no turn '{turn}'")))?;
            Ok(Command::Cancel { turn })
        }
        Some("stop_task") => take_text(&mut fields, "task")
            .map(|task| Command::StopTask { task: TaskId(task) })
            .ok_or_else(|| malformed("stop_task needs a 'task' id")),
        Some("answer") => {
            let request = take_text(&mut fields, "request").ok_or_else(|| malformed("answer needs a 'request' id"))?;
            // Numbering starts at 1, so the tracker refuses 0 as it does any id that it never gave out.
            Ok(Command::Answer { request: request.parse().unwrap_or(RequestId(0)), reply: reply(fields)? })
        }
        Some(other) => Err(malformed(format!("unknown command type: '{other}'"))),
        None if kind.is_null() => Err(malformed("unknown command type: None")),
        None => Err(malformed(format!("unknown command type: {kind}"))),
    }
}

/// An unknown field is ignored, but a turn that ran without one of these would answer another question.
fn check_submit(fields: &Map<String, Value>) -> Result<(), Fault> {
    let says_something = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    match UNSUPPORTED_ON_SUBMIT.iter().find(|name| fields.get(**name).is_some_and(says_something)) {
        Some(name) => Err(Fault::new(ErrorCode::Unsupported, format!("submit takes only 'text', and no '{name}'"))),
        None => Ok(()),
    }
}

fn reply(mut fields: Map<String, Value>) -> Result<Reply, Fault> {
    match (fields.remove("dismiss"), fields.remove("answers")) {
        (Some(Value::Bool(true)), None) => Ok(Reply::Dismiss),
        (Some(Value::Bool(true)), Some(_)) => Err(malformed("answer cannot contain both dismiss and answers")),
        (Some(_), _) => Err(malformed("dismiss must be true when supplied")),
        (None, Some(Value::Object(answers))) => answers
            .into_iter()
            .map(|(question, given)| Ok((question, answer(given)?)))
            .collect::<Result<BTreeMap<_, _>, _>>()
            .map(Reply::Answers),
        (None, _) => Err(malformed("answer needs an 'answers' object or dismiss:true")),
    }
}

/// A value of the wrong type becomes an empty answer, which fits no question.
fn answer(given: Value) -> Result<Answer, Fault> {
    let refuse = |message| Err(Fault::new(ErrorCode::BadAnswer, message));
    let Value::Object(mut given) = given else {
        return refuse("each answer must contain choices or text");
    };
    match (given.remove("choices"), given.remove("text")) {
        (Some(choices), None) => Ok(Answer::Choices(serde_json::from_value(choices).unwrap_or_default())),
        (None, Some(text)) => Ok(Answer::Text(serde_json::from_value(text).unwrap_or_default())),
        _ => refuse("each answer needs choices or text, exclusively"),
    }
}
