//! Codex's account of a turn, in our terms: how it ended, and why it failed.

use serde::Deserialize;

use crate::{
    dialects::codex::{
        enumerations::{ErrorInfo, Open, TurnStatus},
        errors,
        outcome::{COMPLETED, FAILED, INTERRUPTED},
    },
    messages::{Ending, Failure, TaskStatus},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnReport {
    pub(super) id: String,
    #[serde(default)]
    pub(super) status: Open<TurnStatus>,
    error: Option<TurnError>,
    pub(super) duration_ms: Option<u64>,
}

/// What we have seen of a turn, beside Codex's report.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    pub(super) we_interrupted: bool,
    /// An item or a count of tokens has come from the model since the prompt.
    pub(super) model_replied: bool,
}

impl TurnReport {
    /// Stands for the report of a turn that ended without one.
    pub(super) fn missing() -> Self {
        Self { id: String::new(), status: Open::Known(TurnStatus::Failed), error: None, duration_ms: None }
    }

    pub(super) fn ending(&self, evidence: Evidence, limits: &RateLimits) -> Ending {
        let failed = |basis, otherwise: &str| match &self.error {
            Some(error) => {
                let resets_at = limits.resets_at().filter(|_| error.failure() == Failure::Exhausted);
                Ending::failed(basis, error.failure(), error.text()).resets_at(resets_at)
            }
            None => Ending::failed(basis, Failure::Api, otherwise),
        };
        match &self.status {
            Open::Known(TurnStatus::Completed) if evidence.model_replied && self.error.is_none() => {
                Ending::success(COMPLETED)
            }
            Open::Known(TurnStatus::Completed) => failed(FAILED, "codex ended the turn without a reply from the model"),
            Open::Known(TurnStatus::Interrupted) if evidence.we_interrupted => Ending::cancelled(INTERRUPTED),
            Open::Known(TurnStatus::Interrupted) => failed(INTERRUPTED, "codex interrupted the turn"),
            Open::Known(TurnStatus::Failed) => failed(FAILED, "the turn failed, and codex gave no reason"),
            status @ (Open::Known(TurnStatus::InProgress) | Open::Unknown(_)) => {
                let reason = self.error.as_ref().map(|error| format!(": {}", error.text())).unwrap_or_default();
                let failure = self.error.as_ref().map_or(Failure::Api, TurnError::failure);
                Ending::failed(FAILED, failure, format!("codex ended the turn with the status '{status}'{reason}"))
            }
        }
    }

    pub(super) fn task_status(&self) -> TaskStatus {
        match self.status {
            Open::Known(TurnStatus::Completed) => TaskStatus::Completed,
            Open::Known(TurnStatus::Interrupted) => TaskStatus::Stopped,
            Open::Known(TurnStatus::Failed | TurnStatus::InProgress) | Open::Unknown(_) => TaskStatus::Failed,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnError {
    message: String,
    additional_details: Option<String>,
    codex_error_info: Option<Open<ErrorInfo>>,
}

impl TurnError {
    pub(super) fn text(&self) -> String {
        let mut text = errors::readable(&self.message);
        if let Some(details) = &self.additional_details {
            text += &format!(" ({details})");
        }
        if let Some(Open::Unknown(info)) = &self.codex_error_info {
            text += &format!(" (codex calls this {info})");
        }
        text
    }

    /// The ending of a turn whose retries cannot help. Codex tries to refresh a login before its first retry.
    pub(super) fn rejection(&self) -> Option<Ending> {
        (self.failure() == Failure::Rejected).then(|| Ending::failed(FAILED, Failure::Rejected, self.cause()))
    }

    /// The message of a retry only counts the attempts.
    fn cause(&self) -> &str {
        self.additional_details.as_ref().unwrap_or(&self.message)
    }

    fn failure(&self) -> Failure {
        let by_text = || match errors::failure_of_text(&self.message) {
            Failure::Api => errors::failure_of_text(self.cause()),
            block => block,
        };
        let Some(Open::Known(info)) = self.codex_error_info else {
            return by_text();
        };
        match info {
            ErrorInfo::Unauthorized => Failure::Rejected,
            ErrorInfo::UsageLimitExceeded
            | ErrorInfo::RateLimitExceeded
            | ErrorInfo::ApiKeySpendLimitExceeded
            | ErrorInfo::ProjectSpendLimitExceeded
            | ErrorInfo::OrganizationSpendLimitExceeded => Failure::Exhausted,
            ErrorInfo::SessionBudgetExceeded => Failure::BudgetLimit,
            ErrorInfo::InferenceHookDenied | ErrorInfo::TooManyDenials => Failure::Halted,
            ErrorInfo::HttpConnectionFailed(http)
            | ErrorInfo::ResponseStreamConnectionFailed(http)
            | ErrorInfo::ResponseStreamDisconnected(http)
            | ErrorInfo::ResponseTooManyFailedAttempts(http) => {
                http.http_status_code.map_or_else(by_text, errors::failure_of_status)
            }
            ErrorInfo::BadRequest | ErrorInfo::Other => by_text(),
            ErrorInfo::ContextWindowExceeded
            | ErrorInfo::FlexUnavailable
            | ErrorInfo::ServerOverloaded
            | ErrorInfo::ModelNotFound
            | ErrorInfo::PolicyCapacityUnavailable
            | ErrorInfo::CyberPolicy
            | ErrorInfo::BioPolicy
            | ErrorInfo::MisalignmentPolicyViolation
            | ErrorInfo::InternalServerError
            | ErrorInfo::ThreadRollbackFailed
            | ErrorInfo::SandboxError
            | ErrorInfo::ActiveTurnNotSteerable {} => Failure::Api,
        }
    }
}

#[derive(Default, Deserialize)]
pub(super) struct RateLimits {
    primary: Option<RateWindow>,
    secondary: Option<RateWindow>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateWindow {
    used_percent: f64,
    resets_at: Option<u64>,
}

impl RateLimits {
    /// When the last of the full windows resets.
    fn resets_at(&self) -> Option<u64> {
        let full = self.primary.iter().chain(&self.secondary).filter(|window| window.used_percent >= 100.0);
        full.filter_map(|window| window.resets_at).max()
    }
}
