//! From the flags, and the files that they name, to a driver and its options.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;
use turnwise::{
    Acp, Claude, Codex, Driver, ErrorCode, Fault, Feature, Isolated, McpServer, Subagent, Trust, Wrapper,
    dialects::{History, Options, Provider},
    messages::Handler,
};

use super::{AgentFlags, AgentInterface, CredentialFlags, Flags};
use crate::text::{Problem, Text, TextError};

/// Where other tools list their MCP servers.
const FOREIGN_SERVER_LISTS: [(&str, &str); 4] =
    [("servers", "VS Code"), ("mcp", "VS Code or OpenCode"), ("mcp_servers", "Codex"), ("context_servers", "Zed")];

impl Flags {
    pub fn driver(&self) -> Result<Driver, Fault> {
        let [interface] = self.agent.interfaces[..] else {
            return Err(Fault::new(
                ErrorCode::BadOptions,
                "--agent takes a list only in `turnwise run`; name one agent",
            ));
        };
        let driver = interface.driver(self.agent.bin.as_deref(), self.agent.config_dir.as_deref())?;
        let driver = self.agent.wrapped(driver);
        match isolation(&self.credentials)? {
            Some(isolated) => driver.isolated(isolated),
            None => Ok(driver),
        }
    }

    /// Whether questions and approvals may be put to someone.
    pub fn may_ask(&self, driver: &Driver) -> bool {
        !self.permissions.no_input && driver.provider().features().contains(Feature::InputRequests)
    }

    /// All but `takes_input` and the time limit, which mean one thing for a run and another for a session.
    pub fn options(&self) -> Result<Options, Fault> {
        let Self { agent, input, history, permissions, limits, output, .. } = self;
        let mut options = Options::default();
        options.model = agent.model.clone();
        options.effort = agent.effort.clone();
        options.cwd = agent.cwd.clone();
        options.extra_args = agent.agent_arg.clone();

        options.interpret_prompts = input.interpret;
        options.system_prompt = text_or_file(&input.system_prompt, &input.system_prompt_file)?;
        options.append_system_prompt = text_or_file(&input.append_system_prompt, &input.append_system_prompt_file)?;
        for path in &input.mcp_config {
            options.mcp_servers.extend(mcp_servers(path)?);
        }
        for path in &input.subagents {
            options.subagents.extend(Text::file(path)?.json::<BTreeMap<String, Subagent>>()?);
        }

        options.history = match &history.resume {
            Some(id) => History::Resume(id.clone()),
            None if history.resume_latest => History::Latest,
            None => History::New,
        };
        options.fork = history.fork;
        options.session_id = history.session_id.clone();

        options.allowed_tools = permissions.allow.clone();
        options.denied_tools = permissions.deny.clone();
        options.permission_mode = permissions.permission_mode.clone();
        options.sandbox = permissions.sandbox;
        options.bypass_permissions = permissions.bypass_permissions;
        options.host.policy = permissions.ask_all.then_some(Handler::Client);
        options.extra_dirs = permissions.add_dir.clone();
        options.trust = if permissions.trust { Trust::Yes } else { Trust::No };

        options.max_turns = limits.max_turns;
        options.max_budget_usd = limits.max_budget_usd;
        options.keep_orphans = limits.keep_orphans;

        if let Some(path) = &output.schema {
            options.schema = Some(Text::file(path)?.json::<Value>()?.into());
        }
        options.deltas = output.deltas;
        Ok(options)
    }
}

impl AgentFlags {
    /// The variables tell a script what it cannot know ahead. No path is ever put into its arguments.
    fn wrapped(&self, driver: Driver) -> Driver {
        let Some(program) = &self.wrapper else {
            return driver;
        };
        let wrapper = Wrapper::new(program).args(&self.wrapper_arg);
        driver.launcher(move |agent| {
            Ok(wrapper
                .clone()
                .variable("TURNWISE_AGENT_PROGRAM", agent.program)
                .variable("TURNWISE_PRIVATE_DIR", agent.private_dir)
                .variable("TURNWISE_HELPER_PROGRAM", agent.helper_program))
        })
    }
}

