//! Codex's enumerations, in full. A test holds each to the schema that the pinned Codex generates.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// A value of an enumeration, or one that a newer Codex has added.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub(super) enum Open<T> {
    Known(T),
    Unknown(Value),
}

/// A value that is missing is unknown too.
impl<T> Default for Open<T> {
    fn default() -> Self {
        Self::Unknown(Value::Null)
    }
}

impl<T: fmt::Display> fmt::Display for Open<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Unknown(Value::String(name)) => name.fmt(f),
            Self::Unknown(value) => value.fmt(f),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum TurnStatus {
    Completed,
    Interrupted,
    Failed,
    InProgress,
}

/// The statuses of every kind of tool call.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum CallStatus {
    #[serde(alias = "in_progress")]
    InProgress,
    Completed,
    Failed,
    Declined,
    Interrupted,
}

/// The status of one step of the to-do list.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum StepStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ItemKind {
    UserMessage,
    HookPrompt,
    AgentMessage,
    Reasoning,
    ContextCompaction,
    SubAgentActivity,
    CommandExecution,
    FileChange,
    McpToolCall,
    DynamicToolCall,
    CollabAgentToolCall,
    FunctionCallOutput,
    Plan,
    WebSearch,
    ImageView,
    ImageGeneration,
    Sleep,
    EnteredReviewMode,
    ExitedReviewMode,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MessagePhase {
    Commentary,
    PartialAnswer,
    FinalAnswer,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Delivery {
    Async,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ErrorInfo {
    ContextWindowExceeded,
    SessionBudgetExceeded,
    UsageLimitExceeded,
    ApiKeySpendLimitExceeded,
    ProjectSpendLimitExceeded,
    OrganizationSpendLimitExceeded,
    RateLimitExceeded,
    FlexUnavailable,
    ServerOverloaded,
    ModelNotFound,
    PolicyCapacityUnavailable,
    CyberPolicy,
    BioPolicy,
    MisalignmentPolicyViolation,
    TooManyDenials,
    InternalServerError,
    Unauthorized,
    BadRequest,
    ThreadRollbackFailed,
    SandboxError,
    Other,
    InferenceHookDenied,
    HttpConnectionFailed(HttpFailure),
    ResponseStreamConnectionFailed(HttpFailure),
    ResponseStreamDisconnected(HttpFailure),
    ResponseTooManyFailedAttempts(HttpFailure),
    ActiveTurnNotSteerable {},
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HttpFailure {
    pub(super) http_status_code: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum HookStatus {
    Running,
    Completed,
    Failed,
    Blocked,
    Stopped,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreModelRequest,
    PostModelRequest,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PreCompact,
    PostCompact,
    SubagentStart,
    SubagentStop,
    Stop,
    Interrupt,
    SessionEnd,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SubagentActivity {
    Started,
    Interacted,
    Interrupted,
    Completed,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SubagentState {
    #[serde(alias = "pending_init")]
    PendingInit,
    Running,
    Interrupted,
    Completed,
    Errored,
    Shutdown,
    #[serde(alias = "not_found")]
    NotFound,
}
