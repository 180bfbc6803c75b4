//! An entry of an `mcpServers` object, read from the spellings of the tools that write such files.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// These are for the file's readers.
const NOTES: [&str; 5] = ["description", "comment", "_comment", "$comment", "//"];
/// Editors write these into every entry. While they are empty they ask for nothing.
const OFTEN_EMPTY: [&str; 5] = ["autoApprove", "alwaysAllow", "args", "env", "headers"];

/// All that an entry says about a server. Its `Debug` shows nothing, since any part can hold a token.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpEntry {
    /// How it is reached.
    pub transport: McpTransport,
    /// Whether it is used. One that is not never reaches a provider.
    pub is_enabled: bool,
    /// How long it may take to start.
    pub startup_timeout: Option<Duration>,
    /// How long one call of a tool may take.
    pub tool_timeout: Option<Duration>,
    /// The only tools of its that the model gets, or all.
    pub enabled_tools: Option<Vec<String>>,
    /// The tools of its that the model does not get.
    pub disabled_tools: Vec<String>,
    /// The remaining fields, as they were written, such as `oauth`.
    pub other: Map<String, Value>,
}

/// How an MCP server is reached.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpTransport {
    /// As a program, on its stdio.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its extra variables.
        env: BTreeMap<String, String>,
        /// Its working directory, or the session's.
        cwd: Option<String>,
    },
    /// At an address.
    Remote {
        /// What it speaks.
        protocol: McpProtocol,
        /// Its address.
        url: String,
        /// Headers for each request.
        headers: BTreeMap<String, String>,
        /// A shell command that prints more headers, as a JSON object.
        headers_helper: Option<String>,
    },
}

/// What a remote MCP server speaks. It displays as an entry's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum McpProtocol {
    /// Streamable HTTP.
    Http,
    /// Server-sent events.
    Sse,
    /// WebSocket.
    Ws,
}

/// Why an entry cannot be read. It names the field and never quotes a value that could be a token.
#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error("an MCP server needs either a `command` or a `url`")]
    NoTransport,
    #[error("an MCP server of type {kind:?} needs a `{field}`")]
    Lacks { kind: String, field: &'static str },
    #[error("an MCP server's `type` is stdio, http, sse or ws, not {0:?}")]
    UnknownType(String),
    #[error("an MCP server's `{field}` must be {expected}")]
    WrongType { field: &'static str, expected: &'static str },
    #[error("an MCP server has both `{0}` and `{1}`; keep one")]
    Twice(&'static str, &'static str),
    #[error("an MCP server's `timeout` is in milliseconds, and at least 1000")]
    ShortTimeout,
}

impl From<McpTransport> for McpEntry {
    fn from(transport: McpTransport) -> Self {
        Self {
            transport,
            is_enabled: true,
            startup_timeout: None,
            tool_timeout: None,
            enabled_tools: None,
            disabled_tools: Vec::new(),
            other: Map::new(),
        }
    }
}

impl McpEntry {
    pub(super) fn read(fields: Map<String, Value>) -> Result<Self, Malformed> {
        let mut fields = Fields(fields);
        fields.0.retain(|name, value| !says_nothing(name, value));
        let transport = fields.transport()?;
        let is_enabled = fields.take(&["enabled"], "true or false")?.unwrap_or(true);
        let is_disabled = fields.take(&["disabled"], "true or false")?.unwrap_or(false);
        // Some editors count it in seconds, and Claude ignores so small a value.
        if fields.0.get("timeout").and_then(Value::as_f64).is_some_and(|milliseconds| milliseconds < 1000.0) {
            return Err(Malformed::ShortTimeout);
        }
        let tools = "a list of the names of tools";
        Ok(Self {
            transport,
            is_enabled: is_enabled && !is_disabled,
            startup_timeout: fields.duration("startup_timeout_sec", "startup_timeout_ms")?,
            tool_timeout: fields.duration("tool_timeout_sec", "timeout")?,
            enabled_tools: fields.take(&["enabled_tools", "enabledTools", "includeTools"], tools)?,
            disabled_tools: fields
                .take(&["disabled_tools", "disabledTools", "excludeTools"], tools)?
                .unwrap_or_default(),
            other: fields.0,
        })
    }
}

