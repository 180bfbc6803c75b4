//! How a tool call ended and what it gave, read from its completed item.

use serde::Deserialize;
use serde_json::Value;

use super::{
    DYNAMIC_CALL, EXEC_SUBAGENT_CALL, FILE_CHANGE, IDENTITY_FIELDS, MCP_CALL, OpenCall, SUBAGENT_CALL, diffs, without,
};
use crate::{
    dialects::codex::enumerations::{CallStatus, Open},
    messages::{ToolResult, ToolStatus},
};

const IMAGE_GENERATION: &str = "imageGeneration";
/// How Codex's error begins when it could ask nobody about an MCP tool.
const NOBODY_TO_ASK: &str = "MCP tool call requires approval";

pub(super) fn status(call: &OpenCall, item: &Value) -> ToolStatus {
    // Tools that cannot fail have no status.
    let reported = Option::<Open<CallStatus>>::deserialize(&item["status"]).unwrap_or_default();
    let has_succeeded = match reported {
        Some(Open::Known(CallStatus::Declined)) => return ToolStatus::Denied,
        Some(Open::Known(CallStatus::Interrupted)) => return ToolStatus::Cancelled,
        None | Some(Open::Known(CallStatus::Completed)) => item["exitCode"].as_i64().is_none_or(|code| code == 0),
        Some(Open::Known(CallStatus::Failed)) => false,
        // Its status is the service's own word, so the image is the evidence.
        Some(_) if call.tool() == IMAGE_GENERATION => item["result"].as_str().is_some_and(|image| !image.is_empty()),
        Some(Open::Known(CallStatus::InProgress) | Open::Unknown(_)) => false,
    };
    if has_succeeded {
        ToolStatus::Completed
    } else if call.was_stopped {
        ToolStatus::Cancelled
    } else if is_refused_mcp_call(call, item) {
        ToolStatus::Denied
    } else {
        ToolStatus::Failed
    }
}

/// Codex reports an MCP tool that was refused as one that failed.
fn is_refused_mcp_call(call: &OpenCall, item: &Value) -> bool {
    let error = item["error"]["message"].as_str().unwrap_or_default();
    call.tool() == MCP_CALL && (call.was_denied || error.starts_with(NOBODY_TO_ASK))
}

/// Codex gives -1 where there is none.
pub(super) fn exit_code(item: &Value) -> Option<i32> {
    i32::deserialize(&item["exitCode"]).ok().filter(|code| *code >= 0)
}

/// Moves a command's output out of its item, since it can be many megabytes.
pub(super) fn take_printed(item: &mut Value) -> Option<String> {
    match item.get_mut("aggregatedOutput")?.take() {
        Value::String(printed) => Some(printed),
        _ => None,
    }
}

pub(super) fn tool_result(id: String, status: ToolStatus, mut item: Value) -> ToolResult {
    let exit_code = exit_code(&item);
    let has_changed_files = item["type"] == FILE_CHANGE && status == ToolStatus::Completed;
    let diffs = if has_changed_files { diffs::diffs(&item) } else { Vec::new() };
    let mut result = match take_printed(&mut item) {
        Some(printed) => ToolResult::new(id, status, Value::String(printed)),
        None => {
            let output = returned_text(&item);
            ToolResult::new(id, status, without(item, &IDENTITY_FIELDS)).with_output(output)
        }
    };
    result.exit_code = exit_code;
    result.diffs = diffs;
    result
}

/// What a tool that is no command has returned, or its error.
fn returned_text(item: &Value) -> String {
    if let Some(error) = item["error"]["message"].as_str() {
        return error.to_owned();
    }
    match item["type"].as_str().unwrap_or_default() {
        MCP_CALL => mcp_text(&item["result"]),
        DYNAMIC_CALL => text_of(&item["contentItems"]),
        "functionCallOutput" => text_of(&item["output"]),
        SUBAGENT_CALL | EXEC_SUBAGENT_CALL => {
            let states = item["agentsStates"].as_object().into_iter().flat_map(|states| states.values());
            Vec::from_iter(states.filter_map(|state| state["message"].as_str())).join("\n")
        }
        _ => String::new(),
    }
}

/// A result without any text may still have structured content.
fn mcp_text(result: &Value) -> String {
    let text = text_of(&result["content"]);
    match result.get("structuredContent").or(result.get("structured_content")) {
        Some(structured) if text.is_empty() && !structured.is_null() => structured.to_string(),
        _ => text,
    }
}

/// The text of a string, or of a list of blocks.
pub(in crate::dialects::codex) fn text_of(content: &Value) -> String {
    let Value::Array(blocks) = content else {
        return content.as_str().unwrap_or_default().to_owned();
    };
    let texts = blocks.iter().filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()));
    Vec::from_iter(texts).join("\n")
}
