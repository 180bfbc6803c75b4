//! The lines of the control channel.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::line::McpStatus;

#[derive(Debug, Deserialize)]
pub(super) struct ControlRequest<'a> {
    pub(super) request_id: String,
    /// Read apart, since it is owed a reply whatever it holds.
    #[serde(borrow)]
    pub(super) request: Option<&'a RawValue>,
}

/// The kind of a request, with the parts of a hook's call and of an MCP message.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RequestHead<'a> {
    pub(super) subtype: &'a str,
    pub(super) callback_id: &'a str,
    pub(super) input: Option<&'a RawValue>,
    pub(super) message: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PermissionRequest {
    pub(super) tool_name: String,
    pub(super) input: Option<Box<RawValue>>,
    pub(super) agent_id: Option<String>,
    pub(super) tool_use_id: Option<String>,
    decision_reason: Option<String>,
    decision_reason_type: Option<String>,
    blocked_path: Option<String>,
    matched_ask_rule: Option<AskRule>,
    auto_mode_unchecked: bool,
}

/// A rule of the user's that makes Claude ask.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct AskRule {
    tool_name: String,
    rule_content: Option<String>,
}

impl PermissionRequest {
    pub(super) fn kind_of_reason(&self) -> &str {
        self.decision_reason_type.as_deref().unwrap_or_default()
    }

    /// Whether Claude asks for more than that a rule or the tool's nature requires it.
    pub(super) fn has_warning(&self) -> bool {
        !matches!(self.kind_of_reason(), "" | "rule" | "subcommandResults")
            || self.decision_reason.is_some()
            || self.auto_mode_unchecked
    }

    /// Everything that Claude says about why it asks, one statement a line.
    pub(super) fn reason(&self) -> Option<String> {
        let mut statements = Vec::from_iter(self.decision_reason.as_ref().map(strip_ansi_escapes::strip_str));
        if let Some(path) = &self.blocked_path {
            statements.push(format!("It needs access to {path}."));
        }
        if let Some(AskRule { tool_name, rule_content }) = &self.matched_ask_rule {
            let content = rule_content.as_ref().map(|content| format!("({content})")).unwrap_or_default();
            statements.push(format!("The rule {tool_name}{content} requires approval."));
        } else if statements.is_empty() && self.decision_reason_type.as_deref() == Some("rule") {
            statements.push("A rule requires approval.".to_owned());
        }
        if self.auto_mode_unchecked {
            statements.push("Auto mode's safety check did not run for this call.".to_owned());
        }
        (!statements.is_empty()).then(|| statements.join("\n"))
    }
}

/// What is read of the input of our hooks. The model's own texts stay raw, since they may need mending.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct HookInput<'a> {
    pub(super) hook_event_name: &'a str,
    pub(super) cwd: PathBuf,
    pub(super) agent_id: Option<String>,
    pub(super) tool_name: String,
    pub(super) tool_use_id: String,
    pub(super) tool_input: Option<&'a RawValue>,
    pub(super) tool_response: Option<&'a RawValue>,
    pub(super) error: Option<&'a RawValue>,
    pub(super) last_assistant_message: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
pub(super) struct ControlResponse {
    pub(super) response: Response,
}

#[derive(Debug, Deserialize)]
pub(super) struct Response {
    pub(super) request_id: String,
    pub(super) error: Option<String>,
    pub(super) response: Option<ResponseBody>,
}

/// Claude's answer to a request of ours, or its reason for refusing.
pub(super) type Answer = Result<ResponseBody, String>;

/// What is read of the answers to all our requests.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ResponseBody {
    pub(super) account: Value,
    pub(super) current_permission_mode: Option<String>,
    pub(super) hooks_applied: bool,
    pub(super) hook_on_failure_supported: bool,
    pub(super) hooks: Value,
    #[serde(rename = "bareMode")]
    pub(super) bare_mode: Option<Value>,
    #[serde(rename = "mcpServers")]
    pub(super) mcp_servers: Vec<McpStatus>,
    pub(super) applied: Applied,
    /// The wrong values in the files of settings. It is untyped, so that another answer's `errors` cannot spoil the line.
    pub(super) errors: Value,
    pub(super) mode: Option<String>,
    /// This and the models are parsed only for a catalog.
    pub(super) commands: Option<Box<RawValue>>,
    pub(super) models: Option<Box<RawValue>>,
}

/// The settings with which Claude would ask the model.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Applied {
    pub(super) model: Option<String>,
    pub(super) effort: Value,
}
