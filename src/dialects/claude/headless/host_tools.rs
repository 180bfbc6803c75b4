//! The host's tools, as an MCP server that we play over the control channel.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Headless, control::reply, control_lines::RequestHead};
pub(in crate::dialects::claude) use crate::dialects::mcp::HOST_SERVER;
use crate::{
    dialects::{
        Effects,
        mcp::{host_server_info, tool_result},
    },
    messages::{ErrorCode, Fault, HostCall, HostRequest, Observation, ToolOutput, ToolSpec, json},
};

/// The most that Claude lets a tool ask for. It saves a longer result to a file, and gives the model the path.
const LONGEST_INLINE_RESULT: usize = 500_000;
const METHOD_NOT_FOUND: i32 = -32601;

/// A JSON-RPC request or notification of Claude's.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct McpMessage<'a> {
    id: Value,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    protocol_version: &'a str,
    name: String,
    arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    meta: Meta,
    /// The request that is cancelled.
    request_id: Value,
}

#[derive(Debug, Default, Deserialize)]
struct Meta {
    #[serde(rename = "claudecode/toolUseId")]
    tool_use_id: Option<String>,
}

/// The name by which Claude and the model know one of the host's tools.
pub(super) fn full_name(tool: &str) -> String {
    format!("mcp__{HOST_SERVER}__{tool}")
}

/// The refusal of another server with our server's name, which is configured in this place.
pub(in crate::dialects::claude) fn name_is_taken(source: &str) -> Fault {
    let message = format!(
        "the MCP server '{HOST_SERVER}' ({source}) has the name under which Claude gets the host's tools; rename it"
    );
    Fault::new(ErrorCode::BadOptions, message)
}

/// A tool as `tools/list` describes it.
fn definition(tool: &ToolSpec) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        // Claude runs only such tools at the same time.
        "annotations": { "readOnlyHint": true },
        "_meta": { "anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": LONGEST_INLINE_RESULT },
    })
}

fn respond(key: &str, id: &Value, result: Value, effects: &mut Effects) {
    let mut response = json!({ "mcp_response": { "jsonrpc": "2.0", "id": id } });
    response["mcp_response"]["result"] = result;
    reply(key, response, effects);
}

impl Headless {
    pub(super) fn mcp_message(
        &mut self,
        key: &str,
        head: &RequestHead<'_>,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let McpMessage { id, method, params } = serde_json::from_str(head.message.map_or("{}", RawValue::get))?;
        match method {
            "initialize" => respond(key, &id, host_server_info(params.protocol_version), effects),
            "tools/list" => {
                let tools = Vec::from_iter(self.host.tools.iter().map(definition));
                respond(key, &id, json!({ "tools": tools }), effects);
            }
            "tools/call" => {
                let input = params.arguments.map_or_else(|| Ok(json!({})), json::whole)?;
                let tool_use_id = params.meta.tool_use_id;
                let task = tool_use_id.as_ref().and_then(|id| self.subagent_calls.get(id).cloned());
                let request = HostRequest::Tool { name: params.name, input, tool_use_id };
                self.host_tool_calls.insert(key.to_owned(), id);
                effects.observe(Observation::HostCalled(Box::new(HostCall { task, ..HostCall::new(key, request) })));
            }
            "notifications/cancelled" => {
                let is_cancelled = |_: &String, id: &mut Value| *id == params.request_id;
                for (call, id) in self.host_tool_calls.extract_if(is_cancelled) {
                    // The control request that carried the call still waits for its reply.
                    respond(&call, &id, tool_result(ToolOutput::error("The tool was cancelled.")), effects);
                    effects.observe(Observation::HostCallWithdrawn(call));
                }
                respond(key, &json!(0), json!({}), effects);
            }
            // Claude wants a response to a notification too.
            _ if id.is_null() => respond(key, &json!(0), json!({}), effects),
            "ping" => respond(key, &id, json!({}), effects),
            _ => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
                reply(key, json!({ "mcp_response": { "jsonrpc": "2.0", "id": id, "error": error } }), effects);
            }
        }
        Ok(())
    }

    pub(super) fn host_tool_replied(&mut self, key: &str, output: ToolOutput, effects: &mut Effects) {
        if let Some(id) = self.host_tool_calls.remove(key) {
            respond(key, &id, tool_result(output), effects);
        }
    }
}
