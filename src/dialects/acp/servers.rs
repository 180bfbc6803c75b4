//! The caller's MCP servers, and the one that serves the host's tools, in the protocol's spelling.

use std::collections::BTreeMap;

use super::protocol::{McpServerSpec, NamedValue};
use crate::{
    dialects::{
        McpEntry, McpProtocol, McpTransport, Options, Site,
        mcp::{HOST_SERVER, unsupported, variables},
    },
    messages::{ErrorCode, Fault},
};

/// Refuses the parts of an entry that the protocol cannot carry.
pub(super) fn check(agent: &str, options: &Options) -> Result<(), Fault> {
    if options.mcp_servers.contains_key(HOST_SERVER) && !options.host.tools.is_empty() {
        let message = format!("the MCP server {HOST_SERVER:?} has the name under which {agent} gets the host's tools");
        return Err(Fault::new(ErrorCode::BadOptions, message));
    }
    for (name, server) in &options.mcp_servers {
        if let Some(part) = unsupported_part(server.entry()) {
            return Err(unsupported(agent, name, &part));
        }
    }
    Ok(())
}

fn unsupported_part(entry: McpEntry) -> Option<String> {
    let McpEntry { transport, is_enabled: _, startup_timeout, tool_timeout, enabled_tools, disabled_tools, other } =
        entry;
    let part = match transport {
        McpTransport::Stdio { cwd: Some(_), .. } => "`cwd`",
        McpTransport::Remote { protocol: McpProtocol::Ws, .. } => "WebSocket",
        McpTransport::Remote { headers_helper: Some(_), .. } => "`headersHelper`",
        _ if startup_timeout.or(tool_timeout).is_some() => "a timeout for one server",
        _ if enabled_tools.is_some() || !disabled_tools.is_empty() => "a list of its tools",
        _ => return other.keys().next().map(|field| format!("`{field}`")),
    };
    Some(part.to_owned())
}

pub(super) fn specs(options: &Options, site: &Site<'_>) -> Result<Vec<McpServerSpec>, Fault> {
    let mut specs = Vec::new();
    for (name, server) in &options.mcp_servers {
        let name = name.clone();
        specs.push(match variables::expanded(&name, &server.entry().transport, &site.env)? {
            McpTransport::Stdio { command, args, env, .. } => {
                McpServerSpec::Stdio { name, command, args, env: listed(env) }
            }
            McpTransport::Remote { protocol, url, headers, .. } => {
                McpServerSpec::Remote { protocol: protocol.to_string(), name, url, headers: listed(headers) }
            }
        });
    }
    if !options.host.tools.is_empty() {
        specs.push(McpServerSpec::Stdio {
            name: HOST_SERVER.to_owned(),
            command: "/bin/sh".to_owned(),
            args: vec!["-c".to_owned(), format!("exec {}", site.helpers.relay)],
            env: Vec::new(),
        });
    }
    Ok(specs)
}

fn listed(values: BTreeMap<String, String>) -> Vec<NamedValue> {
    values.into_iter().map(|(name, value)| NamedValue { name, value }).collect()
}
