//! What a turn or a subagent produces.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EventKind, TaskRef, ToolResult, ToolUse};

/// What a turn produces.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// A whole block of the answer.
    Text(String),
    /// A whole block of reasoning.
    Thinking(String),
    /// A piece of the answer.
    TextDelta(String),
    /// A piece of reasoning.
    ThinkingDelta(String),
    /// A tool call.
    ToolUse(Box<ToolUse>),
    /// A tool's answer.
    ToolResult(Box<ToolResult>),
}

impl From<Content> for EventKind {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => Self::Text { text },
            Content::Thinking(text) => Self::Thinking { text },
            Content::TextDelta(text) => Self::TextDelta { text },
            Content::ThinkingDelta(text) => Self::ThinkingDelta { text },
            Content::ToolUse(call) => Self::ToolUse(call),
            Content::ToolResult(result) => Self::ToolResult(result),
        }
    }
}

impl From<ToolUse> for Content {
    fn from(call: ToolUse) -> Self {
        Self::ToolUse(Box::new(call))
    }
}

impl From<ToolResult> for Content {
    fn from(result: ToolResult) -> Self {
        Self::ToolResult(Box::new(result))
    }
}

/// Something that a subagent said or did.
///
/// A subagent in the background is a live task. One that its turn waits for is in no count and has no `task_start`,
/// so its events name that turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskEvent {
    /// The subagent.
    pub task: TaskRef,
    /// The call that launched it, where the agent tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use_id: Option<String>,
    /// What it said or did.
    pub event: TaskContent,
}

/// What a subagent produces, spelled as the events of a turn are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskContent {
    /// A whole block of text.
    Text {
        /// The block.
        text: String,
    },
    /// A tool call.
    ToolUse(Box<ToolUse>),
    /// A tool's answer.
    ToolResult(Box<ToolResult>),
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl TaskContent {
    /// A subagent's reasoning and deltas are not shown.
    pub(crate) fn of(content: Content) -> Option<Self> {
        match content {
            Content::Text(text) => Some(Self::Text { text }),
            Content::ToolUse(call) => Some(Self::ToolUse(call)),
            Content::ToolResult(result) => Some(Self::ToolResult(result)),
            Content::Thinking(_) | Content::TextDelta(_) | Content::ThinkingDelta(_) => None,
        }
    }
}

/// One item of the agent's to-do list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanItem {
    /// What is to be done.
    pub text: String,
    /// How far it has come.
    pub status: PlanStatus,
}

impl PlanItem {
    /// An item.
    pub fn new(text: impl Into<String>, status: PlanStatus) -> Self {
        Self { text: text.into(), status }
    }
}

/// How far an item of the to-do list has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlanStatus {
    /// It has not been begun.
    Pending,
    /// The agent is working on it.
    InProgress,
    /// It is done.
    Completed,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
