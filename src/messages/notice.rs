//! Notices: what is worth knowing and changes no count.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something worth knowing that changes no count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// The details.
    pub text: String,
}

impl Notice {
    /// A notice of this kind.
    pub fn new(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A model request failed and will be repeated.
    Retry,
    /// Another model answers than the one asked for.
    ModelFallback,
    /// A line from the agent could not be read.
    UnreadableLine,
    /// A line from the agent was past the limit, and is lost.
    OversizedLine,
    /// The agent compacted the conversation by itself.
    Compacted,
    /// The output limit or a broken stream cut a reply short. The next text goes on from the last.
    Continued,
    /// The turn waits for another process that uses the same login.
    Waiting,
    /// The folder is not trusted, and the text names what was left out of it.
    Untrusted,
    /// Any other warning from or about the agent.
    Warning,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
