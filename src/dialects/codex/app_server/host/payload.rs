//! What our hooks are given, and what they answer.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    dialects::{
        codex::{
            declared_hooks::Event,
            tools::{COMMAND, FILE_CHANGE, IMAGE_VIEW, gives_work, text_of},
        },
        paths::normalised,
    },
    messages::{HostOptions, ToolAction, ToolUse},
};

pub(super) const NO_OPINION: &str = "{}";
const PATH_HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) hook_event_name: Event,
    /// The thread of the subagent that makes the call.
    pub(super) agent_id: Option<String>,
    /// For a command, the folder that it runs in.
    pub(super) cwd: PathBuf,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    pub(super) tool_use_id: String,
    #[serde(default)]
    tool_response: Value,
    pub(super) last_assistant_message: Option<String>,
    /// The reply of a hook of the user's that may rewrite the call.
    #[serde(skip)]
    pub(super) users_reply: Option<Value>,
}

impl Payload {
    /// The reply of a hook of the user's may follow Codex's own JSON. The call is then the one that this hook wants.
    pub(super) fn parse(text: &str) -> serde_json::Result<Self> {
        let mut values = serde_json::Deserializer::from_str(text);
        let mut payload = Self::deserialize(&mut values)?;
        if values.end().is_err() {
            // Codex takes anything but JSON for no opinion.
            payload.users_reply = Some(Value::deserialize(&mut values).unwrap_or_else(|_| json!({})));
        }
        if let Some(input) = payload.users_rewrite() {
            payload.tool_input = input.clone();
        }
        Ok(payload)
    }

    pub(super) fn users_rewrite(&self) -> Option<&Value> {
        self.users_reply.as_ref()?.pointer("/hookSpecificOutput/updatedInput").filter(|input| !input.is_null())
    }

    pub(super) fn call(&self, host: &HostOptions) -> ToolUse {
        self.call_with(self.tool_input.clone(), host)
    }

    /// The call with these arguments. A tool that has an item goes by that item's type, as it does in events.
    pub(super) fn call_with(&self, input: Value, host: &HostOptions) -> ToolUse {
        let name = self.tool_name.as_str();
        let tool = match name {
            "Bash" => COMMAND,
            "apply_patch" => FILE_CHANGE,
            "view_image" => IMAGE_VIEW,
            _ => name,
        };
        let action = match (name, input["command"].as_str(), input["path"].as_str()) {
            _ if host.tool(name).is_some() => ToolAction::Host,
            ("Bash", Some(command), _) => ToolAction::Run { command: command.to_owned() },
            ("apply_patch", Some(patch), _) => patch_action(patch, &self.cwd),
            ("view_image", _, Some(path)) => ToolAction::Read { paths: vec![normalised(&self.cwd.join(path))] },
            _ if name.starts_with("mcp__") => ToolAction::Mcp,
            // Codex joins a namespace and a name with nothing between them.
            _ if gives_work(name.trim_start_matches("collaboration").trim_start_matches("multi_agent_v1")) => {
                ToolAction::Subagent
            }
            _ => ToolAction::Other,
        };
        ToolUse::new(&self.tool_use_id, tool, input, action)
    }

    /// Moves the tool's output out, as plain text.
    pub(super) fn take_output(&mut self) -> String {
        match self.tool_response.take() {
            Value::String(text) => text,
            Value::Null => String::new(),
            blocks @ Value::Array(_) => text_of(&blocks),
            result if result["content"].is_array() => text_of(&result["content"]),
            other => other.to_string(),
        }
    }
}

/// Codex takes an indented header too. A line of context that looks like one only adds a path.
fn patch_action(patch: &str, cwd: &Path) -> ToolAction {
    let named = |line: &str| {
        let path = PATH_HEADERS.iter().find_map(|header| line.trim().strip_prefix(header))?;
        Some(normalised(&cwd.join(path.strip_prefix(' ').unwrap_or(path))))
    };
    match Vec::from_iter(patch.lines().filter_map(named)) {
        // A host that checks each path would allow an empty list.
        paths if paths.is_empty() => ToolAction::Other,
        paths => ToolAction::Write { paths },
    }
}

pub(super) fn rewrite(input: &Value) -> String {
    let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input });
    json!({ "hookSpecificOutput": output }).to_string()
}

/// The space keeps the hook's script from taking a reason for JSON.
pub(super) fn objection(reason: &str) -> String {
    format!(" {reason}")
}

pub(super) fn context(text: &str) -> String {
    json!({ "hookSpecificOutput": { "hookEventName": "PostToolUse", "additionalContext": text } }).to_string()
}
