//! The results of the MCP server that we play, by which an agent reaches the host's tools.

use serde_json::{Value, json};

use crate::messages::ToolOutput;

pub(in crate::dialects) const HOST_SERVER: &str = "host";

/// The result of `initialize`. Every version of the protocol has what we use, so the client's own is accepted.
pub(in crate::dialects) fn host_server_info(protocol_version: &str) -> Value {
    json!({
        "protocolVersion": protocol_version,
        "capabilities": { "tools": {} },
        "serverInfo": { "name": HOST_SERVER, "version": env!("CARGO_PKG_VERSION") },
    })
}

/// A tool's output as the result of `tools/call`.
pub(in crate::dialects) fn tool_result(ToolOutput { text, images, is_error }: ToolOutput) -> Value {
    let mut blocks = Vec::new();
    // The model's API refuses an empty block of text.
    if !text.is_empty() {
        let mut block = json!({ "type": "text" });
        block["text"] = Value::String(text);
        blocks.push(block);
    }
    for image in images {
        blocks.push(json!({ "type": "image", "mimeType": image.media_type(), "data": image.base64() }));
    }
    let mut result = json!({ "isError": is_error });
    result["content"] = Value::Array(blocks);
    result
}
