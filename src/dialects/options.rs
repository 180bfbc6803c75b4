//! What a caller can ask of a session, in no vendor's spelling.

use std::{ffi::OsString, path::PathBuf};

use serde_json::{Map, Value};

use crate::tracker::Timeouts;

/// The options of one session. [`SessionBuilder`](crate::SessionBuilder) documents each.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The working directory, or the host's.
    pub cwd: Option<PathBuf>,
    /// The model, or the agent's default.
    pub model: Option<String>,
    /// The conversation to start from.
    pub history: History,
    /// Whether that conversation is copied, and not continued.
    pub fork: bool,
    /// The id for a new or forked conversation.
    pub session_id: Option<String>,
    /// Text added to the agent's own system prompt.
    pub append_system_prompt: Option<String>,
    /// Whether tools run without asking.
    pub bypass_permissions: bool,
    /// Whether the client answers questions and approvals.
    pub takes_input: bool,
    /// Whether orphans are left alive at an orderly close.
    pub keep_orphans: bool,
    /// Settings in the agent's own vocabulary, over those that it has saved.
    pub settings: Map<String, Value>,
    /// Arguments for the agent's own command line.
    pub extra_args: Vec<OsString>,
    /// The safety nets.
    pub timeouts: Timeouts,
}

/// The conversation that a session starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum History {
    /// None.
    #[default]
    New,
    /// The one with this id.
    Resume(String),
    /// The newest of the working directory, or none if it has none.
    Latest,
}
