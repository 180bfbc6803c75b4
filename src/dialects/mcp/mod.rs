//! The MCP servers that a caller adds to a session, in no vendor's spelling.

mod entry;
mod host;
pub(crate) mod variables;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Map;

pub use self::entry::{McpEntry, McpProtocol, McpTransport};
pub(super) use self::host::{HOST_SERVER, host_server_info, tool_result};
use crate::messages::{ErrorCode, Fault};

/// An MCP server. It deserialises from an entry of the usual `mcpServers` object, and keeps every field of it.
///
/// `${NAME}` and `${NAME:-default}` in it stand for the variables of the agent's environment.
///
/// ```
/// use turnwise::McpServer;
///
/// let files = McpServer::stdio("mcp-files", ["--root", "${HOME}"]);
/// let entry = r#"{"type": "sse", "url": "https://mcp.example.com/sse", "disabled_tools": ["delete"]}"#;
/// let tickets: McpServer = serde_json::from_str(entry)?;
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpServer {
    /// A program that speaks MCP on its stdio.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its extra variables.
        env: BTreeMap<String, String>,
    },
    /// A server that speaks streamable HTTP.
    Http {
        /// Its address.
        url: String,
        /// Headers for each request.
        headers: BTreeMap<String, String>,
    },
    /// A server with more to it than those.
    Entry(Box<McpEntry>),
}

impl McpServer {
    /// A program and its arguments.
    pub fn stdio<A: Into<String>>(command: impl Into<String>, args: impl IntoIterator<Item = A>) -> Self {
        Self::Stdio { command: command.into(), args: args.into_iter().map(Into::into).collect(), env: BTreeMap::new() }
    }

    /// An address.
    pub fn http(url: impl Into<String>) -> Self {
        Self::Http { url: url.into(), headers: BTreeMap::new() }
    }

    /// Its whole description, whichever variant it is. A provider honours or refuses each part.
    pub fn entry(&self) -> McpEntry {
        match self.clone() {
            Self::Stdio { command, args, env } => McpTransport::Stdio { command, args, env, cwd: None }.into(),
            Self::Http { url, headers } => {
                McpTransport::Remote { protocol: McpProtocol::Http, url, headers, headers_helper: None }.into()
            }
            Self::Entry(entry) => *entry,
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.entry().is_enabled
    }

    /// Refuses names whose tools could not be told apart.
    pub(crate) fn check_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Fault> {
        let refusal = |message| Err(Fault::new(ErrorCode::BadOptions, message));
        let mut seen = BTreeMap::new();
        for name in names {
            if name.trim().is_empty() || name.contains(char::is_control) {
                return refusal(format!("{name:?} is not a name for an MCP server"));
            }
            if let Some(other) = seen.insert(plain_name(name), name) {
                return refusal(format!(
                    "the MCP servers {other:?} and {name:?} would give their tools the same names"
                ));
            }
        }
        Ok(())
    }
}

/// The name of a server or of its tool, as it stands in the name that the model calls.
pub(crate) fn plain_name(name: &str) -> String {
    // Claude counts in UTF-16, so an emoji becomes two.
    let plain = |c: char| match c.is_ascii_alphanumeric() || c == '-' {
        true => c.to_string(),
        false => "_".repeat(c.len_utf16()),
    };
    name.chars().map(plain).collect()
}

/// Refuses one part of a server's entry.
pub(crate) fn unsupported(agent: &str, server: &str, what: &str) -> Fault {
    Fault::new(ErrorCode::Unsupported, format!("the MCP server {server:?}: {agent} does not support {what}"))
}

impl From<McpEntry> for McpServer {
    /// Gives the simplest variant that holds all of it.
    fn from(entry: McpEntry) -> Self {
        let simplest = match entry.transport.clone() {
            McpTransport::Stdio { command, args, env, .. } => Self::Stdio { command, args, env },
            McpTransport::Remote { url, headers, .. } => Self::Http { url, headers },
        };
        if simplest.entry() == entry { simplest } else { Self::Entry(Box::new(entry)) }
    }
}

impl<'de> Deserialize<'de> for McpServer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        McpEntry::read(Map::deserialize(deserializer)?).map(Self::from).map_err(D::Error::custom)
    }
}

/// Any part of it can hold a token.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("McpServer(..)")
    }
}
