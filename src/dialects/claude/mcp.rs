//! The caller's MCP servers, in Claude's terms.

use serde_json::{Map, Value, json};

use crate::{
    dialects::{Launch, McpServer, Options, Site},
    messages::Fault,
};

/// Adds the servers to a launch. They go in a private file, since they can hold tokens.
pub(super) fn add_servers(launch: &mut Launch, options: &Options, site: &Site<'_>) -> Result<(), Fault> {
    if !options.mcp_servers.is_empty() {
        let servers =
            Map::from_iter(options.mcp_servers.iter().map(|(name, server)| (name.clone(), mcp_entry(server))));
        launch.file_option("--mcp-config", site.scratch, json!({ "mcpServers": servers }).to_string());
    }
    Ok(())
}

fn mcp_entry(server: &McpServer) -> Value {
    match server {
        McpServer::Stdio { command, args, env } => {
            json!({ "type": "stdio", "command": command, "args": args, "env": env })
        }
        McpServer::Http { url, headers } => json!({ "type": "http", "url": url, "headers": headers }),
    }
}
