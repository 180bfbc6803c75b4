//! What a caller can ask of a session, in no vendor's spelling.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::McpServer;
use crate::messages::{Configuration, Feature, HostOptions, Sandbox, Schema, Timeouts};

/// What a caller asks of one session. [`Request`](crate::Request) documents each.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// The working directory, or the host's.
    pub cwd: Option<PathBuf>,
    /// More directories that the agent may work in.
    pub extra_dirs: Vec<PathBuf>,
    /// Whether `/command` and `@file` in a prompt have their meaning, where the agent leaves the choice.
    pub interpret_prompts: bool,
    /// How hard the model thinks, in the vendor's words.
    pub effort: Option<String>,
    /// The model, or the agent's default.
    pub model: Option<String>,
    /// The conversation to start from.
    pub history: History,
    /// Whether that conversation is copied, and not continued.
    pub fork: bool,
    /// The id for a new or forked conversation.
    pub session_id: Option<String>,
    /// Text in place of the agent's own system prompt.
    pub system_prompt: Option<String>,
    /// MCP servers, by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Subagents, by name.
    pub subagents: BTreeMap<String, Subagent>,
    /// Rules for tools that run without asking.
    pub allowed_tools: Vec<String>,
    /// Rules for tools that never run.
    pub denied_tools: Vec<String>,
    /// The most model turns for one prompt.
    pub max_turns: Option<u32>,
    /// The most that the session may cost, by the agent's own estimate.
    pub max_budget_usd: Option<f64>,
    /// A JSON Schema that each answer must fit.
    pub schema: Option<Schema>,
    /// Whether turns run without the lock that a shared login needs.
    pub ignore_concurrency_limit: bool,
    /// Text added to the agent's own system prompt.
    pub append_system_prompt: Option<String>,
    /// Whether tools run without asking.
    pub bypass_permissions: bool,
    /// Claude's permission mode, or `manual`.
    pub permission_mode: Option<String>,
    /// Codex's sandbox, or read-only.
    pub sandbox: Option<Sandbox>,
    /// Whether the folder's own settings, hooks and MCP servers run.
    pub trust: Trust,
    /// Whether text and reasoning also come in pieces.
    pub deltas: bool,
    /// Whether the slash commands, the models and the modes are listed.
    pub catalog: bool,
    /// Whether the client answers questions and approvals.
    pub takes_input: bool,
    /// Whether orphans are left alive at an orderly close.
    pub keep_orphans: bool,
    /// Settings in the agent's own vocabulary, over those that it has saved.
    pub settings: Map<String, Value>,
    /// Arguments for the agent's own command line.
    pub extra_args: Vec<OsString>,
    /// The host's tools, policy and hooks.
    pub host: HostOptions,
    /// The safety nets.
    pub timeouts: Timeouts,
}

