//! The host's tools, as an MCP server. The agent runs the relay helper, which brings each message here.

use serde_json::{Value, json};

use super::Client;
use crate::{
    dialects::{
        Call, CallId, Effect, Effects,
        acp::protocol::{RpcError, error_line, result_line},
        mcp::{host_server_info, tool_result},
    },
    messages::{HostCall, HostReply, HostRequest, Observation, json},
};

fn reply(call: CallId, line: Vec<u8>, effects: &mut Effects) {
    effects.request(Effect::Reply(call, String::from_utf8(line).ok()));
}

impl Client {
    pub(super) fn relayed(&mut self, call: CallId, relayed: &Call, effects: &mut Effects) {
        let Call::Hook { payload } = relayed else {
            return effects.request(Effect::Reply(call, None));
        };
        let mut message = json::parse::<serde_json::Map<_, _>>(payload.as_bytes()).unwrap_or_default();
        let id = message.remove("id").unwrap_or_default();
        let mut params = message.remove("params").unwrap_or_default();
        let result = match message.get("method").and_then(Value::as_str).unwrap_or_default() {
            "notifications/cancelled" => {
                let cancelled = self.host_calls.iter().find(|(_, id)| **id == params["requestId"]).map(|(it, _)| *it);
                if let Some(cancelled) = cancelled {
                    reply(cancelled, Vec::new(), effects);
                    self.relay_ended(cancelled, effects);
                }
                return reply(call, Vec::new(), effects);
            }
            _ if id.is_null() => return reply(call, Vec::new(), effects),
            "initialize" => host_server_info(params["protocolVersion"].as_str().unwrap_or_default()),
            "ping" => json!({}),
            "tools/list" => {
                let tools = self.setup.host_tools.iter().map(|tool| {
                    json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.input_schema })
                });
                json!({ "tools": Vec::from_iter(tools) })
            }
            "tools/call" => {
                let name = params["name"].as_str().unwrap_or_default().to_owned();
                let input = params.get_mut("arguments").map_or_else(|| json!({}), Value::take);
                let request = HostRequest::Tool { name, input, tool_use_id: None };
                self.host_calls.insert(call, id);
                return effects.observe(Observation::HostCalled(Box::new(HostCall::new(call.0.to_string(), request))));
            }
            _ => {
                let error = RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found");
                return reply(call, error_line(&id, &error), effects);
            }
        };
        reply(call, result_line(&id, &result), effects);
    }

    pub(super) fn relay_ended(&mut self, call: CallId, effects: &mut Effects) {
        if self.host_calls.remove(&call).is_some() {
            effects.observe(Observation::HostCallWithdrawn(call.0.to_string()));
        }
    }

    pub(super) fn host_replied(&mut self, key: &str, answer: HostReply, effects: &mut Effects) {
        if let HostReply::Tool(output) = answer
            && let Ok(call) = key.parse().map(CallId)
            && let Some(id) = self.host_calls.remove(&call)
        {
            reply(call, result_line(&id, &tool_result(output)), effects);
        }
    }
}
