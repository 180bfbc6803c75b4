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
    /// Claude's permission mode, or `manual`.
    pub permission_mode: Option<String>,
    /// Codex's sandbox, or read-only.
    pub sandbox: Option<Sandbox>,
    /// Whether the folder's own settings, hooks and MCP servers run.
    pub trust: Trust,
    /// Whether text and reasoning also come in pieces.
    pub deltas: bool,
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

/// Whether a folder's own settings, hooks and MCP servers run. They can run code and redirect the token.
/// Its instruction file reaches the model either way, and no choice is ever saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// They do not.
    #[default]
    No,
    /// They do if the user has trusted the folder in the agent itself.
    AsSaved,
    /// They do.
    Yes,
}

/// What the agent's commands may touch without asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Sandbox {
    /// They may read.
    ReadOnly,
    /// They may also write in the working directory.
    WorkspaceWrite,
    /// They may do whatever this user can.
    DangerFullAccess,
}
