//! The policy: what it is shown of a tool call, what it decides, and what the agent is then told.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::messages::{TaskId, ToolAction, ToolUse};

/// A tool call as a policy or a hook sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingCall {
    /// What it does, whichever agent makes it.
    pub action: ToolAction,
    /// The agent's own name for the tool.
    pub tool: String,
    /// Its arguments. Those of a `run` action have the command in `command`.
    pub input: Value,
    /// The id in its `tool_use` and `tool_result` events.
    pub tool_use_id: String,
    /// The agent's working directory.
    pub cwd: PathBuf,
    /// The subagent that makes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
}

impl PendingCall {
    /// A call of the main agent's.
    pub fn new(call: ToolUse, cwd: PathBuf) -> Self {
        let ToolUse { tool, input, tool_use_id, action } = call;
        Self { action, tool, input, tool_use_id, cwd, task: None }
    }
}

/// What a policy decides about one call.
///
/// Nothing here lifts the user's deny rules or the agent's sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PolicyDecision {
    /// Run it, without the approval that the agent would ask for by default.
    Allow,
    /// Run it with these arguments, which take the place of [`PendingCall::input`].
    Rewrite(Value),
    /// Do not run it, and tell the model why.
    Deny(String),
    /// Make it an approval. Where the client takes no requests, that denies it.
    Ask,
    /// Leave it to the agent's own rules, as if there were no policy.
    Defer,
}

impl PolicyDecision {
    /// A denial, with the reason that the model sees.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny(reason.into())
    }
}

/// What the agent is told about a call, once the policy and any person have decided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clearance {
    /// Run it.
    Allow {
        /// The arguments to run it with, if they are not the model's.
        input: Option<Value>,
        /// Whether a person has approved it, who need not be asked the same again.
        by_person: bool,
    },
    /// Do not run it, and tell the model why.
    Deny(String),
    /// The agent's own rules decide.
    Defer,
}
