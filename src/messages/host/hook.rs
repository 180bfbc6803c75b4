//! The host's hooks: after a tool, and at the stop.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PendingCall;
use crate::messages::HostCallId;

/// A call of a hook that the client answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HookCall {
    /// The call.
    pub id: HostCallId,
    /// What has happened.
    #[serde(flatten)]
    pub hook: Hook,
}

/// A point at which the host may speak to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "hook", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hook {
    /// A tool has run. A reply's text reaches the model with its result.
    AfterTool(Box<FinishedCall>),
    /// The agent wants to end its turn. A reply's text makes it go on.
    Stop(Stopping),
}

/// A tool call that has run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FinishedCall {
    /// The call, with the arguments that it ran with.
    #[serde(flatten)]
    pub call: PendingCall,
    /// What the tool printed or returned, as plain text.
    pub output: String,
}

impl FinishedCall {
    /// A call with its output.
    pub fn new(call: PendingCall, output: String) -> Self {
        Self { call, output }
    }
}

/// A turn that the agent wants to end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stopping {
    /// What the agent said last.
    pub answer: String,
    /// How often the hook has made this turn go on already. The tracker counts that.
    pub continuations: u32,
}

impl Stopping {
    /// A stop after this answer.
    pub fn new(answer: String) -> Self {
        Self { answer, continuations: 0 }
    }
}
