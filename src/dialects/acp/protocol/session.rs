//! What a session is opened with, and its settings.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An MCP server of the client's. Any part of it can hold a token, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum McpServerSpec {
    Remote {
        /// `http` or `sse`.
        #[serde(rename = "type")]
        protocol: String,
        name: String,
        url: String,
        #[serde(default)]
        headers: Vec<NamedValue>,
    },
    Stdio {
        name: String,
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: Vec<NamedValue>,
    },
}

/// A header or a variable.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NamedValue {
    pub(crate) name: String,
    pub(crate) value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Modes {
    pub(crate) current_mode_id: String,
    pub(crate) available_modes: Vec<Mode>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mode {
    pub(crate) id: String,
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
}

/// A setting that `session/set_config_option` changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ConfigOption {
    pub(crate) id: String,
    pub(crate) name: String,
    /// Such as `mode`, `model` or `thought_level`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) category: Option<String>,
    /// `select` or `boolean`.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) current_value: Value,
    pub(crate) options: Vec<ConfigChoice>,
}

/// One value of a setting, or a group of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ConfigChoice {
    pub(crate) value: String,
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// The members of a group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) options: Vec<ConfigChoice>,
}
