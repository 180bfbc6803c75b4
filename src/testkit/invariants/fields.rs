//! The rules that one message can break by itself, whatever came before it.

use serde_json::Value;

use super::{Checked, Violation, ensure};

const BASIS_PREFIXES: [&str; 4] = ["marker:", "fallback:", "cancel:", "codex:"];
const DELTAS: [&str; 2] = ["text_delta", "thinking_delta"];
const DATED_TYPES: [&str; 26] = [
    "ready",
    "ack",
    "turn_start",
    "text",
    "thinking",
    "tool_use",
    "tool_result",
    "turn_end",
    "task_start",
    "task_event",
    "task_end",
    "plan",
    "catalog",
    "orphan_start",
    "orphan_end",
    "state",
    "input_request",
    "input_resolved",
    "tool_call",
    "hook_call",
    "call_end",
    "steered",
    "configured",
    "notice",
    "session",
    "error",
];

/// Which fields a stream must have. Its first message tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Vocabulary {
    /// That of Turnwise 0.1.0 and the Python agent-proxy, whose events have no `at`.
    Original,
    #[default]
    Current,
}

impl Vocabulary {
    pub(super) fn of(first_message: &Value) -> Self {
        if first_message.get("at").is_some() { Self::Current } else { Self::Original }
    }

    /// Checks the fields of a message of the given type.
    pub(super) fn check(self, kind: &str, message: &Value) -> Checked {
        self.check_time(kind, message)?;
        self.check_payload(kind, message)
    }

    fn check_time(self, kind: &str, message: &Value) -> Checked {
        let holds = if self == Self::Original || DELTAS.contains(&kind) {
            message.get("at").is_none()
        } else {
            message["at"].is_u64() || !DATED_TYPES.contains(&kind)
        };
        ensure(holds, || Violation::Field("/at"))
    }

    fn check_payload(self, kind: &str, payload: &Value) -> Checked {
        match kind {
            "turn_end" => check_ending(payload),
            "plan" => check_plan(payload),
            "task_event" => Self::Current.check_subagent_event(payload),
            _ if self == Self::Original => Ok(()),
            "ack" => text(payload, "/command").map(drop),
            "tool_use" => check_action(payload),
            "tool_result" => check_result(payload),
            "input_request" if payload["request"]["kind"] == "permission" => check_action(&payload["request"]),
            _ => Ok(()),
        }
    }

    fn check_subagent_event(self, message: &Value) -> Checked {
        match text(message, "/event/type")? {
            kind @ ("tool_use" | "tool_result") => self.check_payload(kind, &message["event"]),
            _ => Ok(()),
        }
    }
}

fn check_ending(message: &Value) -> Checked {
    let basis = text(message, "/basis")?;
    let is_known = basis == "error" || BASIS_PREFIXES.iter().any(|prefix| basis.starts_with(prefix));
    ensure(is_known, || Violation::Field("/basis"))?;
    let outcome = one_of(message, "/outcome", &["success", "error", "cancelled"])?;
    // A dialect names its own bases, so only those whose meaning the protocol fixes are tied to an outcome.
    let agrees = match basis {
        "error" => outcome == "error",
        "marker:interrupted" => outcome == "cancelled",
        _ => outcome == "cancelled" || !basis.starts_with("cancel:"),
    };
    ensure(agrees, || Violation::OutcomeAgainstBasis(basis.into()))?;
    if outcome == "error" {
        text(message, "/error")?;
        text(message, "/failure")?;
    }
    ensure(message["usage"].is_object(), || Violation::Field("/usage"))?;
    if let Some(context) = message.get("context") {
        ensure(context["used"].is_u64(), || Violation::Field("/context/used"))?;
    }
    if message.get("answer").is_some() {
        text(message, "/answer")?;
    }
    list(message, "/changed_files")?.iter().try_for_each(check_absolute)
}

fn check_plan(message: &Value) -> Checked {
    for item in message["items"].as_array().ok_or(Violation::Field("/items"))? {
        ensure(item["text"].is_string() && item["status"].is_string(), || Violation::Field("/items"))?;
    }
    Ok(())
}

fn check_action(call: &Value) -> Checked {
    match text(call, "/action/kind")? {
        "run" => text(call, "/action/command").map(drop),
        "fetch" => text(call, "/action/url").map(drop),
        _ => list(call, "/action/paths")?.iter().try_for_each(check_absolute),
    }
}

fn check_result(result: &Value) -> Checked {
    let is_error = result["is_error"].as_bool().ok_or(Violation::Field("/is_error"))?;
    let status = text(result, "/status")?;
    let agrees = match status {
        "completed" => !is_error,
        "failed" | "denied" | "cancelled" => is_error,
        _ => true,
    };
    ensure(agrees, || Violation::StatusAgainstIsError(status.into()))?;
    text(result, "/output")?;
    result.get("ran").map_or(Ok(()), check_action)?;
    for diff in list(result, "/diffs")? {
        check_absolute(&diff["path"])?;
        diff.get("old_path").map_or(Ok(()), check_absolute)?;
    }
    Ok(())
}

fn check_absolute(path: &Value) -> Checked {
    ensure(path.as_str().is_some_and(|path| path.starts_with('/')), || Violation::RelativePath(path.to_string()))
}

/// A list that is left out is empty.
fn list<'a>(message: &'a Value, pointer: &'static str) -> Checked<&'a [Value]> {
    match message.pointer(pointer) {
        None => Ok(&[]),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(Violation::Field(pointer)),
    }
}

pub(super) fn text<'a>(message: &'a Value, pointer: &'static str) -> Checked<&'a str> {
    message.pointer(pointer).and_then(Value::as_str).ok_or(Violation::Field(pointer))
}

pub(super) fn one_of(message: &Value, pointer: &'static str, allowed: &[&'static str]) -> Checked<&'static str> {
    let given = text(message, pointer)?;
    allowed.iter().copied().find(|value| *value == given).ok_or(Violation::Field(pointer))
}
