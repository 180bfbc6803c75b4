//! The editor's requests, read and checked.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{errors::invalid_params, prompt};
use crate::{
    dialects::{
        McpEntry, McpProtocol, McpServer, McpTransport, Options,
        acp::protocol::{ContentBlock, McpServerSpec, NamedValue, RpcError, payload},
    },
    messages::Prompt,
};

pub(super) enum Call {
    Initialize { capabilities: Value },
    Authenticate { method: String },
    List { cwd: Option<PathBuf> },
    New(Workspace),
    Fork { source: String, workspace: Workspace },
    Session { id: String, call: SessionCall },
}

/// A request that one session answers.
pub(super) enum SessionCall {
    /// `session/load` replays the conversation, and `session/resume` does not.
    Reopen {
        workspace: Workspace,
        replays: bool,
    },
    Prompt(Prompt),
    SetMode(String),
    SetOption {
        option: String,
        value: String,
    },
    Close,
    Delete,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InitializeParams {
    #[serde(rename = "protocolVersion")]
    _version: u64,
    #[serde(default)]
    client_capabilities: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthenticateParams {
    method_id: String,
}

#[derive(Deserialize)]
struct ListParams {
    cwd: Option<PathBuf>,
    cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionParams {
    pub(super) session_id: String,
}

#[derive(Deserialize)]
struct PromptParams {
    prompt: Vec<ContentBlock>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModeParams {
    mode_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OptionParams {
    config_id: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkspaceParams {
    cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    mcp_servers: Option<Vec<McpServerSpec>>,
    system_prompt: Option<Value>,
}

fn read<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, RpcError> {
    payload(params).map_err(|error| invalid_params(format!("the parameters are wrong: {error}")))
}

impl Call {
    pub(super) fn parse(method: &str, params: Option<&RawValue>) -> Result<Self, RpcError> {
        let session_id = || read::<SessionParams>(params).map(|params| params.session_id);
        let call = match method {
            "initialize" => {
                return Ok(Self::Initialize { capabilities: read::<InitializeParams>(params)?.client_capabilities });
            }
            "authenticate" => return Ok(Self::Authenticate { method: read::<AuthenticateParams>(params)?.method_id }),
            "session/list" => return list(read(params)?),
            "session/new" => return Workspace::parse(params).map(Self::New),
            "session/fork" => return Ok(Self::Fork { source: session_id()?, workspace: Workspace::parse(params)? }),
            "session/load" => SessionCall::Reopen { workspace: Workspace::parse(params)?, replays: true },
            "session/resume" => SessionCall::Reopen { workspace: Workspace::parse(params)?, replays: false },
            "session/prompt" => SessionCall::Prompt(prompt::of_blocks(read::<PromptParams>(params)?.prompt)?),
            "session/set_mode" => SessionCall::SetMode(read::<ModeParams>(params)?.mode_id),
            "session/set_config_option" => {
                let OptionParams { config_id, value } = read(params)?;
                SessionCall::SetOption { option: config_id, value }
            }
            "session/close" => SessionCall::Close,
            "session/delete" => SessionCall::Delete,
            _ => return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("there is no method {method:?}"))),
        };
        Ok(Self::Session { id: session_id()?, call })
    }
}

fn list(ListParams { cwd, cursor }: ListParams) -> Result<Call, RpcError> {
    if cursor.is_some() {
        return Err(invalid_params("the list has one page, so no `cursor` is valid"));
    }
    Ok(Call::List { cwd: cwd.map(absolute).transpose()? })
}

fn absolute(path: PathBuf) -> Result<PathBuf, RpcError> {
    if path.is_relative() {
        return Err(invalid_params(format!("a folder's path must be absolute, and {path:?} is not")));
    }
    Ok(path)
}

/// What the editor gives a session to work with.
#[derive(Clone, PartialEq)]
pub(super) struct Workspace {
    pub(super) cwd: PathBuf,
    extra_dirs: Vec<PathBuf>,
    mcp_servers: BTreeMap<String, McpServer>,
}

impl Workspace {
    fn parse(params: Option<&RawValue>) -> Result<Self, RpcError> {
        let params: WorkspaceParams = read(params)?;
        if params.system_prompt.is_some() {
            return Err(invalid_params("a session takes no `systemPrompt`; give one on the agent's command line"));
        }
        let mut mcp_servers = BTreeMap::new();
        for spec in params.mcp_servers.unwrap_or_default() {
            let (name, server) = mcp_server(spec)?;
            if mcp_servers.insert(name.clone(), server).is_some() {
                return Err(invalid_params(format!("two MCP servers are named {name:?}")));
            }
        }
        let extra_dirs = params.additional_directories.into_iter().flatten().map(absolute).collect::<Result<_, _>>()?;
        Ok(Self { cwd: absolute(params.cwd)?, extra_dirs, mcp_servers })
    }

    /// The options of a session here. A server of the editor's replaces one that has its name.
    pub(super) fn options(&self, common: &Options) -> Options {
        let mut options = common.clone();
        options.cwd = Some(self.cwd.clone());
        options.extra_dirs.extend(self.extra_dirs.iter().cloned());
        options.mcp_servers.extend(self.mcp_servers.clone());
        options
    }
}

fn mcp_server(spec: McpServerSpec) -> Result<(String, McpServer), RpcError> {
    let by_name = |pairs: Vec<NamedValue>| pairs.into_iter().map(|pair| (pair.name, pair.value)).collect();
    match spec {
        McpServerSpec::Stdio { name, command, args, env } => {
            Ok((name, McpServer::Stdio { command, args, env: by_name(env) }))
        }
        McpServerSpec::Remote { protocol, name, url, headers } => {
            let protocol = match protocol.as_str() {
                "http" => McpProtocol::Http,
                "sse" => McpProtocol::Sse,
                other => return Err(invalid_params(format!("the MCP server {name:?} has the unknown type {other:?}"))),
            };
            let transport = McpTransport::Remote { protocol, url, headers: by_name(headers), headers_helper: None };
            Ok((name, McpEntry::from(transport).into()))
        }
    }
}
