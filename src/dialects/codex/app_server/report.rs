//! Codex's account of a turn, in our terms: how it ended, and why it failed.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    dialects::codex::outcome::{COMPLETED, FAILED, INTERRUPTED},
    messages::{Ending, Failure, TaskStatus},
};

/// Codex asks us to refresh a token that we gave it, and says this when we do not.
const UNREFRESHED: &str = "auth refresh request failed";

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

    /// The ending of a turn whose retries cannot help. Codex tries to refresh a login before its first retry.
    pub(super) fn rejection(&self) -> Option<Ending> {
        let cause = self.additional_details.as_ref().unwrap_or(&self.message);
        (self.failure() == Failure::Rejected).then(|| Ending::failed(FAILED, Failure::Rejected, cause))
    }

    fn failure(&self) -> Failure {
        let info = &self.codex_error_info;
        let status = info.as_object().and_then(|named| named.values().next()?["httpStatusCode"].as_u64());
        match (info.as_str().unwrap_or_default(), status) {
            ("unauthorized", _) | (_, Some(401)) => Failure::Rejected,
            _ if self.text().contains(UNREFRESHED) => Failure::Rejected,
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
