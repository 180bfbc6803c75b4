//! One line of a transcript.

use std::{borrow::Cow, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{goal::GoalStatus, tool_outcome::ToolOutcome};
use crate::{
    dialects::claude::{
        content::{Body, Message, RateLimit},
        notification::Origin,
        rewrite::rewritten_input,
        schedule::WakeSource,
        tools::{Evidence, PermissionDecision},
    },
    messages::{TaskId, ToolAction, ToolUse, json},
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
    /// It is a subagent's.
    pub(super) is_sidechain: bool,
    pub(super) agent_id: Option<TaskId>,
    pub(super) cwd: Option<PathBuf>,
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
    pub(super) is_aborted_mid_stream: bool,
    pub(super) is_api_error_message: bool,
    pub(super) api_error_status: Option<u16>,
    api_error_params: Option<ApiErrorParams>,
    quota_limits: Option<RateLimit>,
    is_compact_summary: bool,
    /// Who wrote a user entry that is no prompt. Older transcripts do not say.
    row_source: Option<Cow<'a, str>>,
    pub(super) compact_metadata: Option<Compaction>,
    pub(super) tool_denial_kind: Option<String>,
    permission_decision: Option<PermissionDecision>,
    tool_result_write_kind: Option<String>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    api_error: Option<&'a RawValue>,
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
struct ApiErrorParams {
    rate_limit_info: Option<RateLimit>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Compaction {
    pub(super) trigger: String,
}

/// What a hook has to say to the user.
#[derive(Deserialize)]
pub(super) struct HookMessage {
    pub(super) content: String,
}

/// The attachments that we use.
pub(super) enum Attachment {
    /// A prompt was folded into the running turn.
    Absorbed(Body),
    /// A hook stopped the turn, for this reason.
    Halt(Option<String>),
    HookMessage(HookMessage),
    PlanEntered,
    PlanLeft,
    Goal(GoalStatus),
    /// A hook has decided on the approval of the call with this id.
    ApprovalDecided(String),
    /// A hook has given the call with this id another input.
    Rewrite(String, Value),
    FailedServers(Vec<FailedServer>),
}

/// An MCP server that Claude could not reach.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct FailedServer {
    pub(super) name: String,
}

/// How an older Claude begins the user entries that it writes itself.
const CLAUDES_OWN_OPENINGS: [&str; 8] = [
    "[Request interrupted by user",
    "<command-name>",
    "<local-command-",
    "<bash-",
    "<user-memory-input>",
    "<system-reminder>",
    "<teammate-message",
    "This session is being continued from a previous conversation",
];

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

    pub(super) fn error_cause(&self) -> Option<String> {
        read(self.api_error)
    }

    /// When the usage limit that an API error tells of resets.
    pub(super) fn resets_at(&self) -> Option<u64> {
        let told = self.api_error_params.as_ref().and_then(|params| params.rate_limit_info.as_ref()?.resets_at);
        told.or_else(|| self.quota_limits.as_ref().filter(|limit| limit.status == "rejected")?.resets_at)
    }

    pub(super) fn started_call(&self) -> Option<ToolUse> {
        Some(ToolUse::new(self.tool_use_id.clone()?, self.name.clone()?, read(self.input)?, ToolAction::Other))
    }

    /// What it records beside a tool's result.
    pub(super) fn evidence(&self, is_interrupted: bool) -> Evidence<'_> {
        Evidence {
            report: self.tool_use_result,
            denial_kind: self.tool_denial_kind.as_deref(),
            permission: self.permission_decision.as_ref(),
            has_created_file: self.tool_result_write_kind.as_deref() == Some("create"),
            is_interrupted,
        }
    }

    pub(super) fn tool_outcome(&self) -> ToolOutcome {
        read(self.tool_use_result).unwrap_or_default()
    }

    pub(super) fn attachment(&self) -> Option<Attachment> {
        // A tagged enum would buffer the others, which can hold whole files.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            r#type: String,
            prompt: Option<Body>,
            message: Option<String>,
            hook_event: Option<String>,
            #[serde(rename = "toolUseID")]
            tool_use_id: Option<String>,
            stdout: Option<String>,
            failed_mcp_servers: Option<Vec<FailedServer>>,
        }
        let Fields { r#type, prompt, message, hook_event, tool_use_id, stdout, failed_mcp_servers } =
            read(self.attachment)?;
        match r#type.as_str() {
            "queued_command" => prompt.map(Attachment::Absorbed),
            "hook_stopped_continuation" => Some(Attachment::Halt(message)),
            "hook_system_message" => read(self.attachment).map(Attachment::HookMessage),
            "hook_success" => Some(Attachment::Rewrite(tool_use_id?, rewritten_input(&hook_event?, &stdout?)?)),
            "plan_mode" => Some(Attachment::PlanEntered),
            "plan_mode_exit" => Some(Attachment::PlanLeft),
            "goal_status" => read(self.attachment).map(Attachment::Goal),
            "hook_permission_decision" if hook_event.as_deref() == Some("PermissionRequest") => {
                tool_use_id.map(Attachment::ApprovalDecided)
            }
            _ => failed_mcp_servers.map(Attachment::FailedServers),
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

    /// Gives a prompt the origin that an older Claude did not record. There only its shape and its words tell it.
    pub(super) fn infer_origin(&mut self) {
        let is_described = self.origin.is_some() || self.turn_prompt_id.is_some() || self.row_source.is_some();
        let is_generated = self.is_meta || self.is_compact_summary || self.message.content.has_tool_result();
        if self.kind != EntryKind::User || is_described || is_generated || self.message.content.0.is_empty() {
            return;
        }
        let text = self.message.content.prompt_text().trim_start();
        if text.starts_with("<task-notification>") {
            self.origin = Some(Origin::TaskNotification);
        } else if !CLAUDES_OWN_OPENINGS.iter().any(|opening| text.starts_with(opening)) {
            self.origin = Some(Origin::Human);
        }
    }
}
