//! What differs from one agent to the next.

use std::path::Path;

use serde_json::json;
use turnwise::{
    Acp,
    testkit::{Cli, Step},
};

pub struct Agent {
    pub cli: Cli,
    pub provider: fn() -> Acp,
    /// Calls the shell tool with a command.
    pub run: fn(&str) -> Step,
    /// Calls the tool that makes a file with a content.
    pub write: fn(&Path, &str) -> Step,
    /// Calls the tool that reads a file.
    pub read: fn(&Path) -> Step,
    /// Calls an MCP server's tool, with no arguments.
    pub call_mcp: fn(server: &str, tool: &str) -> Step,
    /// A model that is not the default. The model's API knows it by the part after any slash.
    pub other_model: &'static str,
    /// Whether it forks a conversation. If not, a fork must be refused.
    pub forks: bool,
    /// Whether it tells enough for a turn's own usage, when the turn has several requests.
    pub tells_usage: bool,
    /// Whether it tells that a command failed when the command has printed something too.
    pub tells_every_exit: bool,
}

pub const OPENCODE: Agent = Agent {
    cli: Cli::OpenCode,
    provider: Acp::opencode,
    run: |command| Step::tool("bash", json!({"command": command})),
    write: |path, content| Step::tool("write", json!({"filePath": path, "content": content})),
    read: |path| Step::tool("read", json!({"filePath": path})),
    call_mcp: |server, tool| Step::tool(format!("{server}_{tool}"), json!({})),
    other_model: "scripted/two",
    forks: true,
    tells_usage: false,
    tells_every_exit: true,
};
