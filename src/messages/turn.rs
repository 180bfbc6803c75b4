//! Turns, and how they end.

use std::{borrow::Cow, ops::AddAssign, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{TaskId, TurnId};

/// Names a turn on an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(clippy::exhaustive_structs, reason = "it only names a turn")]
pub struct TurnRef {
    /// The turn.
    pub id: TurnId,
    /// Who started it.
    pub kind: TurnKind,
}

/// Who started a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::exhaustive_enums, reason = "a turn has a prompt or has none")]
pub enum TurnKind {
    /// The client submitted it.
    User,
    /// The agent started it, for instance when a background task ended.
    Unowned,
}

/// A turn that has not ended, as `state` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OpenTurn {
    /// The turn.
    #[serde(flatten)]
    pub turn: TurnRef,
    /// Whether the agent has begun it.
    pub state: TurnState,
    /// The task that woke the agent.
    pub caused_by: Option<TaskId>,
}

/// How far an open turn has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnState {
    /// Waiting, or sent and not yet confirmed.
    Queued,
    /// The agent is working on it.
    Running,
}

/// The one ending of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TurnEnd {
    /// The evidence that the turn is over.
    pub basis: Basis<Cow<'static, str>>,
    /// How it went.
    pub outcome: Outcome,
    /// What this turn alone used.
    pub usage: Usage,
    /// What went wrong. Present exactly when the outcome is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The kind of error. Present exactly when the outcome is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// When an exhausted limit resets, in seconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
    /// The model that answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The answer, when a schema was asked for and met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The tools that were refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,
    /// The live tasks that the agent still waits for, such as a command that outlasted its timeout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<TaskId>,
    /// The final answer, whole. It has come as `text` too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// The absolute paths of the files that changed during the turn, as far as the agent's edit tools tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<PathBuf>,
    /// How full the model's context is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<ContextUse>,
}

impl TurnEnd {
    /// Overrules the agent, which took the turn for a success.
    pub(crate) fn fail(&mut self, failure: Failure, error: String) {
        self.outcome = Outcome::Error;
        self.failure = Some(failure);
        self.error = Some(error);
        self.structured = None;
    }
}

/// How full the model's context is, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContextUse {
    /// What the model's last request and reply came to.
    pub used: u64,
    /// The size of the context, where the agent tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
}

impl ContextUse {
    /// A reading.
    pub fn new(used: u64, limit: Option<u64>) -> Self {
        Self { used, limit }
    }
}

/// The evidence for a turn's end. Match it by prefix: `marker:`, `codex:`, `cancel:`, `fallback:` or `error`.
///
/// A dialect names its own with constants. One in an event may have been read from the wire, so it can own its text.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(clippy::exhaustive_structs, reason = "a dialect names its own bases")]
pub struct Basis<Text: AsRef<str> = &'static str>(pub Text);

impl<A: AsRef<str>, B: AsRef<str>> PartialEq<Basis<B>> for Basis<A> {
    fn eq(&self, other: &Basis<B>) -> bool {
        self.0.as_ref() == other.0.as_ref()
    }
}

impl Basis {
    /// The agent recorded an interruption.
    pub const INTERRUPTED: Self = Self("marker:interrupted");
    /// A hook of the user's, or a dialog, refused the prompt or stopped the turn.
    pub const BLOCKED: Self = Self("marker:blocked");
    /// A prompt was absorbed into this unowned turn, which goes on as that prompt's turn.
    pub const MERGED: Self = Self("marker:merged");
    /// Cancelled while still queued.
    pub const WITHDRAWN: Self = Self("cancel:withdrawn");
    /// The agent was silent for too long.
    pub const STALLED: Self = Self("fallback:stalled");
    /// The agent never confirmed the prompt.
    pub const UNMATCHED: Self = Self("fallback:unmatched");
    /// The time limit passed.
    pub const TIMEOUT: Self = Self("fallback:timeout");
    /// The session failed, or the agent refused the prompt.
    pub const ERROR: Self = Self("error");
}

/// How a turn went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::exhaustive_enums, reason = "a turn ends in one of these three ways")]
pub enum Outcome {
    /// The agent finished.
    Success,
    /// It did not; see [`TurnEnd::failure`].
    Error,
    /// It was interrupted or withdrawn.
    Cancelled,
}

/// Why a turn ended in an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// A usage limit, no credit, or a 429 that outlasted the retries.
    Exhausted,
    /// The credential was refused, or there is none.
    Rejected,
    /// The answer is missing or does not fit the schema.
    SchemaUnmet,
    /// The limit on model turns was reached.
    TurnLimit,
    /// The limit on cost was reached.
    BudgetLimit,
    /// Any other error from the model's API.
    Api,
    /// A hook, a dialog that nobody can answer, or the agent itself stopped the turn before its work was done.
    Halted,
    /// The prompt did not reach the model.
    Undelivered,
    /// The agent went silent.
    Stalled,
    /// The time limit passed.
    Timeout,
    /// The session ended first.
    Session,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// What a turn used, with the same meaning for every vendor. Zero means unreported, and is left off the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// The agent's own measure of the turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// Input tokens that were neither read from the cache nor written to it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub input_tokens: u64,
    /// Output tokens, reasoning included.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub output_tokens: u64,
    /// Input tokens read from the cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_read_tokens: u64,
    /// Input tokens written to the cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The agent's own estimate. We never compute one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// How many replies the model gave.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub model_turns: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// These counts less an earlier reading of the same counters. Duration and cost are kept as they are.
    pub fn beyond(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(earlier.cache_write_tokens),
            model_turns: self.model_turns.saturating_sub(earlier.model_turns),
            ..self
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.duration_ms = [self.duration_ms, more.duration_ms].into_iter().flatten().reduce(u64::saturating_add);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.model_turns = self.model_turns.saturating_add(more.model_turns);
        self.cost_usd = [self.cost_usd, more.cost_usd].into_iter().flatten().reduce(|a, b| a + b);
    }
}
