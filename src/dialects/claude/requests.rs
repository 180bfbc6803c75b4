//! Claude's questions and approvals, which hooks and the headless stream spell alike.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::tools::Folders;
use crate::{
    dialects::Effects,
    messages::{Approval, Ask, Choice, Decision, FileDiff, NoticeKind, Question, ToolAction, json},
};

pub(super) const QUESTION_TOOL: &str = "AskUserQuestion";
/// The tools whose dialog is their work. An allowance that has an input stands for the person's answer.
pub(super) const TALKING_TOOLS: [&str; 2] = ["ExitPlanMode", QUESTION_TOOL];
const DENIAL: &str = "The user did not allow this.";
pub(super) const DISMISSAL: &str = "The user did not answer the question.";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NativeQuestion {
    question: String,
    header: String,
    multi_select: bool,
    options: Vec<NativeOption>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NativeOption {
    label: String,
    description: String,
}

fn native_questions(input: &Value) -> Vec<NativeQuestion> {
    Vec::deserialize(&input["questions"]).unwrap_or_default()
}

/// The input that a request is about. If it cannot be read the client is told, and the request must be denied.
pub(super) fn read_input(tool: &str, input: Option<&RawValue>, effects: &mut Effects) -> Option<Value> {
    let tell = |error| effects.notice(NoticeKind::UnreadableLine, format!("denied {tool}, for its input: {error}"));
    input.map_or(Ok(Value::Null), json::whole).map_err(tell).ok()
}

/// A call that waits for a person.
pub(super) struct WaitingCall<'a> {
    pub(super) tool: &'a str,
    pub(super) input: &'a Value,
    pub(super) tool_use_id: Option<String>,
    /// Claude's reason for asking.
    pub(super) reason: Option<String>,
}

/// What the call asks of that person.
pub(super) fn ask(call: WaitingCall<'_>, folders: &Folders) -> Ask {
    let WaitingCall { tool, input, tool_use_id, reason } = call;
    if tool == QUESTION_TOOL {
        return Ask::Questions(native_questions(input).into_iter().map(question).collect());
    }
    let action = folders.action(tool, input);
    let operation = match &action {
        ToolAction::Run { command } if tool == "Bash" => command.clone(),
        _ => input.to_string(),
    };
    let native = [
        ("agent", json!("claude")),
        ("tool", json!(tool)),
        ("input", input.clone()),
        ("cwd", json!(folders.cwd.to_string_lossy())),
        ("scope", json!("operation")),
    ];
    let native = native.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let diffs = Vec::from_iter(proposed_change(&action, input));
    Ask::Approval(Approval { tool_use_id, reason, diffs, native, ..Approval::new(tool, operation, action) })
}

/// What an edit would replace. A call that writes a whole file does not say what the file holds now.
fn proposed_change(action: &ToolAction, input: &Value) -> Option<FileDiff> {
    let ToolAction::Write { paths } = action else {
        return None;
    };
    let old = input["old_string"].as_str().unwrap_or_default();
    let new = input["new_string"].as_str().or(input["content"].as_str())?;
    Some(FileDiff::replaced(paths.first()?, old, new))
}

pub(super) fn leaves_sandbox(input: &Value) -> bool {
    !matches!(input["dangerouslyDisableSandbox"], Value::Null | Value::Bool(false))
}

/// What must be the same for a grant to cover another approval. A command in the sandbox is not that command outside it.
pub(super) fn circumstances(cwd: &Path, input: &Value, kind_of_reason: &str) -> String {
    json!([cwd.to_string_lossy(), leaves_sandbox(input), kind_of_reason]).to_string()
}

fn question(native: NativeQuestion) -> Question {
    let choice = |NativeOption { label, description }| Choice { label, description, ..Choice::default() };
    Question {
        header: native.header,
        question: native.question,
        options: native.options.into_iter().map(choice).collect(),
        multi_select: native.multi_select,
        allow_text: true,
        ..Question::default()
    }
}

/// The reply to a request for permission. It never updates a rule, so no grant lasts.
pub(super) fn verdict(input: &Value, decision: &Decision) -> Value {
    match decision {
        Decision::Allow => json!({ "behavior": "allow", "updatedInput": input }),
        Decision::Answers(answers) => json!({ "behavior": "allow", "updatedInput": with_answers(input, answers) }),
        Decision::AllowEdited(input) => json!({ "behavior": "allow", "updatedInput": input }),
        Decision::DenyWith(reason) => json!({ "behavior": "deny", "message": reason }),
        Decision::Deny => json!({ "behavior": "deny", "message": DENIAL }),
    }
}

/// The question tool's input with the answers filled in, which is how it takes them.
pub(super) fn with_answers(input: &Value, answers: &[Vec<String>]) -> Map<String, Value> {
    let pairs = native_questions(input).into_iter().zip(answers);
    let answers = pairs.map(|(native, labels)| (native.question, labels.join(", ").into())).collect();
    let mut input = input.as_object().cloned().unwrap_or_default();
    input.insert("answers".to_owned(), Value::Object(answers));
    input
}
