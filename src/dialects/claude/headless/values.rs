//! Claude's enumerations. They are read from text, so that an unknown value can be quoted and loses no line.

use strum::{AsRefStr, EnumString};

/// The `subtype` of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum ResultSubtype {
    Success,
    ErrorDuringExecution,
    ErrorMaxTurns,
    ErrorMaxBudgetUsd,
    ErrorMaxStructuredOutputRetries,
}

/// Why Claude's loop of model requests and tools ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum TerminalReason {
    Completed,
    StopHookPrevented,
    AbortedStreaming,
    AbortedTools,
    HookStopped,
    ToolDeferred,
    ToolDeferredUnavailable,
    BackgroundRequested,
    ConversationEnded,
    MaxTurns,
    BudgetExhausted,
    FiveHourLineReached,
    StructuredOutputRetryExhausted,
    ApiError,
    BlockingLimit,
    RapidRefillBreaker,
    PromptTooLong,
    ImageError,
    ModelError,
    MalformedToolUseExhausted,
    TurnSetupFailed,
}

/// How far a message of ours has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum LifecycleState {
    Queued,
    Started,
    Completed,
    Cancelled,
    Discarded,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum SessionState {
    Idle,
    Running,
    RequiresAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum TaskState {
    Pending,
    Running,
    Paused,
    Completed,
    Failed,
    Killed,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum TaskType {
    LocalBash,
    LocalAgent,
    RemoteAgent,
    LocalWorkflow,
    InProcessTeammate,
    MonitorMcp,
    MonitorWs,
    McpTask,
    Dream,
}

/// The events for which we have a hook of our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, AsRefStr)]
pub(super) enum CallbackEvent {
    PreToolUse,
    /// A command in the text of a skill is about to run.
    PreSkillShellCommand,
    PostToolUse,
    PostToolUseFailure,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum HookOutcome {
    Success,
    Error,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum LimitStatus {
    Allowed,
    AllowedWarning,
    Rejected,
}
