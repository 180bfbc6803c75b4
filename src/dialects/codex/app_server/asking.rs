//! What a request of the server's asks of a person: questions, or an approval.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::requests::RequestMethod;
use crate::{
    dialects::codex::tools::{MCP_CALL, OpenCall, action_of, command_action},
    messages::{Approval, Choice, Question, ToolAction},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RequestParams {
    pub(super) item_id: String,
    /// What a command's approval is for: the command itself, or input to one that is running.
    kind: Option<String>,
    pub(super) reason: Option<String>,
    command: Option<String>,
    available_decisions: Option<Vec<Value>>,
    grant_root: Option<String>,
    pub(super) server_name: Value,
    message: String,
    #[serde(rename = "_meta")]
    meta: Value,
    pub(super) questions: Vec<NativeQuestion>,
    pub(super) is_blocking: Option<bool>,
    pub(super) auto_resolution_ms: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NativeQuestion {
    pub(super) id: String,
    header: String,
    question: String,
    is_other: bool,
    pub(super) is_secret: bool,
    options: Option<Vec<NativeOption>>,
}

#[derive(Deserialize)]
struct NativeOption {
    label: String,
    #[serde(default)]
    description: String,
}

impl NativeQuestion {
    pub(super) fn shown(&self) -> Question {
        let options = Vec::from_iter(self.options.iter().flatten().map(|option| Choice {
            label: option.label.clone(),
            description: option.description.clone(),
            ..Choice::default()
        }));
        Question {
            header: self.header.clone(),
            question: self.question.clone(),
            allow_text: self.is_other || options.is_empty(),
            secret: self.is_secret,
            options,
            ..Question::default()
        }
    }
}

impl RequestParams {
    /// Whether a yes would be for one operation, or one set of questions, and no more.
    pub(super) fn can_be_relayed(&self, kind: RequestMethod) -> bool {
        match kind {
            RequestMethod::Command | RequestMethod::Questions => true,
            RequestMethod::FileChange => self.grant_root.is_none(),
            RequestMethod::Elicitation => self.meta["codex_approval_kind"] == "mcp_tool_call",
            RequestMethod::Permissions
            | RequestMethod::DynamicTool
            | RequestMethod::LegacyCommand
            | RequestMethod::LegacyPatch => false,
        }
    }

    /// The approval of an MCP tool does not name its item.
    pub(super) fn is_about(&self, call: &OpenCall) -> bool {
        let item = &call.item;
        item["id"] == self.item_id
            || (call.tool() == MCP_CALL
                && !call.was_asked_about
                && [&item["server"], &item["tool"]] == [&self.server_name, &self.meta["tool_name"]]
                && item["arguments"] == self.meta["tool_params"])
    }

    /// What must be the same for a grant to cover another approval.
    pub(super) fn circumstances(&self, native: &Value) -> String {
        let circumstances = json!({
            "folder": [native["environmentId"], native["cwd"]],
            "access": [native["additionalPermissions"], native["networkApprovalContext"]],
            // That is the only sign of a request to leave the sandbox. The model words it anew each time.
            "has_reason": self.reason.is_some(),
            // Every MCP tool has the same name in an approval.
            "mcp_tool": [self.server_name, self.meta["connector_id"], self.meta["tool_name"]],
        });
        circumstances.to_string()
    }

    fn action(&self, kind: RequestMethod, item: &Value) -> ToolAction {
        match kind {
            // The request can be for another command than its item's, such as one that a script starts.
            RequestMethod::Command => match (&self.command, self.kind.as_deref()) {
                (Some(command), None | Some("command")) => command_action(command),
                _ => ToolAction::Other,
            },
            RequestMethod::Elicitation => ToolAction::Mcp,
            _ => action_of(item),
        }
    }

    /// `item` is the call that waits, or null if it is not known.
    pub(super) fn approval(&self, kind: RequestMethod, native: Value, item: Value) -> Approval {
        let operation = match (kind, &self.command) {
            (RequestMethod::Elicitation, _) => format!("{}\n{}", self.message, self.meta["tool_params"]),
            (_, Some(command)) => command.clone(),
            // A file change is described only by its item.
            (_, None) => item.get("changes").unwrap_or(&native).to_string(),
        };
        let mut approval = Approval::new(kind.tool(), operation, self.action(kind, &item));
        approval.tool_use_id = item["id"].as_str().map(str::to_owned);
        approval.diffs = crate::dialects::codex::tools::diffs::diffs(&item);
        approval.reason = self.reason.clone().filter(|reason| !reason.trim().is_empty());
        approval.allowable = self.available_decisions.as_ref().is_none_or(|offered| offered.contains(&json!("accept")));
        let native = [
            ("agent", json!("codex")),
            ("method", json!(<&str>::from(kind))),
            ("operation", native),
            ("item", item),
            ("scope", json!("operation")),
        ];
        approval.native = Map::from_iter(native.map(|(name, value)| (name.to_owned(), value)));
        approval
    }
}
