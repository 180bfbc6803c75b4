//! The caller's MCP servers, in Codex's terms.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::{
    dialects::{McpServer, Options, Site},
    env::suggests_secret,
    messages::Fault,
};

/// The servers of one session, by name.
pub(super) struct McpServers(pub(super) BTreeMap<String, McpServer>);

impl McpServers {
    pub(super) fn new(options: &Options, _: &Site<'_>) -> Result<Self, Fault> {
        Ok(Self(options.mcp_servers.clone()))
    }

    /// Adds them to the settings of a thread.
    pub(super) fn add_to(&self, config: &mut Map<String, Value>) {
        for (name, server) in &self.0 {
            let table = match server {
                McpServer::Stdio { command, args, env } => json!({ "command": command, "args": args, "env": env }),
                McpServer::Http { url, headers } => json!({ "url": url, "http_headers": headers }),
            };
            config.insert(format!("mcp_servers.{name}"), table);
        }
    }

    /// The values that may hold a token.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let named = self.0.values().flat_map(|server| match server {
            McpServer::Stdio { env: named, .. } | McpServer::Http { headers: named, .. } => named,
        });
        named.filter(|(name, _)| suggests_secret(name)).map(|(_, value)| value.as_str())
    }
}
