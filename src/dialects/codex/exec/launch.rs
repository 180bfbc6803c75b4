//! The command line of `codex exec`. Other users can read it, so text and secrets go by files and variables.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use crate::{
    dialects::{
        History, Launch, McpServer, Options, Site,
        codex::{
            Codex,
            launch::{self, config_override},
            profile::API_KEY,
        },
    },
    env::Credential,
    messages::{ErrorCode, Fault, Prompt},
};

fn unsupported(what: &str) -> Fault {
    Fault::unsupported("codex exec", &format!("{what}; use Codex's app-server"))
}

/// Refuses what only the app-server can honour. Gives the run's prompt.
pub(super) fn check<'a>(codex: &Codex, options: &'a Options, site: &Site<'_>) -> Result<&'a Prompt, Fault> {
    let wishes = [
        (options.takes_input, "questions and approvals"),
        (options.deltas, "deltas"),
        (options.history == History::Latest, "resuming without an id"),
        // It would be in argv, replace the user's own instructions, and be ignored on a resume.
        (options.append_system_prompt.is_some(), "adding to the system prompt"),
        (!options.settings.is_empty(), "settings that stay out of argv"),
        (codex.chatgpt_login_only, "`chatgpt_login_only`"),
        (matches!(site.credential, Some(Credential::OAuthToken(_))), "an OAuth token"),
    ];
    match wishes.iter().find(|(is_wished, _)| *is_wished) {
        Some((_, what)) => Err(unsupported(what)),
        None => options.single_prompt.as_ref().ok_or_else(|| unsupported("sessions, only runs")),
    }
}

/// Adds the options to a launch that has its common part.
pub(super) fn add_options(
    launch: &mut Launch,
    options: &Options,
    prompt: &Prompt,
    site: &Site<'_>,
) -> Result<(), Fault> {
    launch.args(["--json", "--skip-git-repo-check", "--sandbox", launch::sandbox(options).into()]);
    launch.args(config_override("approval_policy", &json!(launch::approval_policy(options))));
    launch.args(config_override("approvals_reviewer", &json!("user")));
    if let Some(model) = &options.model {
        launch.args(["--model", model]);
    }
    if let Some(effort) = &options.effort {
        launch.args(config_override(launch::EFFORT, &json!(effort)));
    }
    for directory in &options.extra_dirs {
        launch.args(["--add-dir"]).args([directory]);
    }
    if let Some(text) = &options.system_prompt {
        let file = launch.file(site.scratch, "instructions.md", text.as_str());
        launch.args(config_override("model_instructions_file", &json!(file.to_string_lossy())));
    }
    if let Some(schema) = &options.schema {
        let file = launch.file(site.scratch, "schema.json", schema.to_string());
        launch.args(["--output-schema"]).args([file]);
    }
    for (index, (name, server)) in options.mcp_servers.iter().enumerate() {
        let table = mcp_table(launch, index, server, site.scratch)?;
        launch.args(config_override(&format!("mcp_servers.{name}"), &table));
    }
    if let Some(credential) = site.credential {
        launch.env.set(API_KEY, credential.expose());
    }
    if launch.env.get(API_KEY).is_some() {
        hide_from_tools(launch, API_KEY);
    }
    launch.args(&options.extra_args);
    if let History::Resume(id) = &options.history {
        launch.args([if options.fork { "fork" } else { "resume" }, id]);
    }
    for (index, image) in prompt.images.iter().enumerate() {
        let name = format!("{index}.{}", image.media_type().trim_start_matches("image/"));
        let file = launch.file(site.scratch, &name, image.bytes());
        launch.args(["--image"]).args([file]);
    }
    launch.args(["--", "-"]);
    Ok(())
}

/// Blanks it, since a list of exclusions would replace the user's own. A snapshot would put it on disk.
fn hide_from_tools(launch: &mut Launch, variable: &str) {
    launch.args(config_override(&format!("shell_environment_policy.set.{variable}"), &json!("")));
    launch.args(config_override("features.shell_snapshot", &json!(false)));
}

fn mcp_table(launch: &mut Launch, index: usize, server: &McpServer, scratch: &Path) -> Result<Value, Fault> {
    match server {
        McpServer::Stdio { command, args, env } => {
            let script = launch.file(scratch, &format!("mcp-{index}.sh"), launcher(command, args, env)?);
            Ok(json!({ "command": "/bin/sh", "args": [script.to_string_lossy()] }))
        }
        McpServer::Http { url, .. } if url.contains(['?', '@']) => {
            Err(unsupported("an MCP address with a query or a user, which would be in argv"))
        }
        McpServer::Http { url, headers } => {
            let variables = headers.iter().enumerate().map(|(position, (header, value))| {
                let variable = format!("TURNWISE_MCP_SECRET_{index}_{position}");
                launch.env.set(&variable, value);
                hide_from_tools(launch, &variable);
                (header, variable)
            });
            Ok(json!({ "url": url, "env_http_headers": Value::from_iter(variables) }))
        }
    }
}

/// A script that becomes the server.
fn launcher(command: &str, args: &[String], env: &BTreeMap<String, String>) -> Result<String, Fault> {
    let is_identifier = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some(name) = env.keys().find(|name| !is_identifier(name)) {
        return Err(unsupported(&format!("an MCP server's variable named {name:?}")));
    }
    let exports = env.iter().map(|(name, value)| shlex::try_join(["export", &format!("{name}={value}")]));
    let exec = shlex::try_join(["exec", command].into_iter().chain(args.iter().map(String::as_str)));
    let lines: Result<Vec<_>, _> = exports.chain([exec]).collect();
    lines.map(|lines| lines.join("\n")).map_err(|_| Fault::new(ErrorCode::BadOptions, "an MCP server holds a NUL"))
}
