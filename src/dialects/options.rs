//! What a caller can ask of a session, in no vendor's spelling.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{McpServer, Schema};
use crate::{messages::Prompt, messages::Timeouts};

/// The options of one session. [`Request`](crate::Request) documents each.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// The working directory, or the host's.
    pub cwd: Option<PathBuf>,
    /// More directories that the agent may work in.
    pub extra_dirs: Vec<PathBuf>,
    /// The session's only prompt, if it is a run. It is still delivered as any other is.
    pub single_prompt: Option<Prompt>,
    /// Whether `/command` and `@file` in a prompt have their meaning, where the agent leaves the choice.
    pub interpret_prompts: bool,
    /// How hard the model thinks, in the vendor's words.
    pub effort: Option<String>,
    /// The model, or the agent's default.
    pub model: Option<String>,
    /// The conversation to start from.
    pub history: History,
    /// Whether that conversation is the session's own, resumed after parking, so that it has the instructions already.
    pub is_woken: bool,
    /// Whether that conversation is copied, and not continued.
    pub fork: bool,
    /// The id for a new or forked conversation.
    pub session_id: Option<String>,
    /// Text in place of the agent's own system prompt.
    pub system_prompt: Option<String>,
    /// MCP servers, by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Subagents, by name.
    pub subagents: BTreeMap<String, Subagent>,
    /// Rules for tools that run without asking.
    pub allowed_tools: Vec<String>,
    /// Rules for tools that never run.
    pub denied_tools: Vec<String>,
    /// The most model turns for one prompt.
    pub max_turns: Option<u32>,
    /// The most that the session may cost, by the agent's own estimate.
    pub max_budget_usd: Option<f64>,
    /// A JSON Schema that each answer must fit.
    pub schema: Option<Schema>,
    /// Whether turns run without the lock that a shared login needs.
    pub ignore_concurrency_limit: bool,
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

/// Settings, arguments and MCP servers can hold tokens, so they are not shown.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cwd, model, history, trust, bypass_permissions, .. } = self;
        let mut shown = f.debug_struct("Options");
        shown.field("cwd", cwd).field("model", model).field("history", history).field("trust", trust);
        shown.field("bypass_permissions", bypass_permissions).finish_non_exhaustive()
    }
}

/// A subagent that the model may launch. It deserialises from an entry of Claude's `--agents` object.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subagent {
    /// When to use it.
    pub description: String,
    /// Its system prompt.
    pub prompt: String,
    /// The only tools that it has, or all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The tools that it does not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disallowed_tools: Vec<String>,
    /// Its model, or the session's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// More fields in the agent's own vocabulary, such as `maxTurns`. One that the agent would ignore is refused.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Its other fields can hold an MCP server's token, so they are not shown.
impl fmt::Debug for Subagent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subagent")
            .field("description", &self.description)
            .field("prompt", &self.prompt)
            .field("tools", &self.tools)
            .field("disallowed_tools", &self.disallowed_tools)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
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
