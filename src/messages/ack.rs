//! The acceptance of a command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EventKind, HostCallId, RequestId, SteerId, TaskRef};

/// The acceptance of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ack {
    /// The type of the command.
    #[serde(default)]
    pub command: CommandKind,
    /// The text of the prompt or the steer, as the agent gets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// The prompt's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether an earlier prompt had that key. The turn is then that prompt's, and may have ended. Nothing new runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// The request that was answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestId>,
    /// The id that the steer has been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steer: Option<SteerId>,
    /// The call that was replied to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<HostCallId>,
    /// The task concerned, in place of a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    /// What the agent cannot carry, and was therefore taken out of the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<String>,
}

impl Ack {
    pub(crate) fn of(command: CommandKind) -> Self {
        Self { command, ..Self::default() }
    }

    pub(super) fn weight(&self) -> usize {
        let texts = self.prompt.iter().chain(&self.key).chain(&self.altered);
        size_of::<Self>() + texts.map(String::len).sum::<usize>()
    }
}

impl From<Ack> for EventKind {
    fn from(ack: Ack) -> Self {
        Self::Ack(Box::new(ack))
    }
}

/// The type of a command that gets an `ack`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommandKind {
    /// A prompt was queued.
    Submit,
    /// A turn is being withdrawn or interrupted.
    Cancel,
    /// A request was answered.
    Answer,
    /// A task is being stopped.
    StopTask,
    /// A message is on its way into a turn.
    Steer,
    /// The settings will change before the next turn.
    Configure,
    /// A tool's call was replied to.
    ToolReply,
    /// A hook's call was replied to.
    HookReply,
    /// One that a later version has added, or that an earlier one did not name.
    #[default]
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
