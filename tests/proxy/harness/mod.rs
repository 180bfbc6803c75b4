//! Runs the proxy in a testbed and reads what it says.

mod mcp;
mod os;
mod proxy;
mod stream;

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use turnwise::testkit::{Act, Cli, FakeAgent, Request, Step, Testbed, Tui};

pub use mcp::{mcp_config, mcp_server};
pub use os::{Fifo, Process};
pub use proxy::{Ended, Proxy};
pub use stream::{Stream, assert_has, text};

pub const INSTANT: Duration = Duration::ZERO;
pub const SLOW: Duration = Duration::from_millis(250);
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A gate of the model that no test releases.
pub const FOREVER: &str = "forever";
/// The proxy's names for Claude's two interfaces.
pub const CLAUDES: [&str; 2] = ["claude", "claude-headless"];

/// A testbed with the real CLI, and a model that takes `delay` over each reply.
pub fn testbed(cli: Cli, delay: Duration) -> Testbed {
    let bed = Testbed::new().unwrap().with_cli(cli).unwrap();
    bed.model().set_delay(delay);
    bed
}

pub fn claude_bed(delay: Duration) -> Testbed {
    testbed(Cli::Claude, delay)
}

pub fn agent_proxy(bed: &Testbed) -> Command {
    bed.command(env!("CARGO_BIN_EXE_agent-proxy"))
}

/// Claude's arguments for a hook of the user's.
pub fn user_hook(event: &str, command: &str) -> [String; 2] {
    let settings = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}});
    ["--settings".into(), settings.to_string()]
}

/// JSON that `serde_json` will not parse.
pub fn too_deep() -> String {
    "[".repeat(200) + &"]".repeat(200)
}

/// A testbed in which a fake agent stands in for Claude.
pub struct Faked {
    pub bed: Testbed,
    pub agent: FakeAgent,
}

impl Faked {
    pub fn new(script: impl IntoIterator<Item = Act>) -> Self {
        Self { bed: Testbed::new().unwrap(), agent: FakeAgent::new(script).unwrap() }
    }

    /// One that becomes ready and does nothing more.
    pub fn idle() -> Self {
        Self::new([Tui::Start.into(), Act::AwaitEof])
    }

    pub fn proxy(&self) -> Command {
        let mut command = agent_proxy(&self.bed);
        command.env("AGENTPROXY_CLAUDE_BIN", self.agent.program());
        command
    }
}

pub fn echo(answer: &str) -> String {
    format!("Reply with exactly: {answer}")
}

pub fn bash(command: &str) -> Step {
    Step::tool("Bash", json!({"command": command}))
}

/// Codex's shell tool.
pub fn exec_command(command: &str) -> Step {
    Step::tool("exec_command", json!({"cmd": command}))
}

/// A command of Codex's that asks to leave the sandbox.
pub fn escalated(command: &str) -> Step {
    Step::tool(
        "exec_command",
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "why"}),
    )
}

pub fn background_bash(command: &str) -> Step {
    Step::tool("Bash", json!({"command": command, "description": "in the background", "run_in_background": true}))
}

/// Waits for the request in which the conversation, not a side request, brings exactly this prompt to the model.
#[track_caller]
pub fn request_for(bed: &Testbed, prompt: &str) -> Arc<Request> {
    let carries_it = |request: &Request| !request.tools().is_empty() && request.last_user_texts().contains(&prompt);
    bed.model().wait_for_request(PATIENCE, carries_it).unwrap_or_else(|error| {
        let requests = bed.model().requests();
        let last_texts = requests.iter().filter_map(|request| request.last_user_texts().pop());
        panic!("{error}: wanted {prompt:.200?}, got {:#.200?}", Vec::from_iter(last_texts));
    })
}

/// Whether any request has held this text, anywhere.
pub fn model_saw(bed: &Testbed, needle: &str) -> bool {
    bed.model().requests().iter().any(|request| request.body.to_string().contains(needle))
}
