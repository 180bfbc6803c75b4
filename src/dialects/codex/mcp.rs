//! The caller's MCP servers, in Codex's terms.

use serde_json::{Map, Value, json};

use crate::{
    dialects::{
        McpEntry, McpProtocol, McpTransport, Options, Site,
        mcp::{self, plain_name, variables},
    },
    env::suggests_secret,
    messages::Fault,
};

/// Codex's own fields, which go to it as they are. It refuses a wrong value itself, but only warns of a wrong name.
const OWN_FIELDS: [&str; 16] = [
    "auth",
    "bearer_token_env_var",
    "default_tools_approval_mode",
    "env_http_headers",
    "env_vars",
    "environment_id",
    "http_headers_helper_env_vars",
    "name",
    "oauth_resource",
    "omit_tools_from",
    "required",
    "scopes",
    "startup_readiness",
    "supports_parallel_tool_calls",
    "tool_input_schema_max_bytes",
    "tools",
];
const OWN_OAUTH_FIELDS: [&str; 6] = [
    "authorization_server_issuer",
    "callback_port",
    "callback_url",
    "client_id",
    "client_secret",
    "token_endpoint_auth_method",
];

/// The servers of one session.
pub(super) struct McpServers(pub(super) Vec<Server>);

pub(super) struct Server {
    /// The name that the caller gave it.
    pub(super) name: String,
    /// The transport as the caller wrote it.
    pub(super) written: McpTransport,
    /// The transport with its variables expanded, which Codex does not do.
    pub(super) transport: McpTransport,
    /// The rest of its table in Codex's settings.
    pub(super) settings: Map<String, Value>,
}

impl McpServers {
    pub(super) fn new(options: &Options, site: &Site<'_>) -> Result<Self, Fault> {
        let servers = options.mcp_servers.iter().map(|(name, server)| Server::new(name, server.entry(), site));
        servers.collect::<Result<_, _>>().map(Self)
    }

    /// Adds them to the settings of a thread.
    pub(super) fn add_to(&self, config: &mut Map<String, Value>) {
        for server in &self.0 {
            let mut table = Value::Object(server.settings.clone());
            match &server.transport {
                McpTransport::Stdio { command, args, env, cwd: _ } => {
                    table["command"] = json!(command);
                    table["args"] = json!(args);
                    table["env"] = json!(env);
                }
                McpTransport::Remote { protocol: _, url, headers, headers_helper } => {
                    table["url"] = json!(url);
                    table["http_headers"] = json!(headers);
                    if let Some(helper) = headers_helper {
                        table["http_headers_helper"] = json!(helper);
                    }
                }
            }
            config.insert(server.key(), table);
        }
    }

    /// The values that may hold a token.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let named = self.0.iter().flat_map(|server| match &server.transport {
            McpTransport::Stdio { env: named, .. } | McpTransport::Remote { headers: named, .. } => named,
        });
        let values = named.filter(|(name, _)| suggests_secret(name)).map(|(_, value)| value.as_str());
        values.chain(self.0.iter().filter_map(Server::client_secret))
    }
}

impl Server {
    fn new(name: &str, entry: McpEntry, site: &Site<'_>) -> Result<Self, Fault> {
        let transport = variables::expanded(name, &entry.transport, &site.env)?;
        let settings = settings(&entry, &transport, site).map_err(|what| mcp::unsupported("Codex", name, &what))?;
        Ok(Self { name: name.to_owned(), written: entry.transport, transport, settings })
    }

    /// Its key in Codex's settings. A dot would split the key, and Codex starts no server whose name has a space.
    pub(super) fn key(&self) -> String {
        format!("mcp_servers.{}", plain_name(&self.name))
    }

    pub(super) fn client_secret(&self) -> Option<&str> {
        self.settings.get("oauth")?["client_secret"].as_str()
    }
}

/// The settings that hold no command, address or header, or the part that Codex would not honour.
fn settings(entry: &McpEntry, transport: &McpTransport, site: &Site<'_>) -> Result<Map<String, Value>, String> {
    let McpEntry { transport: _, is_enabled: _, startup_timeout, tool_timeout, enabled_tools, disabled_tools, other } =
        entry;
    let mut settings = Map::new();
    let mut set = |name: &str, value: Value| settings.insert(name.to_owned(), value);
    match transport {
        McpTransport::Stdio { cwd: Some(cwd), .. } => _ = set("cwd", json!(site.cwd.join(cwd).to_string_lossy())),
        McpTransport::Stdio { .. } | McpTransport::Remote { protocol: McpProtocol::Http, .. } => {}
        McpTransport::Remote { protocol, .. } => return Err(format!("the type `{protocol}`, only `stdio` and `http`")),
    }
    if let Some(timeout) = startup_timeout {
        set("startup_timeout_sec", json!(timeout.as_secs_f64()));
    }
    if let Some(timeout) = tool_timeout {
        set("tool_timeout_sec", json!(timeout.as_secs_f64()));
    }
    if let Some(tools) = enabled_tools {
        set("enabled_tools", json!(tools));
    }
    if !disabled_tools.is_empty() {
        set("disabled_tools", json!(disabled_tools));
    }
    for (field, value) in other {
        match (field.as_str(), value) {
            ("oauth", Value::Object(fields)) => add_oauth(&mut settings, fields)?,
            // Other tools mean something else by it.
            ("tools", Value::Array(_)) => return Err("`tools` as a list; use `enabled_tools`".to_owned()),
            (own, _) if OWN_FIELDS.contains(&own) => _ = settings.insert(field.clone(), value.clone()),
            _ => return Err(format!("`{field}` on a server of this type")),
        }
    }
    Ok(settings)
}

/// Takes Claude's spellings too.
fn add_oauth(settings: &mut Map<String, Value>, fields: &Map<String, Value>) -> Result<(), String> {
    let mut oauth = Map::new();
    for (field, value) in fields {
        let name = match (field.as_str(), value) {
            ("scopes", Value::String(scopes)) => {
                settings.insert("scopes".to_owned(), scopes.split_whitespace().collect());
                continue;
            }
            ("clientId", _) => "client_id",
            ("callbackPort", _) => "callback_port",
            (own, _) if OWN_OAUTH_FIELDS.contains(&own) => own,
            _ => return Err(format!("`oauth.{field}`")),
        };
        oauth.insert(name.to_owned(), value.clone());
    }
    settings.insert("oauth".to_owned(), Value::Object(oauth));
    Ok(())
}
