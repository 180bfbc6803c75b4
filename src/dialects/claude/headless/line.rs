//! One line of Claude's stream-json output.

use std::{borrow::Cow, path::PathBuf};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::dialects::claude::{
    content::{Body, Message, RateLimit},
    notification::Origin,
    schedule::WakeSource,
    tools::PermissionDecision,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    StreamEvent,
    Assistant,
    User,
    System,
    Result,
    CommandLifecycle,
    ControlRequest,
    ControlResponse,
    ControlCancelRequest,
    RateLimitEvent,
    #[default]
    #[serde(other)]
    Other,
}

/// What is read of every line, in one pass: its kind, and all of the kinds that can be many or large.
/// The other kinds are read again, as the types below.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Line<'a> {
    #[serde(rename = "type")]
    pub(super) kind: Kind,
    pub(super) uuid: Option<&'a str>,
    /// The call that launched the subagent whose line this is.
    pub(super) parent_tool_use_id: Option<String>,
    pub(super) agent_id: Option<String>,
    pub(super) event: StreamEvent,
    pub(super) message: Option<Box<Message>>,
    pub(super) user_message_uuids: Vec<String>,
    pub(super) origin: Option<Origin>,
    pub(super) is_api_error_message: bool,
    #[serde(rename = "isSynthetic")]
    pub(super) is_synthetic: bool,
    #[serde(borrow)]
    pub(super) error: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) tool_use_result: Option<&'a RawValue>,
    pub(super) tool_result_meta: Vec<ResultMeta>,
    pub(super) api_error_params: Option<Box<Value>>,
    pub(super) local_command_run: Option<Box<Value>>,
    pub(super) local_command_outcome: Option<CommandOutcome>,
}

/// What Claude tells of a result, beside its content.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ResultMeta {
    pub(super) id: String,
    pub(super) non_execution_kind: Option<String>,
    pub(super) permission_decision: Option<PermissionDecision>,
    pub(super) write_kind: Option<String>,
    pub(super) input_changed: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CommandOutcome {
    kind: String,
}

impl CommandOutcome {
    pub(super) fn is_failure(&self) -> bool {
        self.kind == "failed" || self.kind.starts_with("unavailable")
    }
}

impl<'a> Line<'a> {
    /// In the other kinds, a field of the same name may have any shape.
    pub(super) fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Bare {
            r#type: Kind,
        }
        // One check of the whole line is quicker than one for each of its strings.
        str::from_utf8(line).map_or_else(|_| serde_json::from_slice(line), serde_json::from_str).or_else(|error| {
            match serde_json::from_slice(line) {
                Ok(Bare { r#type: Kind::StreamEvent | Kind::Assistant | Kind::User }) | Err(_) => Err(error),
                Ok(Bare { r#type: kind }) => Ok(Self { kind, ..Self::default() }),
            }
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamEvent {
    pub(super) delta: Delta,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Delta {
    pub(super) text: Option<String>,
    pub(super) thinking: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum System {
    Init {
        session_id: Option<String>,
        cwd: Option<PathBuf>,
        #[serde(default)]
        mcp_servers: Vec<McpStatus>,
        #[serde(default)]
        mcp_server_errors: Vec<SkippedServer>,
    },
    ApiRetry(Retry),
    #[serde(alias = "model_refusal_fallback")]
    ModelFallback {
        original_model: Option<String>,
        fallback_model: Option<String>,
    },
    CompactBoundary {
        compact_metadata: Value,
    },
    Informational {
        #[serde(default)]
        content: Body,
        #[serde(default)]
        prevent_continuation: bool,
        level: Option<String>,
    },
    Status {
        compact_error: Option<String>,
        /// Present when it has changed.
        #[serde(rename = "permissionMode")]
        permission_mode: Option<String>,
    },
    HookStarted(HookLine),
    HookResponse(HookLine),
    SessionStateChanged {
        state: String,
    },
    CommandsChanged {
        #[serde(default)]
        commands: Vec<super::catalog::ListedCommand>,
    },
    TaskStarted(TaskLine),
    TaskUpdated(TaskLine),
    TaskNotification(TaskLine),
    BackgroundTasksChanged {
        tasks: Vec<TaskLine>,
        #[serde(default)]
        waiting_task_ids: Vec<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct HookLine {
    pub(super) hook_id: String,
    pub(super) hook_name: String,
    pub(super) hook_event: String,
    pub(super) stdout: String,
    pub(super) exit_code: Option<i32>,
    pub(super) outcome: String,
}

/// What a hook prints to stop the turn.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookOutput {
    pub(super) r#continue: bool,
    pub(super) stop_reason: Option<String>,
}

/// An MCP server that Claude has not tried to start.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SkippedServer {
    pub(super) name: String,
    pub(super) message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct McpStatus {
    pub(super) name: String,
    pub(super) status: String,
    /// Where it is configured. That of our own is `sdk`.
    pub(super) source: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Retry {
    pub(super) attempt: u32,
    pub(super) max_retries: u32,
    pub(super) error_status: Option<u16>,
    pub(super) error: String,
    /// Present when the retry waits for this limit to reset.
    pub(super) usage_limit: Option<UsageLimit>,
}

#[derive(Debug, Deserialize)]
pub(super) struct UsageLimit {
    pub(super) resets_at: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TaskLine {
    pub(super) task_id: String,
    pub(super) task_type: String,
    pub(super) tool_use_id: Option<String>,
    pub(super) parent_task_id: Option<String>,
    pub(super) description: Option<String>,
    pub(super) is_backgrounded: Option<bool>,
    pub(super) patch: Value,
    pub(super) status: String,
    pub(super) summary: String,
    pub(super) summary_is_report: bool,
    pub(super) output_file: Option<String>,
    /// Claude's own housekeeping, which is no work of the session's.
    pub(super) ambient: bool,
}

impl TaskLine {
    /// Whether it is the unhappy end of the subagent in which a `/command` ran.
    pub(super) fn is_failed_fork(&self) -> bool {
        self.ambient && self.summary.starts_with('/') && self.status != "completed"
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Lifecycle<'a> {
    #[serde(borrow)]
    pub(super) command_uuid: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) state: Cow<'a, str>,
    pub(super) wakeup_source: Option<WakeSource>,
    #[serde(borrow)]
    pub(super) written_at: Option<Cow<'a, str>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct RateLimitEvent {
    pub(super) rate_limit_info: RateLimit,
}
