//! The lines of the control channel.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

#[derive(Debug, Deserialize)]
pub(super) struct ControlRequest {
    pub(super) request_id: String,
    /// Read apart, since it is owed a reply whatever it holds.
    pub(super) request: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RequestBody {
    pub(super) subtype: String,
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

impl RequestBody {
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

/// What is read of the input of our hook.
#[derive(Debug, Deserialize)]
pub(super) struct HookInput {
    pub(super) cwd: PathBuf,
    pub(super) agent_id: Option<String>,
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

/// What is read of the answers to `initialize` and `get_hooks_listing`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ResponseBody {
    pub(super) account: Value,
    pub(super) current_permission_mode: Option<String>,
    pub(super) hooks: Value,
}
