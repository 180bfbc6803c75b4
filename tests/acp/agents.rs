//! The behaviour suite on the four agents that plain `cargo test` does not run.

use serde_json::json;
use turnwise::{
    Acp,
    testkit::{Cli, Step},
};

use crate::acp_behaviour::{agent::Agent, suite};

suite!(gemini, super::GEMINI);
suite!(qwen, super::QWEN);
suite!(copilot, super::COPILOT);
suite!(kimi, super::KIMI);

const GEMINI: Agent = Agent {
    cli: Cli::Gemini,
    provider: Acp::gemini,
    run: |command| Step::tool("run_shell_command", json!({"command": command})),
    write: |path, content| Step::tool("write_file", json!({"file_path": path, "content": content})),
    read: |path| Step::tool("read_file", json!({"file_path": path})),
    call_mcp: |server, tool| Step::tool(format!("mcp_{server}_{tool}"), json!({})),
    other_model: "two",
    forks: false,
    tells_usage: true,
    tells_every_exit: false,
};

const QWEN: Agent = Agent {
    cli: Cli::Qwen,
    provider: Acp::qwen,
    call_mcp: |server, tool| {
        Step::tool("tool_call", json!({"name": format!("mcp__{server}__{tool}"), "arguments": {}}))
    },
    tells_every_exit: true,
    ..GEMINI
};

const COPILOT: Agent = Agent {
    cli: Cli::Copilot,
    provider: Acp::copilot,
    run: |command| Step::tool("bash", json!({"command": command, "description": "Something harmless"})),
    write: |path, content| Step::tool("create", json!({"path": path, "file_text": content})),
    read: |path| Step::tool("view", json!({"path": path})),
    call_mcp: |server, tool| Step::tool(format!("{server}-{tool}"), json!({})),
    other_model: "two",
    forks: false,
    tells_usage: true,
    tells_every_exit: true,
};

const KIMI: Agent = Agent {
    cli: Cli::Kimi,
    provider: Acp::kimi,
    run: |command| Step::tool("Bash", json!({"command": command})),
    write: |path, content| Step::tool("Write", json!({"path": path, "content": content})),
    read: |path| Step::tool("Read", json!({"path": path})),
    call_mcp: |server, tool| Step::tool(format!("mcp__{server}__{tool}"), json!({})),
    other_model: "two",
    forks: true,
    tells_usage: false,
    tells_every_exit: true,
};
