//! The input that a hook of the user's gives a call in place of the model's.

use serde_json::Value;

use crate::messages::json;

pub(super) const BEFORE_A_TOOL: &str = "PreToolUse";

/// Reads what a hook of this event has printed. Claude ignores an output that names another event, or none.
pub(super) fn rewritten_input(event: &str, stdout: &str) -> Option<Value> {
    let pointer = match event {
        BEFORE_A_TOOL => "/updatedInput",
        "PermissionRequest" => "/decision/updatedInput",
        _ => return None,
    };
    let mut printed: Value = json::parse(stdout.as_bytes()).ok()?;
    let output = printed.get_mut("hookSpecificOutput").filter(|output| output["hookEventName"] == event)?;
    Some(output.pointer_mut(pointer)?.take()).filter(Value::is_object)
}
