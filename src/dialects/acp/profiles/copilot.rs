//! GitHub Copilot CLI. It sends an error of the model's API as the model's text, and then ends the turn as usual.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::{
    dialects::{
        ConversationFiles,
        acp::{
            profile::{Log, LogEntry, Preparation, Profile, ToolNames, UsageReport, home_folder},
            protocol::{McpServerSpec, NamedValue},
            task_list::TaskSource,
        },
        mcp::HOST_SERVER,
    },
    messages::{Fault, Feature},
};

const LOG: &str = "events.jsonl";

pub(in crate::dialects::acp) const COPILOT: Profile = Profile {
    name: "copilot",
    args: &["--acp"],
    install_hint: "install it with `npm install -g @github/copilot`, or give the path of its binary",
    login_hint: "run `copilot login`",
    features: &[Feature::Store],
    asking_modes: &["agent", "plan"],
    bypass_modes: &["autopilot"],
    always_loads: &[
        ".github/hooks",
        ".github/copilot/settings.json",
        ".github/copilot/settings.local.json",
        ".github/agents",
        ".claude/agents",
        ".github/extensions",
        ".github/mcp.json",
        ".github/lsp.json",
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".mcp.json",
    ],
    instruction_files: &["AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md"],
    tool_names: ToolNames::PlainTitle,
    host_tool_prefix: "host-",
    usage: UsageReport::RunningTotal,
    // A prompt's reply waits for any other command in the background, but not for a detached one.
    tasks: TaskSource::Processes { mark: "__copilot_pid_path=" },
    remark_prefixes: &["Error: ", "Warning: ", "Info: "],
    log: Some(Log { file: LOG, read_line }),
    home: |env| home_folder(env, "COPILOT_HOME", ".copilot"),
    conversation_files,
    prepare,
    ..Profile::GENERIC
};

fn prepare(plan: &mut Preparation<'_>) -> Result<(), Fault> {
    plan.pass_model_as_argument();
    // This variable would allow every tool and trust the folder.
    plan.launch.env.remove("COPILOT_ALLOW_ALL");
    // Copilot drops a program that the protocol names as a server, but takes one from a file.
    let servers = Map::from_iter(plan.setup.servers.drain(..).map(entry));
    if !servers.is_empty() {
        let file = plan.launch.file(plan.site.scratch, "mcp.json", json!({ "mcpServers": servers }).to_string());
        plan.launch.args(["--additional-mcp-config", &format!("@{}", file.display())]);
    }
    if !plan.options.host.tools.is_empty() {
        plan.launch.args([format!("--allow-tool={HOST_SERVER}")]);
    }
    Ok(())
}

fn entry(server: McpServerSpec) -> (String, Value) {
    let object = |values: Vec<NamedValue>| Map::from_iter(values.into_iter().map(|it| (it.name, it.value.into())));
    match server {
        McpServerSpec::Stdio { name, command, args, env } => {
            (name, json!({ "type": "stdio", "command": command, "args": args, "env": object(env), "tools": ["*"] }))
        }
        McpServerSpec::Remote { protocol, name, url, headers } => {
            (name, json!({ "type": protocol, "url": url, "headers": object(headers), "tools": ["*"] }))
        }
    }
}

fn read_line(line: &Value) -> Option<LogEntry> {
    let text = |field: &str| line["data"][field].as_str().unwrap_or_default().to_owned();
    match line["type"].as_str()? {
        "user.message" => Some(LogEntry::Began),
        "assistant.message" => Some(LogEntry::Said(text("content"))),
        "session.error" => Some(LogEntry::Failed(text("message"))),
        _ => None,
    }
}

/// The folder also holds locks, which must stay behind.
fn conversation_files(home: &Path, _cwd: &Path, id: &str) -> ConversationFiles {
    let entries = [LOG, "workspace.yaml", "plan.md", "checkpoints", "files"];
    ConversationFiles::new(home.join("session-state").join(id), entries.map(PathBuf::from).into())
}
