//! Why a JSON object is no command, in the words that the wire's clients know.

use serde_json::Value;

use super::Fields;
use crate::messages::{ErrorCode, Fault, ImageSource, Prompt, TurnId};

/// An unknown field is ignored, but a turn that ran without one of these would answer another question.
const UNSUPPORTED_ON_SUBMIT: [&str; 3] = ["image", "attachments", "schema"];

pub(super) fn malformed(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadCommand, message)
}

fn unsupported(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::Unsupported, message)
}

/// Words the error that serde gave for these fields.
pub(super) fn explain(fields: &Fields, error: &serde_json::Error) -> Fault {
    check(fields).err().unwrap_or_else(|| malformed(format!("the command is malformed: {error}")))
}

fn check(fields: &Fields) -> Result<(), Fault> {
    let Some(kind) = given(fields, "type") else {
        return Err(malformed("unknown command type: None"));
    };
    match kind.as_str() {
        Some("submit") => check_submit(fields),
        Some("status") => Ok(()),
        Some("cancel") => {
            let turn = id(fields, "cancel", "turn")?;
            turn.parse::<TurnId>().map(drop).map_err(|_| Fault::new(ErrorCode::NotOpen, format!("no turn '{turn}'")))
        }
        Some("stop_task") => id(fields, "stop_task", "task").map(drop),
        Some("answer") => {
            id(fields, "answer", "request")?;
            sole_reply(fields).map(drop)
        }
        Some(other) => Err(malformed(format!("unknown command type: '{other}'"))),
        None => Err(malformed(format!("unknown command type: {kind}"))),
    }
}

/// A field that is null counts as left out.
fn given<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.get(name).filter(|value| !value.is_null())
}

fn id<'a>(fields: &'a Fields, command: &str, name: &str) -> Result<&'a str, Fault> {
    let id = fields.get(name).and_then(Value::as_str).filter(|id| !id.is_empty());
    id.ok_or_else(|| malformed(format!("{command} needs a '{name}' id")))
}

fn check_submit(fields: &Fields) -> Result<(), Fault> {
    check_nothing_is_dropped(fields)?;
    Prompt::from(fields.get("text").and_then(Value::as_str).unwrap_or_default()).check_not_blank()?;
    if given(fields, "key").is_some_and(|key| !key.is_string()) {
        return Err(malformed("a prompt's 'key' must be a string"));
    }
    if let Some(images) = given(fields, "images") {
        for source in ImageSource::list(images)? {
            source.decode()?;
        }
    }
    Ok(())
}

pub(super) fn check_nothing_is_dropped(submit: &Fields) -> Result<(), Fault> {
    let says_something = |value: &Value| value.as_array().is_none_or(|items| !items.is_empty());
    match UNSUPPORTED_ON_SUBMIT.iter().find(|name| given(submit, name).is_some_and(says_something)) {
        Some(name) => Err(unsupported(format!("submit takes only 'text', 'images' and 'key', and no '{name}'"))),
        None => Ok(()),
    }
}

/// The name of the one field that holds an `answer`'s reply. No message quotes a value, since it may be a secret.
pub(super) fn sole_reply(fields: &Fields) -> Result<&'static str, Fault> {
    if fields.get("dismiss").is_some_and(|dismiss| dismiss != true) {
        return Err(malformed("dismiss must be true when supplied"));
    }
    if fields.contains_key("dismiss") && fields.contains_key("answers") {
        return Err(malformed("answer cannot contain both dismiss and answers"));
    }
    if given(fields, "input").is_some() {
        return Err(unsupported("answer takes no edited 'input'; deny the operation, or allow it as it is"));
    }
    let names = ["dismiss", "allow", "deny", "answers"];
    let mut replies = names.into_iter().filter_map(|name| Some((name, given(fields, name)?)));
    let (name, value) = replies.next().unwrap_or(("answers", &Value::Null));
    if let Some((second, _)) = replies.next() {
        return Err(malformed(format!("answer cannot contain both {name} and {second}")));
    }
    match (name, value) {
        ("dismiss" | "allow", Value::Bool(true)) => {}
        ("allow", _) if value == "session" => {
            return Err(unsupported(r#"answer takes no allow:"session"; allow:true allows the operation once"#));
        }
        ("allow", _) => return Err(malformed("allow must be true when supplied")),
        ("deny", Value::String(reason)) if reason.is_empty() => {}
        ("deny", Value::String(_)) => return Err(unsupported(r#"answer takes no reason in 'deny'; send deny:"""#)),
        ("deny", _) => return Err(malformed(r#"deny must be "" when supplied"#)),
        (_, Value::Object(answers)) => answers.values().try_for_each(check_answer)?,
        _ => return Err(malformed("answer needs an 'answers' object or dismiss:true")),
    }
    Ok(name)
}

fn check_answer(answer: &Value) -> Result<(), Fault> {
    let problem = match answer.as_object() {
        None => "each answer must contain choices or text",
        Some(answer) if answer.contains_key("choices") == answer.contains_key("text") => {
            "each answer needs choices or text, exclusively"
        }
        Some(_) => return Ok(()),
    };
    Err(Fault::new(ErrorCode::BadAnswer, problem))
}
