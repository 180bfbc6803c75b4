//! What went wrong, for people and for programs.

use schemars::JsonSchema;
use serde::Serialize;

/// A rejected command or a failed session: the payload of an `error` event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The cause, and the cure where there is one.
    #[serde(rename = "error")]
    pub message: String,
    /// The kind of cause.
    pub code: ErrorCode,
}

impl Fault {
    /// A fault of the given kind.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { message: message.into(), code }
    }

    /// The refusal of something that this agent cannot honour.
    pub fn unsupported(agent: &str, what: &str) -> Self {
        Self::new(ErrorCode::Unsupported, format!("{agent} does not support {what}"))
    }
}

/// The kind of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The line is not a well-formed command.
    BadCommand,
    /// The input is past a stated limit.
    TooLarge,
    /// The agent cannot be given this prompt.
    BadPrompt,
    /// No such turn, task or request is open.
    NotOpen,
    /// The answer does not fit the request, or the request already has one.
    BadAnswer,
    /// This agent, or this mode, cannot do that.
    Unsupported,
    /// The session's options are wrong. Nothing was started.
    BadOptions,
    /// The agent's program is missing or cannot be run.
    NotInstalled,
    /// The pool has no room, or had none in time.
    Busy,
    /// The agent did not become ready.
    Startup,
    /// The agent opened a dialog that only a person can use.
    Dialog,
    /// The agent exited, or reported that it cannot go on.
    AgentExited,
    /// The agent did not stop when interrupted, or did not confirm an answer.
    Unresponsive,
    /// The session's time limit passed.
    Timeout,
    /// The client ended the session.
    Closed,
    /// The host, the keeper or this crate failed.
    Internal,
}

impl ErrorCode {
    /// Whether an `error` of this kind begins the closing events.
    pub(crate) fn ends_session(self) -> bool {
        matches!(self, Self::AgentExited | Self::Unresponsive | Self::Timeout | Self::Closed | Self::Internal)
    }
}
