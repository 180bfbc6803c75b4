//! What the app-server writes. Only the fields that we use are named, so that a newer Codex can add others.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::report::{RateLimits, TurnError, TurnReport};
use crate::{
    dialects::codex::{
        enumerations::{Open, StepStatus, SubagentActivity, SubagentState},
        outcome::Tokens,
    },
    messages::{ContextUse, PlanItem, PlanStatus, json},
};

/// A response has no `method`, and a notification no `id`.
#[derive(Deserialize)]
pub(super) struct RpcMessage<'a> {
    pub(super) id: Option<Value>,
    #[serde(borrow)]
    pub(super) method: Option<&'a str>,
    #[serde(borrow, alias = "result")]
    params: Option<&'a RawValue>,
    pub(super) error: Option<Diagnostic>,
}

impl<'a> RpcMessage<'a> {
    /// Its parameters, or its result.
    pub(super) fn body<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.params.map_or("{}", RawValue::get))
    }

    /// A request's parameters, with nothing left out.
    pub(super) fn whole_params(&self) -> serde_json::Result<Value> {
        self.params.map_or_else(|| self.body(), json::whole)
    }

    /// A response's result, or why there is none.
    pub(super) fn result<T: DeserializeOwned>(&self) -> Result<T, String> {
        match &self.error {
            Some(error) => Err(error.message.clone()),
            None => json::parse(self.params.map_or("{}", RawValue::get).as_bytes())
                .map_err(|error| format!("its reply is unreadable: {error}")),
        }
    }
}

/// The notifications that we act on.
#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub(super) enum Method {
    #[strum(serialize = "turn/started")]
    TurnStarted,
    #[strum(serialize = "turn/completed")]
    TurnCompleted,
    #[strum(serialize = "turn/plan/updated")]
    PlanUpdated,
    #[strum(serialize = "item/started")]
    ItemStarted,
    #[strum(serialize = "item/completed")]
    ItemCompleted,
    #[strum(serialize = "item/agentMessage/delta")]
    TextDelta,
    #[strum(serialize = "item/reasoning/summaryTextDelta")]
    SummaryDelta,
    #[strum(serialize = "item/reasoning/textDelta")]
    ReasoningDelta,
    #[strum(serialize = "hook/completed")]
    HookCompleted,
    #[strum(serialize = "thread/tokenUsage/updated")]
    TokenUsage,
    #[strum(serialize = "thread/closed")]
    ThreadClosed,
    #[strum(serialize = "account/rateLimits/updated")]
    RateLimits,
    #[strum(serialize = "model/rerouted")]
    Rerouted,
    #[strum(serialize = "serverRequest/resolved")]
    RequestResolved,
    #[strum(serialize = "mcpServer/startupStatus/updated")]
    McpStatus,
    #[strum(serialize = "error")]
    Error,
    #[strum(serialize = "warning")]
    Warning,
    #[strum(serialize = "configWarning")]
    ConfigWarning,
}

impl Method {
    /// The notifications that the server need not send. Deltas are not among them, since they are a sign of life.
    ///
    /// A thread's status adds nothing to its turns': `systemError` comes with every failed one, and passes.
    pub(super) const UNWANTED: [&str; 5] = [
        "item/commandExecution/outputDelta",
        "turn/diff/updated",
        "thread/started",
        "thread/status/changed",
        "remoteControl/status/changed",
    ];
}

/// Parameters that belong to a thread, and most of them to a turn.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Address<'a> {
    pub(super) thread_id: &'a str,
    pub(super) turn_id: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Delta<'a> {
    pub(super) turn_id: &'a str,
    #[serde(borrow)]
    pub(super) delta: Cow<'a, str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnParams<'a> {
    pub(super) thread_id: &'a str,
    pub(super) turn: TurnReport,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ItemParams<'a> {
    pub(super) thread_id: &'a str,
    pub(super) turn_id: &'a str,
    /// A tool's item goes to the client as it is, whatever its type.
    pub(super) item: Value,
}

/// What any item says of subagents that it has launched.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SubagentReport {
    id: Option<String>,
    kind: Open<SubagentActivity>,
    tool: Value,
    agent_thread_id: Option<String>,
    pub(super) agent_path: Option<String>,
    receiver_thread_ids: Vec<String>,
    /// By thread.
    pub(super) agents_states: BTreeMap<String, SubagentSummary>,
}

#[derive(Deserialize)]
pub(super) struct SubagentSummary {
    pub(super) status: Open<SubagentState>,
}

impl SubagentReport {
    /// The threads of the new subagents. Older models launch by a tool, with no activity item.
    pub(super) fn launched_threads(&self) -> impl Iterator<Item = String> {
        let by_tool = self.receiver_thread_ids.iter().filter(|_| self.tool == "spawnAgent");
        let has_started = self.kind == Open::Known(SubagentActivity::Started);
        self.agent_thread_id.iter().filter(move |_| has_started).chain(by_tool).cloned()
    }

    /// The id of this item, if the client sees it as a tool call. An activity item is not shown as one.
    pub(super) fn launching_call(&self) -> Option<String> {
        self.id.clone().filter(|_| self.tool == "spawnAgent")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UsageParams<'a> {
    pub(super) thread_id: &'a str,
    pub(super) turn_id: &'a str,
    pub(super) token_usage: TokenUsage,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TokenUsage {
    /// The sum over the whole thread.
    pub(super) total: Tokens,
    /// The model's last request and reply.
    pub(super) last: Tokens,
    model_context_window: Option<u64>,
}

impl TokenUsage {
    pub(super) fn context(&self) -> ContextUse {
        ContextUse::new(self.last.in_context(), self.model_context_window)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanParams<'a> {
    pub(super) turn_id: &'a str,
    pub(super) plan: Vec<PlanStep>,
}

#[derive(Deserialize)]
pub(super) struct PlanStep {
    step: String,
    status: Open<StepStatus>,
}

impl From<PlanStep> for PlanItem {
    fn from(step: PlanStep) -> Self {
        let status = match step.status {
            Open::Known(StepStatus::Pending) | Open::Unknown(_) => PlanStatus::Pending,
            Open::Known(StepStatus::InProgress) => PlanStatus::InProgress,
            Open::Known(StepStatus::Completed) => PlanStatus::Completed,
        };
        Self::new(step.step, status)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RateLimitParams {
    pub(super) rate_limits: RateLimits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rerouted<'a> {
    pub(super) turn_id: &'a str,
    pub(super) from_model: String,
    pub(super) to_model: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resolved {
    pub(super) request_id: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ErrorParams {
    pub(super) error: TurnError,
    pub(super) will_retry: bool,
    pub(super) turn_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct McpStatus {
    pub(super) error: Option<String>,
}

/// An error or a warning.
#[derive(Deserialize)]
pub(super) struct Diagnostic {
    #[serde(alias = "summary")]
    pub(super) message: String,
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub(super) data: Vec<T>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) id: String,
}

#[derive(Deserialize)]
pub(super) struct ReadThread {
    pub(super) thread: SavedThread,
}

#[derive(Deserialize)]
pub(super) struct SavedThread {
    /// The file of its history.
    pub(super) path: PathBuf,
}

#[derive(Deserialize)]
pub(super) struct StartedTurn {
    pub(super) turn: Named,
}

/// A command that is still running.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terminal {
    pub(super) item_id: String,
    pub(super) process_id: String,
}
