//! The caller's MCP servers, in Claude's terms.
//!
//! Claude ignores a field that it does not know, and skips an entry that has a value of the wrong type. So each is
//! checked here.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::profile::Profile;
use crate::{
    dialects::{
        Launch, McpEntry, McpProtocol, McpTransport, Options, Site, Trust,
        mcp::{self, plain_name, variables},
    },
    env::Environment,
    messages::{Fault, json},
    sys::fence,
};

/// Claude ignores a shorter one.
const SHORTEST_TOOL_TIMEOUT: Duration = Duration::from_secs(1);

/// Adds the servers to a launch. They go in a private file, since they can hold tokens.
pub(super) fn add_servers(launch: &mut Launch, options: &Options, site: &Site<'_>) -> Result<(), Fault> {
    if options.mcp_servers.is_empty() {
        return Ok(());
    }
    let mut servers = Map::new();
    for (name, server) in &options.mcp_servers {
        let entry = server.entry();
        // Claude expands the variables itself, so this only finds what it would leave unexpanded.
        let expanded = variables::expanded(name, &entry.transport, &launch.env)
            .or_else(|_| variables::expanded(name, &entry.transport, &with_settings(&launch.env, options, site)))?;
        let refusal = |what: String| mcp::unsupported("Claude", name, &what);
        check_directory(&expanded, site).map_err(refusal)?;
        servers.insert(name.clone(), claude_entry(&entry).map_err(refusal)?);
        for tool in &entry.disabled_tools {
            launch.args([format!("--disallowedTools=mcp__{}__{}", plain_name(name), plain_name(tool))]);
        }
    }
    launch.file_option("--mcp-config", site.scratch, json!({ "mcpServers": servers }).to_string());
    Ok(())
}

/// The environment with the variables that Claude's settings add to it.
fn with_settings(env: &Environment, options: &Options, site: &Site<'_>) -> Environment {
    let mut files = vec![Profile::locate(env, site.cwd).user_settings()];
    if options.trust != Trust::No {
        files.extend(["settings.json", "settings.local.json"].map(|name| site.cwd.join(".claude").join(name)));
    }
    let saved = files.iter().filter_map(|file| json::parse::<Value>(&fence::read(file).ok()?).ok());
    let mut env = env.clone();
    for settings in saved.chain([json!(options.settings)]) {
        for (name, value) in settings["env"].as_object().into_iter().flatten() {
            env.set(name, value.as_str().unwrap_or_default());
        }
    }
    env
}

/// A wrapper could change the directory, but it would hide the command from a policy's list of denied servers.
fn check_directory(transport: &McpTransport, site: &Site<'_>) -> Result<(), String> {
    match transport {
        McpTransport::Stdio { cwd: Some(cwd), .. }
            if site.cwd.join(cwd).canonicalize().ok().as_deref() != Some(site.cwd) =>
        {
            Err("`cwd`; it starts every server in the session's own directory".to_owned())
        }
        _ => Ok(()),
    }
}

/// The entry as Claude takes it, or the part that it would not honour.
fn claude_entry(entry: &McpEntry) -> Result<Value, String> {
    let McpEntry { transport, is_enabled: _, startup_timeout, tool_timeout, enabled_tools, disabled_tools: _, other } =
        entry;
    if startup_timeout.is_some() {
        return Err("`startup_timeout_sec` or `startup_timeout_ms`; its variable MCP_TIMEOUT limits all servers".into());
    }
    if enabled_tools.is_some() {
        return Err("`enabled_tools` or `includeTools`; list the other tools in `disabled_tools`".into());
    }
    let mut written = match transport {
        McpTransport::Stdio { command, args, env, cwd: _ } => {
            json!({ "type": "stdio", "command": command, "args": args, "env": env })
        }
        McpTransport::Remote { protocol, url, headers, headers_helper } => {
            let mut written = json!({ "type": protocol.to_string(), "url": url, "headers": headers });
            if let Some(helper) = headers_helper {
                written["headersHelper"] = json!(helper);
            }
            written
        }
    };
    if let Some(timeout) = tool_timeout {
        if *timeout < SHORTEST_TOOL_TIMEOUT {
            return Err("a `tool_timeout_sec` below 1".into());
        }
        written["timeout"] = json!(u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX));
    }
    for (field, value) in other {
        check_own_field(field, value, transport)?;
        written[field] = value.clone();
    }
    Ok(written)
}

fn check_own_field(field: &str, value: &Value, transport: &McpTransport) -> Result<(), String> {
    let is_http = matches!(transport, McpTransport::Remote { protocol: McpProtocol::Http | McpProtocol::Sse, .. });
    let is_valid = match (field, value) {
        ("alwaysLoad", _) => value.is_boolean(),
        ("discoveryCache" | "bareElicitationCapability", _) if is_http => value.is_boolean(),
        ("oauth", Value::Object(fields)) if is_http => {
            return fields.iter().try_for_each(|(field, value)| check_oauth_field(field, value));
        }
        ("tools", Value::Array(policies)) if is_http => policies.iter().all(is_tool_policy),
        _ => return Err(format!("`{field}` on a server of this type")),
    };
    if is_valid { Ok(()) } else { Err(format!("this value of `{field}`")) }
}

fn check_oauth_field(field: &str, value: &Value) -> Result<(), String> {
    let is_valid = match field {
        "clientId" | "scopes" => value.as_str().is_some_and(|text| !text.is_empty()),
        "callbackPort" => value.as_u64().is_some_and(|port| port > 0),
        "authServerMetadataUrl" => value.as_str().is_some_and(|url| url.starts_with("https://")),
        _ => return Err(format!("`oauth.{field}`")),
    };
    if is_valid { Ok(()) } else { Err(format!("this value of `oauth.{field}`")) }
}

fn is_tool_policy(policy: &Value) -> bool {
    let is_known = |(field, value): (&String, &Value)| match field.as_str() {
        "name" => true,
        "permission_policy" => ["always_allow", "always_ask", "always_deny"].iter().any(|known| value == known),
        "org_max_permission" => ["allow", "ask", "blocked"].iter().any(|known| value == known),
        _ => false,
    };
    policy["name"].is_string() && policy.as_object().is_some_and(|fields| fields.iter().all(is_known))
}
