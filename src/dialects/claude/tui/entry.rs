//! One line of a transcript.

use std::borrow::Cow;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    dialects::claude::{
        content::{Body, Message, RateLimit},
        notification::Origin,
        schedule::WakeSource,
    },
    messages::{TaskId, TaskKind, ToolUse, json},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum EntryKind {
    User,
    Assistant,
    System,
    QueueOperation,
    Attachment,
    /// A call has passed its checks.
    CallStarted,
    #[default]
    #[serde(other)]
    Other,
}

/// The fields that we use, of every kind of entry. Those whose shape varies by kind are read when needed.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry<'a> {
    #[serde(rename = "type")]
    pub(super) kind: EntryKind,
    pub(super) subtype: Cow<'a, str>,
    pub(super) timestamp: Option<Cow<'a, str>>,
    pub(super) message: Message,
    pub(super) content: Body,
    pub(super) is_sidechain: bool,
    pub(super) is_meta: bool,
    pub(super) origin: Option<Origin>,
    pub(super) prompt_id: Option<String>,
    /// On the entry that opens a turn. A fork keeps it, where it rewrites `promptId`.
    pub(super) turn_prompt_id: Option<String>,
    /// It looks like a prompt, and starts no turn.
    pub(super) queue_transcript_only: bool,
    pub(super) wakeup_source: Option<WakeSource>,
    pub(super) operation: Cow<'a, str>,
    pub(super) level: Cow<'a, str>,
    pub(super) permission_mode: Option<String>,
    pub(super) duration_ms: Option<u64>,
    pub(super) prevent_continuation: bool,
    pub(super) is_api_error_message: bool,
    pub(super) api_error_status: Option<u16>,
    pub(super) api_error_params: Option<ApiErrorParams>,
    pub(super) compact_metadata: Option<Compaction>,
    pub(super) tool_denial_kind: Option<String>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) tool_use_result: Option<&'a RawValue>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    name: Option<String>,
    tool_use_id: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct ApiErrorParams {
    pub(super) rate_limit_info: Option<RateLimit>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Compaction {
    pub(super) trigger: String,
}

/// The attachments that we use.
pub(super) enum Attachment {
    /// A prompt was folded into the running turn.
    Absorbed(Body),
    /// A hook stopped the turn, for this reason.
    Halt(Option<String>),
    PlanEntered,
    PlanLeft,
}

/// What a tool's result says about background tasks.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolOutcome {
    background_task_id: Option<String>,
    task_id: Option<String>,
    #[serde(rename = "task_type")]
    task_type: String,
    status: String,
    background: bool,
    agent_id: Option<String>,
    resumed_agent_id: Option<String>,
    #[serde(rename = "task_id")]
    stopped_task_id: Option<String>,
}

impl ToolOutcome {
    pub(super) fn launched(&self, tool: &str) -> Option<(TaskId, TaskKind)> {
        let shell = self.background_task_id.clone().map(|id| (id, TaskKind::Shell));
        // A workflow has a task id, and is a team of subagents.
        let goes_on = self.status == "async_launched" || (self.status == "forked" && self.background);
        let launched = self.agent_id.as_ref().or(self.task_id.as_ref()).filter(|_| goes_on);
        let agent = launched.or(self.resumed_agent_id.as_ref()).cloned();
        // Other tools have a `taskId` too: the items of the model's to-do list.
        let monitor = self.task_id.clone().filter(|_| tool == "Monitor").map(|id| (id, TaskKind::Monitor));
        shell.or(agent.map(|id| (id, TaskKind::Agent))).or(monitor).map(|(id, kind)| (TaskId(id), kind))
    }

    /// The task, and whether Claude will wake to hear of it, as it does for a subagent.
    pub(super) fn stopped(self, tool: &str) -> Option<(TaskId, bool)> {
        self.stopped_task_id.filter(|_| tool == "TaskStop").map(|id| (TaskId(id), self.task_type.ends_with("_agent")))
    }
}

/// The task that a slow MCP call has become. Only the words of its result name it.
pub(super) fn backgrounded_call(result: &Value) -> Option<(TaskId, TaskKind)> {
    let text = result[0]["text"].as_str()?.strip_prefix("MCP tool \"")?;
    let id = text.split_once("It was moved to the background as task ")?.1.split(' ').next()?;
    Some((id.into(), TaskKind::Unknown))
}

fn read<T: DeserializeOwned>(raw: Option<&RawValue>) -> Option<T> {
    json::parse(raw?.get().as_bytes()).ok()
}

impl<'a> Entry<'a> {
    /// A kind of entry that we do not use may have any shape.
    pub(super) fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Bare {
            r#type: EntryKind,
        }
        serde_json::from_slice(line).or_else(|error| match serde_json::from_slice(line) {
            Ok(Bare { r#type: EntryKind::Other }) => Ok(Self::default()),
            _ => Err(error),
        })
    }

    pub(super) fn time(&self) -> Option<jiff::Timestamp> {
        self.timestamp.as_ref()?.parse().ok()
    }

    pub(super) fn error_kind(&self) -> Option<String> {
        read(self.error)
    }

    pub(super) fn started_call(&self) -> Option<ToolUse> {
        Some(ToolUse { tool: self.name.clone()?, input: read(self.input)?, tool_use_id: self.tool_use_id.clone()? })
    }

    pub(super) fn tool_outcome(&self) -> ToolOutcome {
        read(self.tool_use_result).unwrap_or_default()
    }

    pub(super) fn attachment(&self) -> Option<Attachment> {
        // A tagged enum would buffer the others, which can hold whole files.
        #[derive(Deserialize)]
        struct Fields {
            r#type: String,
            prompt: Option<Body>,
            message: Option<String>,
        }
        let Fields { r#type, prompt, message } = read(self.attachment)?;
        match r#type.as_str() {
            "queued_command" => prompt.map(Attachment::Absorbed),
            "hook_stopped_continuation" => Some(Attachment::Halt(message)),
            "plan_mode" => Some(Attachment::PlanEntered),
            "plan_mode_exit" => Some(Attachment::PlanLeft),
            _ => None,
        }
    }

    /// What precedes the entries of a local command.
    pub(super) fn is_command_caveat(&self) -> bool {
        self.is_meta && self.message.content.first_text().starts_with("<local-command-caveat>")
    }

    /// Whether a turn begins here. What a person typed always has an origin, so it cannot pass for anything else.
    pub(super) fn is_prompt(&self) -> bool {
        self.kind == EntryKind::User && (self.turn_prompt_id.is_some() || (self.origin.is_some() && !self.is_meta))
    }
}
