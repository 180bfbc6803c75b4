//! From the command line, and the files that it names, to a driver and a request.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
};
use serde::Deserialize;
use serde_json::Value;
use turnwise::{
    Claude, Codex, Driver, Fault, Image, Isolated, McpServer, Prompt, Subagent, Trust,
    dialects::{History, Options},
    messages::ErrorCode,
};

use super::args::{Agent, AgentArgs, Args, CredentialArgs};
use crate::{
    terminal,
    text::{Problem, Text, TextError},
};

const PIPE_PATIENCE_SECONDS: i64 = 3;
/// Where other tools list their MCP servers.
const FOREIGN_SERVER_LISTS: [(&str, &str); 4] =
    [("servers", "VS Code"), ("mcp", "VS Code or OpenCode"), ("mcp_servers", "Codex"), ("context_servers", "Zed")];

pub fn driver(args: &Args) -> Result<Driver, Fault> {
    let AgentArgs { kind, bin, config_dir, .. } = &args.agent;
    let claude =
        config_dir.iter().fold(bin.as_ref().map_or_else(Claude::on_path_or_vendored, Claude::at), Claude::config_dir);
    let codex =
        config_dir.iter().fold(bin.as_ref().map_or_else(Codex::on_path_or_vendored, Codex::at), Codex::config_dir);
    let driver = match kind {
        Agent::Claude => Driver::new(claude),
        Agent::Codex => Driver::new(codex),
        Agent::CodexExec => Driver::new(codex.exec()),
    }?;
    match isolation(&args.credentials)? {
        Some(isolated) => driver.isolated(isolated),
        None => Ok(driver),
    }
}

fn isolation(args: &CredentialArgs) -> Result<Option<Isolated>, Fault> {
    let mut isolated = match (&args.api_key_env, &args.oauth_token_env) {
        (Some(name), _) => Isolated::api_key(variable("--api-key-env", name)?),
        (_, Some(name)) => Isolated::oauth_token(variable("--oauth-token-env", name)?),
        (None, None) => return Ok(None),
    };
    if let Some(home) = &args.home {
        isolated = isolated.home(home);
    }
    for name in &args.pass_env {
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

pub fn options(args: &Args) -> Result<Options, Fault> {
    let Args { agent, input, history, permissions, limits, output, .. } = args;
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
    options.extra_dirs = permissions.add_dir.clone();
    options.trust = if permissions.trust { Trust::Yes } else { Trust::No };

    options.timeouts.session = limits.timeout;
    options.max_turns = limits.max_turns;
    options.max_budget_usd = limits.max_budget_usd;
    options.keep_orphans = limits.keep_orphans;

    options.schema =
        output.schema.as_deref().map(|path| Text::file(path)?.json::<Value>()).transpose()?.map(Into::into);
    options.deltas = output.deltas;
    Ok(options)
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

pub fn prompt(args: &Args) -> Result<Prompt, Fault> {
    let images = args.input.image.iter().map(|path| image(path)).collect::<Result<Vec<_>, _>>()?;
    let text = match args.prompt.as_deref() {
        None | Some("-") if args.input.no_stdin => String::new(),
        None | Some("-") => {
            if io::stdin().is_terminal() {
                terminal::say("type the prompt, then Ctrl-D on a line of its own");
            }
            Text::stdin()?.content
        }
        Some(text) if args.input.no_stdin => text.to_owned(),
        Some(text) => match piped_text()? {
            Some(piped) => format!("{text}\n{piped}"),
            None => text.to_owned(),
        },
    };
    if text.trim().is_empty() {
        return Err(Fault::new(ErrorCode::BadPrompt, "the prompt is empty; give it as an argument or on stdin"));
    }
    Ok(images.into_iter().fold(text.into(), Prompt::image))
}

fn image(path: &Path) -> Result<Image, Fault> {
    let image = Image::read(path)?;
    if image.is_animated() {
        terminal::say(format_args!("{} is animated, and the model sees only its first frame", path.display()));
    }
    Ok(image)
}

/// The text on a pipe or in a file that stdin is redirected from.
fn piped_text() -> Result<Option<String>, TextError> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(None);
    }
    // A parent can leave a pipe open that it never means to write to.
    let patience = Timespec { tv_sec: PIPE_PATIENCE_SECONDS, tv_nsec: 0 };
    if retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience))) == Ok(0) {
        terminal::say(format_args!(
            "nothing came on stdin in {PIPE_PATIENCE_SECONDS} s, so the run goes on without it; give --no-stdin to \
             skip this wait, or put a slow command's output in a file first"
        ));
        return Ok(None);
    }
    Ok(Some(Text::stdin()?.content).filter(|text| !text.is_empty()))
}