fn says_nothing(name: &str, value: &Value) -> bool {
    let is_empty = value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty);
    value.is_null() || NOTES.contains(&name) || (is_empty && OFTEN_EMPTY.contains(&name))
}

/// The fields that have not been read yet.
struct Fields(Map<String, Value>);

impl Fields {
    fn transport(&mut self) -> Result<McpTransport, Malformed> {
        let strings = "an object of strings";
        let kind = match self.take::<String>(&["type", "transport"], "a string")? {
            Some(kind) => kind,
            None => self.implied_type()?.to_owned(),
        };
        let protocol = match kind.as_str() {
            "stdio" | "local" => {
                return Ok(McpTransport::Stdio {
                    command: self.required("command", &kind)?,
                    args: self.take(&["args"], "a list of strings")?.unwrap_or_default(),
                    env: self.take(&["env"], strings)?.unwrap_or_default(),
                    cwd: self.take(&["cwd"], "a string")?,
                });
            }
            "http" | "streamable-http" | "streamable_http" | "streamableHttp" => McpProtocol::Http,
            "sse" => McpProtocol::Sse,
            "ws" => McpProtocol::Ws,
            _ => return Err(Malformed::UnknownType(kind)),
        };
        Ok(McpTransport::Remote {
            protocol,
            url: self.required("url", &kind)?,
            headers: self.take(&["headers", "http_headers"], strings)?.unwrap_or_default(),
            headers_helper: self.take(&["headersHelper", "http_headers_helper"], "a string")?,
        })
    }

    fn implied_type(&self) -> Result<&'static str, Malformed> {
        let is_websocket = |url: &str| url.starts_with("ws://") || url.starts_with("wss://");
        match (self.0.get("command"), self.0.get("url")) {
            (Some(_), None) => Ok("stdio"),
            (None, Some(url)) if url.as_str().is_some_and(is_websocket) => Ok("ws"),
            (None, Some(_)) => Ok("http"),
            _ => Err(Malformed::NoTransport),
        }
    }

    fn required(&mut self, field: &'static str, kind: &str) -> Result<String, Malformed> {
        let text = self.take::<String>(&[field], "a string")?.filter(|text| !text.is_empty());
        text.ok_or_else(|| Malformed::Lacks { kind: kind.to_owned(), field })
    }

    fn duration(&mut self, in_seconds: &'static str, in_millis: &'static str) -> Result<Option<Duration>, Malformed> {
        let expected = "a number above 0";
        let (field, units_per_second) =
            if self.0.contains_key(in_millis) { (in_millis, 1000.0) } else { (in_seconds, 1.0) };
        let Some(number) = self.take::<f64>(&[in_seconds, in_millis], expected)? else {
            return Ok(None);
        };
        let duration = Duration::try_from_secs_f64(number / units_per_second).ok().filter(|it| !it.is_zero());
        duration.map(Some).ok_or(Malformed::WrongType { field, expected })
    }

    /// Takes the field that has one of these spellings.
    fn take<T: DeserializeOwned>(
        &mut self,
        spellings: &[&'static str],
        expected: &'static str,
    ) -> Result<Option<T>, Malformed> {
        let present = Vec::from_iter(spellings.iter().copied().filter(|name| self.0.contains_key(*name)));
        match present[..] {
            [] => Ok(None),
            [field] => {
                let value = self.0.remove(field).unwrap_or_default();
                serde_json::from_value(value).map(Some).map_err(|_| Malformed::WrongType { field, expected })
            }
            [first, second, ..] => Err(Malformed::Twice(first, second)),
        }
    }
}

impl fmt::Debug for McpEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("McpEntry(..)")
    }
}

impl fmt::Debug for McpTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("McpTransport(..)")
    }
}
