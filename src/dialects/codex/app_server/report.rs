//! Codex's account of a turn, in our terms: how it ended, why it failed, what it used.

use serde::Deserialize;
use serde_json::Value;

use crate::messages::{Basis, Ending, Failure, TaskStatus, Usage};

const COMPLETED: Basis = Basis("codex:completed");
const INTERRUPTED: Basis = Basis("codex:interrupted");
const FAILED: Basis = Basis("codex:failed");

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnReport {
    pub(super) id: String,
    #[serde(default)]
    pub(super) status: Status,
    error: Option<TurnError>,
    pub(super) duration_ms: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Status {
    Completed,
    Interrupted,
    #[default]
    #[serde(other)]
    Failed,
}

impl TurnReport {
    pub(super) fn ending(&self, we_interrupted: bool, limits: &Limits) -> Ending {
        match (self.status, &self.error) {
            (Status::Completed, _) => Ending::success(COMPLETED),
            (Status::Interrupted, _) if we_interrupted => Ending::cancelled(INTERRUPTED),
            (Status::Interrupted, None) => Ending::failed(INTERRUPTED, Failure::Api, "codex interrupted the turn"),
            (Status::Interrupted, Some(error)) => Ending::failed(INTERRUPTED, error.failure(), error.text()),
            (Status::Failed, None) => Ending::failed(FAILED, Failure::Api, "the turn failed, and codex gave no reason"),
            (Status::Failed, Some(error)) => {
                let resets_at = limits.resets_at().filter(|_| error.failure() == Failure::Exhausted);
                Ending::failed(FAILED, error.failure(), error.text()).resets_at(resets_at)
            }
        }
    }

    pub(super) fn task_status(&self) -> TaskStatus {
        match self.status {
            Status::Completed => TaskStatus::Completed,
            Status::Interrupted => TaskStatus::Stopped,
            Status::Failed => TaskStatus::Failed,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnError {
    message: String,
    additional_details: Option<String>,
    /// An open set: a name, or an object that holds the details under its name.
    #[serde(default)]
    codex_error_info: Value,
}

impl TurnError {
    pub(super) fn text(&self) -> String {
        match &self.additional_details {
            Some(details) => format!("{} ({details})", self.message),
            None => self.message.clone(),
        }
    }

    fn failure(&self) -> Failure {
        let info = &self.codex_error_info;
        let status = info.as_object().and_then(|named| named.values().next()?["httpStatusCode"].as_u64());
        match (info.as_str().unwrap_or_default(), status) {
            ("unauthorized", _) | (_, Some(401)) => Failure::Rejected,
            ("usageLimitExceeded" | "rateLimitExceeded", _) | (_, Some(402 | 429)) => Failure::Exhausted,
            (name, _) if name.ends_with("SpendLimitExceeded") => Failure::Exhausted,
            ("sessionBudgetExceeded", _) => Failure::BudgetLimit,
            _ => Failure::Api,
        }
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Limits {
    primary: Option<Window>,
    secondary: Option<Window>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    used_percent: f64,
    resets_at: Option<u64>,
}

impl Limits {
    /// When the last of the full windows resets.
    fn resets_at(&self) -> Option<u64> {
        let full = self.primary.iter().chain(&self.secondary).filter(|window| window.used_percent >= 100.0);
        full.filter_map(|window| window.resets_at).max()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    /// Those of the cache included.
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let (read, written) = (tokens.cached_input_tokens, tokens.cache_write_input_tokens);
        Self {
            input_tokens: tokens.input_tokens.saturating_sub(read).saturating_sub(written),
            output_tokens: tokens.output_tokens,
            cache_read_tokens: read,
            cache_write_tokens: written,
            ..Self::default()
        }
    }
}
