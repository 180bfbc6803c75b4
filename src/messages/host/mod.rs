//! What passes between an agent and the host's own code: its tools, its policy and its hooks.

mod hook;
mod policy;
mod tool;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    hook::{FinishedCall, Hook, HookCall, Stopping},
    policy::{Clearance, PendingCall, PolicyDecision},
    tool::{ToolCall, ToolOutput, ToolSpec},
};
use super::{EventKind, HostCallId, TaskId, TaskRef};

/// What the host adds to a session, as data. Its closures live beside the options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostOptions {
    /// The host's tools.
    pub tools: Vec<ToolSpec>,
    /// Who judges every tool call before it runs. For the client, each call is an approval.
    pub policy: Option<Handler>,
    /// Who may add context after each tool call.
    pub after_tool: Option<Handler>,
    /// Who may make the agent go on when it wants to stop.
    pub at_stop: Option<Handler>,
    /// How often one turn may be made to go on: 8.
    pub max_continuations: u32,
}

impl Default for HostOptions {
    fn default() -> Self {
        Self { tools: Vec::new(), policy: None, after_tool: None, at_stop: None, max_continuations: 8 }
    }
}

impl HostOptions {
    /// The tool with this name.
    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Whether the agent must call the host around its own tools, or at its stop.
    pub fn has_policy_or_hook(&self) -> bool {
        self.policy.is_some() || self.after_tool.is_some() || self.at_stop.is_some()
    }

    /// Whether a tool or a hook waits for the client's reply.
    pub(crate) fn needs_client(&self) -> bool {
        let tools = self.tools.iter().map(|tool| tool.handler);
        tools.chain(self.after_tool).chain(self.at_stop).any(|handler| handler == Handler::Client)
    }
}

/// Who answers a call to the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Handler {
    /// The client, with a command.
    #[default]
    Client,
    /// A closure that was given to the request.
    Closure,
}

/// The agent waits for the host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostCall {
    /// The dialect's own name for the call.
    pub key: String,
    /// What the agent wants.
    pub request: HostRequest,
    /// The subagent that calls, where the agent tells.
    pub task: Option<TaskId>,
}

impl HostCall {
    /// A call of the main agent's.
    pub fn new(key: impl Into<String>, request: HostRequest) -> Self {
        Self { key: key.into(), request, task: None }
    }
}

/// What an agent wants of the host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostRequest {
    /// The output of one of the host's tools. The reply is [`HostReply::Tool`].
    Tool {
        /// The tool's name as the host gave it.
        name: String,
        /// Its arguments, which the tracker validates.
        input: serde_json::Value,
        /// The id in the call's `tool_use` event, where the agent tells.
        tool_use_id: Option<String>,
    },
    /// Leave to run a tool. The reply is [`HostReply::Policy`].
    Policy(PendingCall),
    /// The word of a hook. The reply is [`HostReply::Hook`].
    Hook(Hook),
}

/// The reply that an agent gets. Each call gets exactly one, unless the agent withdraws it or the session ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostReply {
    /// A tool's output.
    Tool(ToolOutput),
    /// Whether a tool may run.
    Policy(Clearance),
    /// Text for the model: context after a tool, or the reason to go on at a stop. Without any, the agent carries on as it meant to.
    Hook(Option<String>),
}

/// What the host's code has answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostAnswer {
    /// A tool's output.
    Tool(ToolOutput),
    /// The policy's decision.
    Policy(PolicyDecision),
    /// A hook's text.
    Hook(Option<String>),
    /// There is no answer. The text says why, and completes "the tool", "the policy" or "the hook".
    Failed(String),
}

/// An open call, as `state` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum OpenCall {
    /// A call of a hook.
    Hook(HookCall),
    /// A call of a tool.
    Tool(ToolCall),
}

impl OpenCall {
    /// The call's id.
    pub fn id(&self) -> HostCallId {
        match self {
            Self::Hook(call) => call.id,
            Self::Tool(call) => call.id,
        }
    }

    pub(crate) fn announce(self, task: Option<TaskRef>) -> EventKind {
        match self {
            Self::Hook(call) => EventKind::HookCall { call: Box::new(call), task },
            Self::Tool(call) => EventKind::ToolCall { call: Box::new(call), task },
        }
    }
}
