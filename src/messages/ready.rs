//! What a session says of itself in its first event.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Features;

/// What a session is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ready {
    /// Our own name for the session. It is fixed at opening, while `session_id` can change.
    #[serde(default)]
    pub key: String,
    /// The agent's id for the conversation, to resume it by.
    pub session_id: String,
    /// The agent's name.
    pub agent: String,
    /// What this session can do.
    #[serde(default)]
    pub features: Features,
    /// Present when the client takes requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
    /// How tools are guarded.
    pub permissions: Permissions,
    /// Whether the folder's own settings, hooks and MCP servers are in force.
    pub project_trusted: bool,
}

/// The requests that a client may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Capabilities {
    /// Questions.
    pub user_input: bool,
    /// Approvals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub permission_approvals: bool,
}

/// How tools are guarded: what holds, which may not be what was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Permissions {
    /// Whether tools run without asking.
    pub bypass: bool,
    /// The permission mode, where the agent has modes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// The sandbox, where the agent has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
}
