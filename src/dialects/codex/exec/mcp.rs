//! MCP servers on the command line of `codex exec`. Other users can read it, so secrets go by files and variables.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::launch::{hide_from_tools, unsupported};
use crate::{
    dialects::{
        Launch, McpTransport,
        codex::{
            launch::config_override,
            mcp::{McpServers, Server},
        },
        mcp,
    },
    messages::{ErrorCode, Fault},
};

pub(super) fn add_servers(launch: &mut Launch, servers: &McpServers, scratch: &Path) -> Result<(), Fault> {
    for (index, server) in servers.0.iter().enumerate() {
        if let Some(what) = what_would_be_exposed(server) {
            let what = format!("{what}, which would be in argv; use Codex's app-server");
            return Err(mcp::unsupported("codex exec", &server.name, &what));
        }
        let table = table(launch, index, server, scratch)?;
        launch.args(config_override(&server.key(), &table));
    }
    Ok(())
}

/// The part that may be a token, and that has no way to Codex but the command line.
fn what_would_be_exposed(server: &Server) -> Option<&'static str> {
    let (McpTransport::Remote { url, .. }, McpTransport::Remote { url: written, .. }) =
        (&server.transport, &server.written)
    else {
        return None;
    };
    let path = url.splitn(4, '/').nth(3).unwrap_or_default();
    if url.contains(['?', '@']) {
        Some("an address with a query or a user")
    } else if !written.trim_end_matches('}').ends_with(path) {
        Some("an address whose path comes from a variable")
    } else {
        server.client_secret().map(|_| "`oauth.client_secret`")
    }
}

fn table(launch: &mut Launch, index: usize, server: &Server, scratch: &Path) -> Result<Value, Fault> {
    let mut table = Value::Object(server.settings.clone());
    match &server.transport {
        McpTransport::Stdio { command, args, env, cwd: _ } => {
            let script = launch.file(scratch, &format!("mcp-{index}.sh"), launcher(command, args, env)?);
            table["command"] = json!("/bin/sh");
            table["args"] = json!([script.to_string_lossy()]);
        }
        McpTransport::Remote { protocol: _, url, headers, headers_helper } => {
            table["url"] = json!(url);
            let mut variables = table["env_http_headers"].as_object().cloned().unwrap_or_default();
            for (position, (header, value)) in headers.iter().enumerate() {
                let variable = format!("TURNWISE_MCP_SECRET_{index}_{position}");
                launch.env.set(&variable, value);
                hide_from_tools(launch, &variable);
                variables.insert(header.clone(), json!(variable));
            }
            table["env_http_headers"] = Value::Object(variables);
            if let Some(helper) = headers_helper {
                let script = launch.file(scratch, &format!("mcp-{index}.sh"), helper.as_str());
                let command = shlex::try_join(["/bin/sh", &script.to_string_lossy()]).map_err(|_| holds_a_nul())?;
                table["http_headers_helper"] = json!(command);
            }
        }
    }
    Ok(table)
}

fn holds_a_nul() -> Fault {
    Fault::new(ErrorCode::BadOptions, "an MCP server holds a NUL")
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
    lines.map(|lines| lines.join("\n")).map_err(|_| holds_a_nul())
}