impl Options {
    /// The features that a provider needs to honour these options.
    ///
    /// The pattern names every field, so a new option does not compile until it has a place here.
    #[deny(unused_variables)]
    pub(crate) fn needed_features(&self) -> impl Iterator<Item = Feature> {
        let Self {
            // The runtime honours these four, whatever the provider.
            cwd: _,
            timeouts: _,
            keep_orphans: _,
            ignore_concurrency_limit: _,
            extra_dirs,
            interpret_prompts,
            effort,
            model,
            history,
            fork,
            session_id,
            system_prompt,
            mcp_servers,
            subagents,
            allowed_tools,
            denied_tools,
            max_turns,
            max_budget_usd,
            schema,
            append_system_prompt,
            bypass_permissions,
            permission_mode,
            sandbox,
            trust,
            deltas,
            catalog,
            takes_input,
            settings,
            extra_args,
            host: HostOptions { tools, policy, after_tool, at_stop, max_continuations: _ },
        } = self;
        let needs = [
            (Feature::Model, model.is_some()),
            (Feature::Effort, effort.is_some()),
            (Feature::SystemPrompt, system_prompt.is_some()),
            (Feature::AppendSystemPrompt, append_system_prompt.is_some()),
            (Feature::InterpretPrompts, *interpret_prompts),
            (Feature::Schema, schema.is_some()),
            (Feature::Deltas, *deltas),
            (Feature::Catalog, *catalog),
            (Feature::Resume, matches!(history, History::Resume(_))),
            (Feature::ResumeLatest, *history == History::Latest),
            (Feature::Fork, *fork),
            (Feature::SessionId, session_id.is_some()),
            (Feature::McpServers, !mcp_servers.is_empty()),
            (Feature::Subagents, !subagents.is_empty()),
            (Feature::ToolRules, !allowed_tools.is_empty() || !denied_tools.is_empty()),
            (Feature::PermissionMode, permission_mode.is_some()),
            (Feature::Sandbox, sandbox.is_some()),
            (Feature::BypassPermissions, *bypass_permissions),
            (Feature::Trust, *trust != Trust::No),
            (Feature::ExtraDirs, !extra_dirs.is_empty()),
            (Feature::InputRequests, *takes_input),
            (Feature::MaxTurns, max_turns.is_some()),
            (Feature::Budget, max_budget_usd.is_some()),
            (Feature::Settings, !settings.is_empty()),
            (Feature::ExtraArgs, !extra_args.is_empty()),
            (Feature::HostTools, !tools.is_empty()),
            (Feature::Policy, policy.is_some()),
            (Feature::Hooks, after_tool.is_some() || at_stop.is_some()),
        ];
        needs.into_iter().filter_map(|(feature, is_needed)| is_needed.then_some(feature))
    }

    /// The same after a change of settings. A stated permission mode or sandbox ends a bypass.
    pub fn changed_by(self, change: &Configuration) -> Self {
        let Configuration { model, effort, permission_mode, sandbox } = change.clone();
        Self {
            bypass_permissions: self.bypass_permissions && permission_mode.is_none() && sandbox.is_none(),
            model: model.or(self.model),
            effort: effort.or(self.effort),
            permission_mode: permission_mode.or(self.permission_mode),
            sandbox: sandbox.or(self.sandbox),
            ..self
        }
    }

    /// Whether the host has a policy or a hook.
    pub(crate) fn has_hooks(&self) -> bool {
        self.host.policy.or(self.host.after_tool).or(self.host.at_stop).is_some()
    }

    /// The id of the conversation to resume, if the caller named one.
    pub(crate) fn resumed_id(&self) -> Option<&str> {
        match &self.history {
            History::Resume(id) => Some(id),
            History::New | History::Latest => None,
        }
    }
}

/// Settings, arguments and MCP servers can hold tokens, so they are not shown.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("cwd", &self.cwd)
            .field("model", &self.model)
            .field("history", &self.history)
            .field("trust", &self.trust)
            .field("bypass_permissions", &self.bypass_permissions)
            .finish_non_exhaustive()
    }
}

/// A subagent that the model may launch. It deserialises from an entry of Claude's `--agents` object.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Subagent {
    /// When to use it.
    pub description: String,
    /// Its system prompt.
    pub prompt: String,
    /// The only tools that it has, or all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The tools that it does not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disallowed_tools: Vec<String>,
    /// Its model, or the session's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// More fields in the agent's own vocabulary, such as `maxTurns`. One that the agent would ignore is refused.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Subagent {
    /// A subagent with all the tools, on the session's model.
    pub fn new(description: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { description: description.into(), prompt: prompt.into(), ..Self::default() }
    }
}

/// Its other fields can hold an MCP server's token, so they are not shown.
impl fmt::Debug for Subagent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subagent")
            .field("description", &self.description)
            .field("prompt", &self.prompt)
            .field("tools", &self.tools)
            .field("disallowed_tools", &self.disallowed_tools)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

/// The conversation that a session starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum History {
    /// A new conversation.
    #[default]
    New,
    /// The conversation with this id.
    Resume(String),
    /// The working directory's newest conversation, or a new one if it has none.
    Latest,
}

/// Whether a folder's own settings, hooks and MCP servers run. They can run code and redirect the token.
/// Its instruction file reaches the model either way, and no choice is ever saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// They never run.
    #[default]
    No,
    /// They run if the user has trusted the folder in the agent itself.
    AsSaved,
    /// They run.
    Yes,
}
