//! Why a JSON object is no command, in the words that the wire's clients know.

use serde_json::Value;

use super::Fields;
use crate::messages::{ErrorCode, Fault, HostCallId, ImageSource, Prompt, TurnId};

/// An unknown field is ignored, but a turn that ran without one of these would answer another question.
const UNSUPPORTED_ON_SUBMIT: [&str; 2] = ["image", "attachments"];
const UNSUPPORTED_ON_STEER: [&str; 5] = ["image", "images", "attachments", "schema", "key"];
/// Any other field would be a setting that the client believes to have changed.
const FIELDS_OF_CONFIGURE: [&str; 6] = ["type", "ref", "model", "effort", "permission_mode", "sandbox"];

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
        Some("cancel") => check_turn(fields, "cancel"),
        Some("steer") => {
            check_turn(fields, "steer")?;
            check_steer_is_only_text(fields)?;
            Err(Fault::new(ErrorCode::BadPrompt, "steer needs a non-empty 'text'"))
        }
        Some("configure") => {
            check_settings_are_known(fields)?;
            check_strings(fields, "configure", &["model", "effort", "permission_mode", "sandbox"])
        }
        Some(command @ ("tool_reply" | "hook_reply")) => {
            let call = id(fields, command, "call")?;
            let unknown = |_| Fault::new(ErrorCode::NotOpen, format!("no call '{call}' is open"));
            call.parse::<HostCallId>().map_err(unknown)?;
            check_strings(fields, command, &["text", "error"])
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

fn check_strings(fields: &Fields, command: &str, names: &[&str]) -> Result<(), Fault> {
    match names.iter().find(|name| given(fields, name).is_some_and(|value| !value.is_string())) {
        Some(name) => Err(malformed(format!("'{name}' must be a string in {command}"))),
        None => Ok(()),
    }
}

fn check_turn(fields: &Fields, command: &str) -> Result<(), Fault> {
    let turn = id(fields, command, "turn")?;
    turn.parse::<TurnId>().map(drop).map_err(|_| Fault::new(ErrorCode::NotOpen, format!("no turn '{turn}'")))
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
    match first_given(submit, &UNSUPPORTED_ON_SUBMIT) {
        Some(name) => Err(unsupported(format!(
            "submit takes only 'text', 'images', 'documents', 'schema' and 'key', and no '{name}'"
        ))),
        None => Ok(()),
    }
}

pub(super) fn check_steer_is_only_text(steer: &Fields) -> Result<(), Fault> {
    match first_given(steer, &UNSUPPORTED_ON_STEER) {
        Some(name) => Err(unsupported(format!("steer takes only 'turn' and 'text', and no '{name}'"))),
        None => Ok(()),
    }
}

pub(super) fn check_settings_are_known(configure: &Fields) -> Result<(), Fault> {
    match configure.keys().find(|name| !FIELDS_OF_CONFIGURE.contains(&name.as_str())) {
        Some(name) => Err(unsupported(format!(
            "configure takes only 'model', 'effort', 'permission_mode' and 'sandbox', and no '{name}'"
        ))),
        None => Ok(()),
    }
}

/// An empty list counts as left out.
fn first_given(fields: &Fields, names: &[&'static str]) -> Option<&'static str> {
    let says_something = |value: &Value| value.as_array().is_none_or(|items| !items.is_empty());
    names.iter().copied().find(|name| given(fields, name).is_some_and(says_something))
}

/// The name of the one field that holds an `answer`'s reply. No message quotes a value, since it may be a secret.
pub(super) fn sole_reply(fields: &Fields) -> Result<&'static str, Fault> {
    if fields.get("dismiss").is_some_and(|dismiss| dismiss != true) {
        return Err(malformed("dismiss must be true when supplied"));
    }
    if fields.contains_key("dismiss") && fields.contains_key("answers") {
        return Err(malformed("answer cannot contain both dismiss and answers"));
    }
    let names = ["dismiss", "allow", "deny", "answers"];
    let mut replies = names.into_iter().filter_map(|name| Some((name, given(fields, name)?)));
    let (name, value) = replies.next().unwrap_or(("answers", &Value::Null));
    if let Some((second, _)) = replies.next() {
        return Err(malformed(format!("answer cannot contain both {name} and {second}")));
    }
    if given(fields, "input").is_some_and(|input| name != "allow" || !input.is_object()) {
        return Err(malformed("an edited 'input' must be an object, and goes with 'allow'"));
    }
    match (name, value) {
        ("dismiss" | "allow", Value::Bool(true)) => {}
        ("allow", _) if value == "session" => {}
        ("allow", _) => return Err(malformed(r#"allow must be true or "session" when supplied"#)),
        ("deny", Value::String(_)) => {}
        ("deny", _) => return Err(malformed("deny must be a string when supplied: the reason, which may be empty")),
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
