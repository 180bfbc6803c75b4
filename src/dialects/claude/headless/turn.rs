//! One running turn, and what its `result` means.

use super::line::Summary;
use crate::{
    dialects::{
        Effects,
        claude::content::{COMMAND, Message, Meter, api_failure, api_failure_in, halted},
    },
    messages::{Basis, Ending, Failure, Observation, Usage},
};

const RESULT: Basis = Basis("marker:result");

#[derive(Debug, Default)]
pub(super) struct Turn {
    /// Our message that began it, or that was folded into it.
    pub(super) uuid: Option<String>,
    pub(super) is_interrupted: bool,
    /// We interrupted it because its credential is refused.
    pub(super) is_rejected: bool,
    /// What a hook said when it refused the prompt.
    pub(super) blocked: Option<String>,
    /// What a hook said when it stopped the turn.
    pub(super) stop_reason: Option<String>,
    /// Why a local command or a compaction failed, which the result does not say.
    pub(super) command_error: Option<String>,
    /// The same for the subagent of a forked skill.
    pub(super) fork_failed: bool,
    pub(super) error_kind: Option<String>,
    pub(super) resets_at: Option<u64>,
    meter: Meter,
    /// Reported ahead of the result, so that a turn that never gets one still tells what it used.
    reported: Usage,
}

impl Turn {
    /// The turn of our message, which goes on from `earlier` if it was folded into one.
    pub(super) fn of(uuid: String, earlier: Option<Self>) -> Self {
        let Self { meter, reported, .. } = earlier.unwrap_or_default();
        Self { uuid: Some(uuid), meter, reported, ..Self::default() }
    }

    pub(super) fn count(&mut self, message: &Message, effects: &mut Effects) {
        let usage = self.meter.read(message);
        self.reported += usage;
        effects.observe(Observation::Used(usage));
    }

    pub(super) fn end(self, summary: Summary, earlier_cost: Option<f64>, effects: &mut Effects) {
        effects.observe(Observation::Used(summary.usage(earlier_cost).beyond(self.reported)));
        for denial in summary.permission_denials.iter().filter(|_| !self.is_interrupted) {
            effects.observe(Observation::Denied(denial.tool_name.clone()));
        }
        effects.observe(Observation::TurnEnded(self.ending(summary)));
    }

    /// Never by `subtype` alone: an API error arrives as "success", with `is_error` set.
    fn ending(self, summary: Summary) -> Ending {
        let Summary { subtype, is_error, terminal_reason, result, errors, .. } = summary;
        let was_aborted = terminal_reason.as_ref().is_some_and(|reason| reason.starts_with("aborted"))
            || (self.is_interrupted && subtype == "error_during_execution");
        // One that is unavailable is not named.
        let is_command =
            summary.local_command.is_some() || (summary.num_turns == Some(0) && self.command_error.is_some());
        let explanation =
            || if errors.is_empty() { result.clone().unwrap_or_else(|| subtype.clone()) } else { errors.join("; ") };
        match subtype.as_str() {
            _ if was_aborted && self.is_rejected => api_failure(
                Some(401),
                None,
                "the model's API refused the credential (401); check the key, or sign in again",
                None,
            ),
            _ if was_aborted => Ending::cancelled(Basis::INTERRUPTED),
            "error_max_turns" => Ending::failed(RESULT, Failure::TurnLimit, explanation()),
            "error_max_budget_usd" => Ending::failed(RESULT, Failure::BudgetLimit, explanation()),
            "error_max_structured_output_retries" => Ending::failed(RESULT, Failure::SchemaUnmet, explanation()),
            "success" if is_error => {
                api_failure(summary.api_error_status, self.error_kind.as_deref(), &explanation(), self.resets_at)
            }
            "success" if terminal_reason.as_deref() == Some("hook_stopped") => halted(self.stop_reason),
            "success" => match self.blocked.filter(|_| summary.num_turns == Some(0)) {
                Some(reason) => Ending::failed(Basis::BLOCKED, Failure::Undelivered, reason),
                None if is_command => match self.command_error {
                    None if !self.fork_failed => Ending::success(COMMAND).answer(result),
                    _ if self.is_interrupted => Ending::cancelled(Basis::INTERRUPTED),
                    Some(error) => Ending::failed(COMMAND, Failure::Api, error),
                    None => api_failure_in(&explanation(), None)
                        .unwrap_or_else(|| Ending::failed(COMMAND, Failure::Api, explanation())),
                },
                None => Ending::success(RESULT).answer(result).structured(summary.structured_output),
            },
            _ => Ending::failed(RESULT, Failure::Api, explanation()),
        }
    }
}
