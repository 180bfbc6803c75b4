//! The host's tools, which Codex calls dynamic tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dialects::codex::app_server::outgoing::data_url,
    messages::{ErrorCode, Fault, ToolOutput, ToolSpec},
};

/// Codex accepts a tool with the name of one of its own, and then calls its own. Hooks know the shell as `Bash`.
const TAKEN_NAMES: [&str; 19] = [
    "Bash",
    "apply_patch",
    "close_agent",
    "exec",
    "exec_command",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "read_mcp_resource",
    "request_permissions",
    "request_user_input",
    "request_user_input_async",
    "shell_command",
    "spawn_agent",
    "tool_search",
    "update_plan",
    "view_image",
    "wait",
    "web_search",
    "write_stdin",
];
/// A script knows a tool in one of these namespaces as `namespace__name`.
const TAKEN_NAMESPACES: [&str; 6] = ["clock", "goals", "image_gen", "mcp", "message_user", "web"];

/// A tool as Codex takes it, and as a thread's history records it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "function", rename_all = "camelCase")]
pub(in crate::dialects::codex) struct DynamicTool {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    input_schema: Value,
}

impl From<&ToolSpec> for DynamicTool {
    fn from(tool: &ToolSpec) -> Self {
        let input_schema = Value::clone(&tool.input_schema);
        Self { name: tool.name.clone(), description: tool.description.clone(), input_schema }
    }
}

/// Refuses a name under which the model could never reach the tool.
pub(in crate::dialects::codex) fn check_names(tools: &[ToolSpec]) -> Result<(), Fault> {
    let mut by_script_name = BTreeMap::new();
    for ToolSpec { name, .. } in tools {
        let refusal = |why: &str| Err(Fault::new(ErrorCode::BadOptions, format!("rename the tool '{name}': {why}")));
        // Most models call tools from JavaScript, where a name has no dash.
        let script_name = name.replace('-', "_");
        let namespace = script_name.split_once("__").map(|(namespace, _)| namespace);
        if TAKEN_NAMES.contains(&script_name.as_str()) || namespace.is_some_and(|it| TAKEN_NAMESPACES.contains(&it)) {
            return refusal("Codex keeps that name for a tool of its own");
        }
        if let Some(other) = by_script_name.insert(script_name, name).filter(|other| *other != name) {
            return refusal(&format!("Codex cannot tell it from '{other}'"));
        }
    }
    Ok(())
}

/// Refuses a tool that a past thread does not have as it is. Codex ignores the tools of a resume or a fork.
///
/// `header` is the first line of the thread's history.
pub(in crate::dialects::codex) fn check_recorded(tools: &[ToolSpec], header: &[u8]) -> Result<(), Fault> {
    let header: Value = serde_json::from_slice(header).map_err(|error| {
        Fault::new(ErrorCode::Startup, "cannot read from Codex's history which tools the thread has").with_source(error)
    })?;
    let recorded = Vec::<DynamicTool>::deserialize(&header["payload"]["dynamic_tools"]).unwrap_or_default();
    for tool in tools.iter().map(DynamicTool::from) {
        let difference = match recorded.iter().find(|recorded| recorded.name == tool.name) {
            Some(recorded) if *recorded == tool => continue,
            Some(_) => "has another description or schema for",
            None => "began without",
        };
        let message = format!(
            "the thread {difference} the tool '{}', and Codex cannot change a thread's tools; \
             give the tools that it began with, or start a new conversation",
            tool.name
        );
        return Err(Fault::new(ErrorCode::Unsupported, message));
    }
    Ok(())
}

/// The parameters of `item/tool/call`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolCallParams {
    pub(super) thread_id: String,
    pub(super) call_id: String,
    pub(super) tool: String,
    pub(super) arguments: Value,
}

/// The result that carries a tool's output.
pub(in crate::dialects::codex) fn result(output: ToolOutput) -> Value {
    // The model is not shown `success`.
    let text = if output.is_error { format!("Error: {}", output.text) } else { output.text };
    let mut items = Vec::new();
    if !text.is_empty() || output.images.is_empty() {
        items.push(json!({ "type": "inputText", "text": text }));
    }
    for image in &output.images {
        items.push(json!({ "type": "inputImage", "imageUrl": data_url(image) }));
    }
    json!({ "success": !output.is_error, "contentItems": items })
}
