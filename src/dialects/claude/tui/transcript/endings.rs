//! How a turn of the model's ends, and on what evidence.

use super::{Transcript, TuiTurn};
use crate::{
    dialects::{
        Effects,
        claude::{api_error::ApiError, content::StopReason, tui::entry::Entry},
    },
    messages::{Basis, Ending, Failure, NoticeKind, Observation, Usage},
};

const MARKER: Basis = Basis("marker:turn_duration");
const RESTORED: Basis = Basis("cancel:restored");
/// How far a turn's reported duration may exceed the time between its entries.
const CLOCK_SLACK_MS: u64 = 250;
const STOPPED_BY_DIALOG: &str = "Claude opened a dialog that only a person can answer, and closing it stopped the turn";
const STOPPED_BY_OTHERS: &str =
    "the turn was interrupted, and not by the client: a hook can do that when it denies a tool";

/// The ending for a prompt that Claude took, and of which its transcript says nothing.
pub(in crate::dialects::claude::tui) fn unrecorded(basis: Basis) -> Ending {
    let message = "Claude took the prompt and came to rest, but recorded nothing of it, so the work may have been done; \
                   check that Claude can write to its transcript, and that the disk is not full";
    Ending::failed(basis, Failure::Stalled, message)
}

/// Why a reply that stopped for this reason is no whole answer, or `None` if it may be one.
fn what_cut_short(stop_reason: &str) -> Option<String> {
    use StopReason::*;
    let meaning = match stop_reason.parse() {
        // The model can have nothing to add to a tool's result.
        Ok(EndTurn | StopSequence | ToolUse) => return None,
        Ok(MaxTokens) => "the model's reply reached the limit on output",
        Ok(ModelContextWindowExceeded) => "the model's reply filled the context window",
        Ok(Refusal) => "the model refused to go on",
        Ok(PauseTurn | Compaction) => "the model paused its reply, and Claude did not resume it",
        Err(_) => "the model stopped for an unknown reason",
    };
    Some(format!("{meaning} (stop reason \"{stop_reason}\")"))
}

impl TuiTurn {
    /// Its ending when Claude marks it as over. Claude does that for some turns that did not reach an answer.
    fn ending_at_marker(&self) -> Ending {
        if let Some(halt) = &self.halt {
            return halt.clone();
        }
        if let Some(message) = self.stop_reason.as_deref().and_then(what_cut_short) {
            return Ending::failed(MARKER, Failure::Api, message);
        }
        match self.open_calls.first().filter(|_| !self.answered) {
            Some(call) => {
                Ending::failed(MARKER, Failure::Halted, format!("the turn ended before {} had returned", call.tool))
            }
            None => Ending::success(MARKER),
        }
    }
}

impl Transcript {
    pub(in crate::dialects::claude::tui) fn end(&mut self, ending: Ending, effects: &mut Effects) {
        if let Some(turn) = self.turn.take() {
            self.leave_foreground_subagents(effects);
            effects.observe(Observation::TurnEnded(turn.answer.complete(ending)));
        }
    }

    /// Ends a turn that is over by other evidence. It is a success only if its answer was complete.
    pub(in crate::dialects::claude::tui) fn end_without_marker(&mut self, basis: Basis, effects: &mut Effects) {
        let ending = match &self.turn {
            Some(TuiTurn { halt: Some(halt), .. }) => halt.clone(),
            Some(turn) if turn.answered => Ending::success(basis),
            Some(turn) if turn.interrupted => Ending::cancelled(RESTORED),
            Some(turn) if turn.awaits_entry => unrecorded(basis),
            _ => Ending::failed(basis, Failure::Stalled, "Claude stopped without finishing its answer"),
        };
        self.drops_stragglers = true;
        self.end(ending, effects);
    }

    pub(super) fn end_at_marker(&mut self, marker: &Entry<'_>, effects: &mut Effects) {
        let Some(turn) = &self.turn else {
            return;
        };
        let elapsed = || u64::try_from(marker.time()?.duration_since(turn.began?).as_millis()).ok();
        // After subagents, Claude counts from the prompt that launched them.
        let own = elapsed().filter(|own| marker.duration_ms > Some(own + CLOCK_SLACK_MS));
        effects.observe(Observation::Used(Usage { duration_ms: own.or(marker.duration_ms), ..Usage::default() }));
        self.await_tasks_of_goal(effects);
        self.end(turn.ending_at_marker(), effects);
    }

    /// Claude records every interruption as the user's, so only we know whether it was a cancel.
    pub(super) fn end_at_interruption(&mut self, effects: &mut Effects) {
        let halted = |message| Ending::failed(Basis::BLOCKED, Failure::Halted, message);
        let ending = match &self.turn {
            Some(turn) if turn.interrupted || self.is_recording => Ending::cancelled(Basis::INTERRUPTED),
            Some(turn) if turn.met_dialog => halted(STOPPED_BY_DIALOG),
            _ => halted(STOPPED_BY_OTHERS),
        };
        self.end(ending, effects);
    }

    pub(super) fn end_at_api_error(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        let text = entry.message.content.first_text();
        // A stream that is cut after a whole call: Claude runs the tool, and goes on.
        if entry.message.stop_reason.as_deref() == Some("tool_use") {
            return effects.notice(NoticeKind::Retry, text);
        }
        let kind = entry.error_kind();
        let cause = entry.error_cause();
        let error = ApiError {
            status: entry.api_error_status,
            kind: kind.as_deref(),
            cause: cause.as_deref(),
            text,
            resets_at: entry.resets_at(),
        };
        let ending = self.note_limit(error.ending());
        self.end(ending, effects);
    }

    /// Remembers a usage limit, and gives its reset time to a later ending that comes without one.
    pub(super) fn note_limit(&mut self, ending: Ending) -> Ending {
        if ending.0.failure != Some(Failure::Exhausted) {
            return ending;
        }
        self.offers_limit_options = true;
        let now = self.newest.and_then(|time| u64::try_from(time.as_second()).ok());
        self.resets_at = ending.0.resets_at.or(self.resets_at.filter(|time| Some(*time) > now));
        ending.resets_at(self.resets_at)
    }
}
