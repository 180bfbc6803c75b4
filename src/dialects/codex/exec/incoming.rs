//! What `codex exec --json` writes. Its errors are prose, and its items are the app-server's in another spelling.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    dialects::codex::outcome::{AgentMessage, Tokens},
    messages::{PlanItem, PlanStatus},
};

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(super) enum ExecLine {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "turn.started")]
    TurnStarted {},
    #[serde(rename = "item.started")]
    ItemStarted { item: Value },
    #[serde(rename = "item.updated")]
    ItemUpdated { item: Value },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Value },
    #[serde(rename = "turn.completed")]
    TurnCompleted {
        /// The sum over the whole thread.
        #[serde(default)]
        usage: Tokens,
    },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: ExecDiagnostic },
    #[serde(rename = "error")]
    Error(ExecDiagnostic),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ExecItem {
    AgentMessage(AgentMessage),
    Reasoning {
        text: String,
    },
    TodoList {
        items: Vec<Todo>,
    },
    WebSearch {},
    /// A warning, despite its name.
    Error(ExecDiagnostic),
    #[serde(other)]
    Tool,
}

/// One item of the to-do list. `codex exec` does not tell which one is in progress.
#[derive(Deserialize)]
pub(super) struct Todo {
    text: String,
    completed: bool,
}

impl From<Todo> for PlanItem {
    fn from(todo: Todo) -> Self {
        Self::new(todo.text, if todo.completed { PlanStatus::Completed } else { PlanStatus::Pending })
    }
}

#[derive(Deserialize)]
pub(super) struct ExecDiagnostic {
    pub(super) message: String,
}

impl ExecDiagnostic {
    /// Why a request is repeated, if that is what this says.
    pub(super) fn retry_cause(&self) -> Option<&str> {
        let rest = self.message.strip_prefix("Reconnecting...")?;
        Some(rest.split_once('(').and_then(|(_, cause)| cause.strip_suffix(')')).unwrap_or(rest))
    }

    /// The model that answers in place of another, if that is what this says.
    pub(super) fn rerouted_to(&self) -> Option<&str> {
        self.message.strip_prefix("model rerouted: ")?.split_once(" -> ")?.1.split(' ').next()
    }
}

/// A tool's item as the app-server spells it, so that a client sees the same names through both.
pub(super) fn respelt(item: Value) -> Value {
    let Value::Object(fields) = item else {
        return item;
    };
    let respell = |(name, value): (String, Value)| match value {
        Value::String(kind) if name == "type" => (name, camel_case(&kind).into()),
        value => (camel_case(&name), value),
    };
    fields.into_iter().map(respell).collect()
}

fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_').map(str::chars);
    let first = words.next().into_iter().flatten();
    let rest =
        words.flat_map(|mut word| word.next().map(|initial| initial.to_ascii_uppercase()).into_iter().chain(word));
    first.chain(rest).collect()
}
