//! MCP servers on the command line of `codex exec`. Other users can read it, so secrets go by files and variables.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::launch::{hide_from_tools, unsupported};
use crate::{
    dialects::{
        Launch, McpServer,
        codex::{launch::config_override, mcp::McpServers},
    },
    messages::{ErrorCode, Fault},
};

pub(super) fn add_servers(launch: &mut Launch, servers: &McpServers, scratch: &Path) -> Result<(), Fault> {
    for (index, (name, server)) in servers.0.iter().enumerate() {
        let table = mcp_table(launch, index, server, scratch)?;
        launch.args(config_override(&format!("mcp_servers.{name}"), &table));
    }
    Ok(())
}

fn mcp_table(launch: &mut Launch, index: usize, server: &McpServer, scratch: &Path) -> Result<Value, Fault> {
    match server {
        McpServer::Stdio { command, args, env } => {
            let script = launch.file(scratch, &format!("mcp-{index}.sh"), launcher(command, args, env)?);
            Ok(json!({ "command": "/bin/sh", "args": [script.to_string_lossy()] }))
        }
        McpServer::Http { url, .. } if url.contains(['?', '@']) => {
            Err(unsupported("an MCP address with a query or a user, which would be in argv"))
        }
        McpServer::Http { url, headers } => {
            let variables = headers.iter().enumerate().map(|(position, (header, value))| {
                let variable = format!("TURNWISE_MCP_SECRET_{index}_{position}");
                launch.env.set(&variable, value);
                hide_from_tools(launch, &variable);
                (header, variable)
            });
            Ok(json!({ "url": url, "env_http_headers": Value::from_iter(variables) }))
        }
    }
}

/// A script that becomes the server.
fn launcher(command: &str, args: &[String], env: &BTreeMap<String, String>) -> Result<String, Fault> {
    let is_identifier = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some(name) = env.keys().find(|name| !is_identifier(name)) {
        return Err(unsupported(&format!("an MCP server's variable named {name:?}")));
    }
    let exports = env.iter().map(|(name, value)| shlex::try_join(["export", &format!("{name}={value}")]));
    let exec = shlex::try_join(["exec", command].into_iter().chain(args.iter().map(String::as_str)));
    let lines: Result<Vec<_>, _> = exports.chain([exec]).collect();
    lines.map(|lines| lines.join("\n")).map_err(|_| Fault::new(ErrorCode::BadOptions, "an MCP server holds a NUL"))
}
