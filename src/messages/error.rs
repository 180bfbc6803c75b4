//! What went wrong, for people and for programs.

use std::{error::Error, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A rejected command or a failed session: the payload of an `error` event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fault {
    /// The cause, and the cure where there is one.
    #[serde(rename = "error")]
    pub message: String,
    /// The kind of cause.
    pub code: ErrorCode,
    /// Whether the session is ending.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fatal: bool,
    /// Whether all that was running ends with it, though the session goes on. Only a stored session does that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_work: bool,
    #[serde(skip)]
    pub(crate) source: Source,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.get()
    }
}

/// The error behind one of ours, if there is one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source(Option<Arc<dyn Error + Send + Sync>>);

impl Source {
    /// Gives the error itself and not its `Arc`, so that a caller can downcast it.
    pub(crate) fn get(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.as_deref()?)
    }
}

/// A source takes no part in a comparison, since the message tells of it and it does not cross the wire.
impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

impl Fault {
    /// A fault of the given kind.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { message: message.into(), code, fatal: false, ends_work: false, source: Source::default() }
    }

    /// Keeps the error behind it, for [`Error::source`].
    pub fn with_source(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Source(Some(Arc::new(source))), ..self }
    }

    pub(crate) fn into_fatal(self) -> Self {
        Self { fatal: true, ..self }
    }

    /// The refusal of something that this agent cannot honour.
    pub fn unsupported(agent: &str, what: &str) -> Self {
        Self::new(ErrorCode::Unsupported, format!("{agent} does not support {what}"))
    }
}

/// The kind of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// The pool has no room, or another session writes to the conversation.
    Busy,
    /// The agent has no conversation with that id.
    UnknownConversation,
    /// The agent did not become ready.
    Startup,
    /// The agent opened a dialog that only a person can use.
    Dialog,
    /// The agent exited, or reported that it cannot go on.
    AgentExited,
    /// The agent went silent, did not stop when interrupted, or did not confirm an answer.
    Unresponsive,
    /// The session's time limit passed.
    Timeout,
    /// The client ended the session.
    Closed,
    /// The store cannot be reached, read or written.
    Store,
    /// The host, the keeper or this crate failed.
    Internal,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