impl AgentInterface {
    pub fn driver(self, bin: Option<&Path>, config_dir: Option<&Path>) -> Result<Driver, Fault> {
        match self {
            Self::Claude => Driver::new(claude(bin, config_dir)),
            Self::ClaudeTui => Driver::new(claude(bin, config_dir).tui()),
            Self::Codex => Driver::new(codex(bin, config_dir)),
            Self::CodexExec => Driver::new(codex(bin, config_dir).exec()),
            Self::Opencode => acp(Acp::opencode(), bin, config_dir),
            Self::Gemini => acp(Acp::gemini(), bin, config_dir),
            Self::Qwen => acp(Acp::qwen(), bin, config_dir),
            Self::Copilot => acp(Acp::copilot(), bin, config_dir),
            Self::Kimi => acp(Acp::kimi(), bin, config_dir),
            Self::Acp => {
                let no_program = || Fault::new(ErrorCode::BadOptions, "--agent acp needs --bin, the program to run");
                acp(Acp::program(bin.ok_or_else(no_program)?), None, config_dir)
            }
        }
    }
}

fn acp(agent: Acp, bin: Option<&Path>, config_dir: Option<&Path>) -> Result<Driver, Fault> {
    if config_dir.is_some() {
        return Err(Fault::unsupported(agent.name(), "--config-dir; set the agent's own variable for that"));
    }
    Driver::new(match bin {
        Some(program) => agent.at(program),
        None => agent,
    })
}

fn claude(bin: Option<&Path>, config_dir: Option<&Path>) -> Claude {
    let claude = bin.map_or_else(Claude::on_path_or_vendored, Claude::at);
    match config_dir {
        Some(directory) => claude.config_dir(directory),
        None => claude,
    }
}

fn codex(bin: Option<&Path>, config_dir: Option<&Path>) -> Codex {
    let codex = bin.map_or_else(Codex::on_path_or_vendored, Codex::at);
    match config_dir {
        Some(directory) => codex.config_dir(directory),
        None => codex,
    }
}

fn isolation(flags: &CredentialFlags) -> Result<Option<Isolated>, Fault> {
    let mut isolated = match (&flags.api_key_env, &flags.oauth_token_env) {
        (Some(name), _) => Isolated::api_key(variable("--api-key-env", name)?),
        (_, Some(name)) => Isolated::oauth_token(variable("--oauth-token-env", name)?),
        (None, None) => return Ok(None),
    };
    if let Some(home) = &flags.home {
        isolated = isolated.home(home);
    }
    for name in &flags.pass_env {
        isolated = isolated.variable(name, variable("--pass-env", name)?);
    }
    Ok(Some(isolated))
}

/// The error leaves the name out, since the likely mistake is to give the secret itself.
fn variable(flag: &str, name: &OsStr) -> Result<String, Fault> {
    std::env::var(name).map_err(|_| {
        let message = format!("{flag} takes the name of an exported variable that holds text, and got something else");
        Fault::new(ErrorCode::BadOptions, message)
    })
}

fn text_or_file(text: &Option<String>, file: &Option<PathBuf>) -> Result<Option<String>, TextError> {
    file.as_deref().map_or_else(|| Ok(text.clone()), |path| Ok(Some(Text::file(path)?.content)))
}

fn mcp_servers(path: &Path) -> Result<BTreeMap<String, McpServer>, TextError> {
    #[derive(Deserialize)]
    struct Wrapped {
        #[serde(rename = "mcpServers")]
        servers: BTreeMap<String, McpServer>,
    }
    // The text is parsed a second time because an error in a `Value` has no line.
    let text = Text::file(path)?;
    let file = text.json::<Value>()?;
    let is_server = |entry: &Value| entry["command"].is_string() || entry["url"].is_string();
    for (key, whose) in FOREIGN_SERVER_LISTS {
        if file.get(key).is_some_and(|list| !is_server(list)) {
            return Err(text.error(Problem::ForeignForm { key, whose }));
        }
    }
    match file.get("mcpServers") {
        Some(_) => text.json().map(|Wrapped { servers }| servers),
        None => text.json(),
    }
}
