//! The flags that `turnwise run` and `turnwise session` share.

mod agents;
mod request;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{
    ArgAction, ValueHint,
    builder::{PossibleValuesParser, TypedValueParser},
};
use strum::VariantNames;
use turnwise::Sandbox;

#[derive(Clone, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    pub agent: AgentFlags,
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub history: HistoryFlags,
    #[command(flatten)]
    pub permissions: PermissionFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub credentials: CredentialFlags,
}

/// An agent, and the interface by which it is driven.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum AgentInterface {
    Claude,
    ClaudeTui,
    Codex,
    CodexExec,
    Opencode,
    Gemini,
    Qwen,
    Copilot,
    Kimi,
    Acp,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentFlags {
    /// The agent to run. `acp` is any program of the Agent Client Protocol, which --bin names
    #[arg(short = 'a', long = "agent", value_name = "AGENT", default_value = "claude")]
    #[arg(action = ArgAction::Set, value_delimiter = ',')]
    pub interfaces: Vec<AgentInterface>,
    /// A model, or a family such as `opus` or `sol`
    #[arg(short, long)]
    pub model: Option<String>,
    /// How hard the model thinks, such as `low` or `high`
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// Work in this directory. Other paths stay relative to the current one
    #[arg(short = 'C', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub cwd: Option<PathBuf>,
    /// The agent's binary, in place of the one on PATH
    #[arg(long, value_name = "PATH", value_hint = ValueHint::ExecutablePath)]
    pub bin: Option<PathBuf>,
    /// The agent's settings, login and history, in place of ~/.claude or ~/.codex
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub config_dir: Option<PathBuf>,
    /// Add an argument to the agent's own command line, unchecked (repeatable)
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub agent_arg: Vec<OsString>,
    /// Run the agent inside this program, such as a sandbox, which must run the words that follow its arguments
    #[arg(long, value_name = "PROGRAM", value_hint = ValueHint::CommandName)]
    pub wrapper: Option<PathBuf>,
    /// Add an argument for that program (repeatable)
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, requires = "wrapper")]
    pub wrapper_arg: Vec<OsString>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// Give `/command` and `@file` in a prompt their meaning
    #[arg(long)]
    pub interpret: bool,
    /// Replace the agent's system prompt
    #[arg(long, value_name = "TEXT")]
    pub system_prompt: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", conflicts_with = "system_prompt")]
    pub system_prompt_file: Option<PathBuf>,
    /// Add to the agent's system prompt
    #[arg(long, value_name = "TEXT")]
    pub append_system_prompt: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", conflicts_with = "append_system_prompt")]
    pub append_system_prompt_file: Option<PathBuf>,
    /// Add MCP servers: JSON, by name, bare or under "mcpServers" (repeatable)
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// Define subagents: JSON, by name, each with a "description" and a "prompt" (repeatable)
    #[arg(long, value_name = "FILE")]
    pub subagents: Vec<PathBuf>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Conversation")]
pub struct HistoryFlags {
    /// Continue this conversation
    #[arg(short, long, value_name = "ID", group = "history")]
    pub resume: Option<String>,
    /// Continue the directory's newest conversation
    #[arg(short = 'c', long = "continue", group = "history")]
    pub resume_latest: bool,
    /// Go on in a copy, and leave the original as it is
    #[arg(long, requires = "history")]
    pub fork: bool,
    /// Choose the id of a new or forked conversation
    #[arg(long, value_name = "ID")]
    pub session_id: Option<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Permissions")]
pub struct PermissionFlags {
    /// Run a tool without asking, such as `Edit` or 'Bash(git log *)' (Claude; repeatable)
    #[arg(long, value_name = "TOOL")]
    pub allow: Vec<String>,
    /// Never run a tool (Claude; repeatable)
    #[arg(long, value_name = "TOOL")]
    pub deny: Vec<String>,
    /// `manual` (the default), `acceptEdits`, `auto`, `dontAsk` or `plan` (Claude), or a mode of an ACP agent's
    #[arg(long, value_name = "MODE")]
    pub permission_mode: Option<String>,
    /// What commands may touch without asking; read-only by default (Codex)
    #[arg(short, long, value_name = "MODE")]
    #[arg(value_parser = PossibleValuesParser::new(Sandbox::VARIANTS).try_map(|mode| mode.parse::<Sandbox>()))]
    pub sandbox: Option<Sandbox>,
    /// Run every tool without asking. The agent can then do whatever you can
    #[arg(long)]
    pub bypass_permissions: bool,
    /// Another directory that the agent may work in (repeatable)
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub add_dir: Vec<PathBuf>,
    /// Run the directory's own settings, hooks and MCP servers
    #[arg(long)]
    pub trust: bool,
    /// Ask nothing: deny whatever needs approval
    #[arg(long)]
    pub no_input: bool,
    /// Ask before every tool call, even a read
    #[arg(long, conflicts_with = "no_input")]
    pub ask_all: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// Stop after this long, not counting waits for you [default: 3600]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Stop after this many model turns
    #[arg(long, value_name = "N")]
    pub max_turns: Option<u32>,
    /// Stop once the agent's own estimate of the cost passes this
    #[arg(long, value_name = "DOLLARS")]
    pub max_budget_usd: Option<f64>,
    /// Leave alive the processes that the agent's commands detached
    #[arg(long)]
    pub keep_orphans: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Ask for the answer as JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// Among the events, also print text and reasoning in pieces
    #[arg(long)]
    pub deltas: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Isolated credentials")]
pub struct CredentialFlags {
    /// Use only the API key in this environment variable, and none of your logins, settings or variables
    #[arg(long, value_name = "NAME", group = "credential")]
    pub api_key_env: Option<OsString>,
    /// The same, with an OAuth token
    #[arg(long, value_name = "NAME", group = "credential")]
    pub oauth_token_env: Option<OsString>,
    /// Keep the isolated agent's history here, so that it can be resumed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, requires = "credential")]
    pub home: Option<PathBuf>,
    /// Let the isolated agent inherit this variable, such as HTTPS_PROXY (repeatable)
    #[arg(long, value_name = "NAME", requires = "credential")]
    pub pass_env: Vec<OsString>,
}

impl CredentialFlags {
    /// Whether the agent's history goes when the session ends.
    pub fn has_temporary_home(&self) -> bool {
        self.home.is_none() && self.variable().is_some()
    }

    /// The name of the variable that holds the credential.
    fn variable(&self) -> Option<&OsString> {
        self.api_key_env.as_ref().or(self.oauth_token_env.as_ref())
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.filter(|limit| !limit.is_zero()).ok_or("expected a number of seconds above 0")
}
