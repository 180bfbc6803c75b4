//! What happens when Claude says nothing: a slow start, early cancels, lost keys and missing end markers.
//! None of these timers runs out in a turn that ends on a marker.

use std::time::{Duration, Instant};

use super::{
    Tui,
    dialogs::Dialog,
    run_state::RunState,
    submission::{SUBMIT, Submission},
    transcript::unrecorded,
};
use crate::{
    dialects::Effects,
    messages::{Basis, Ending, Failure, Observation},
};

const IDLE: Basis = Basis("fallback:idle");
const QUIET: Basis = Basis("fallback:quiet");

/// Claude writes its transcript on a 100 ms timer, so whatever is coming has come by then.
pub(super) const FLUSH: Duration = Duration::from_millis(250);
/// The same on a machine under load, for when the screen suggests that entries are still to come.
const SLOW_FLUSH: Duration = Duration::from_secs(2);
/// Between two presses of one key. Two quick Escs would open the rewind dialog.
const REPEAT: Duration = Duration::from_secs(1);
const MOST_RESUBMITS: u32 = 5;
/// How long a dialog that we cannot close, or a permission that no hook told of, may stay.
pub(super) const DIALOG_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Fallbacks {
    pub(super) last_byte: Option<Instant>,
    /// The last transcript entry or hook.
    pub(super) last_entry: Option<Instant>,
    /// When a fallback last looked at the screen and decided to wait.
    pub(super) last_look: Option<Instant>,
    pub(super) last_key: Option<Instant>,
    resubmits: u32,
    /// We recognised the composer before the latest command, so its absence now means something.
    pub(super) has_seen_composer: bool,
    /// Whether the last look at the start-up screen found the composer.
    pub(super) had_composer_at_startup: bool,
    /// How many looks in a row have found the same.
    pub(super) startup_looks: u32,
    pub(super) dialog: Option<Dialog>,
    /// When the last wait began that we tried to end with Esc.
    pub(super) escaped_block: Option<Instant>,
}

impl Fallbacks {
    pub(super) fn submitted(&mut self, now: Instant) {
        self.last_key = Some(now);
        self.resubmits = 0;
    }

    pub(super) fn interrupted(&mut self, now: Instant) {
        self.last_key = Some(now);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    /// Ready by the status file, where no terminal report follows it.
    Ready,
    StartupLook,
    /// A line waits for a subagent's launch, or for its last lines.
    Subagent,
    Request,
    /// The status file tells of a dialog that the screen did not show.
    DoubtedDialog,
    Editor,
    DialogOpen,
    DialogClosed,
    Blocked,
    Cancel,
    Unconfirmed,
    /// A prompt of Claude's own came to nothing.
    Announced,
    Idle,
    Quiet,
}

impl Tui {
    pub(super) fn next_due(&self) -> Option<(Instant, Due)> {
        let Fallbacks { last_byte, last_entry, last_look, last_key, .. } = self.fallbacks;
        let after = |since: Option<Instant>, wait, due| Some((since?.checked_add(wait)?, due));
        let resting = self.run_states.resting_since();
        if !self.is_ready {
            return [after(resting, FLUSH, Due::Ready), after(last_look, 2 * FLUSH, Due::StartupLook)]
                .into_iter()
                .flatten()
                .min();
        }
        let subagent = self.transcript.subagents.deadline().map(|at| (at, Due::Subagent));
        if self.transcript.subagents.holds_lines() {
            // The other timers mean that the transcript says nothing, which is not known yet.
            return subagent;
        }
        let rest = resting.and(resting.max(last_entry).max(last_key));
        let blocked = self.run_states.since(RunState::Blocked);
        let main = match (&self.fallbacks.dialog, &self.transcript.turn) {
            (Some(Dialog { closed: None, .. }), _) => after(last_key, REPEAT, Due::DialogOpen),
            (Some(Dialog { closed, .. }), _) => after(*closed, FLUSH, Due::DialogClosed),
            (_, Some(turn)) if turn.interrupted => after(last_key.max(last_look).max(resting), FLUSH, Due::Cancel),
            _ if !self.requests.is_empty() => None,
            _ if blocked.is_some() => after(blocked.max(self.requests.last_ended), DIALOG_PATIENCE, Due::Blocked),
            (_, Some(turn)) => {
                // A tool may run for any time without a word.
                let awaits_tool = !turn.answered && !turn.open_calls.is_empty();
                let silent_since = last_byte.max(last_entry).filter(|_| !awaits_tool);
                let quiet = after(silent_since, self.setup.timeouts.quiet, Due::Quiet);
                quiet.into_iter().chain(after(rest, self.setup.timeouts.idle, Due::Idle)).min()
            }
            _ if self.transcript.announced.is_some() => {
                let quiet = after(last_byte.max(last_entry), self.setup.timeouts.idle, Due::Announced);
                quiet.into_iter().chain(after(rest, SLOW_FLUSH, Due::Announced)).min()
            }
            _ if self.transcript.expected.is_some() => after(last_key.max(last_look), REPEAT, Due::Unconfirmed),
            _ => None,
        };
        let editor = self.submission.as_ref().and_then(Submission::deadline).map(|at| (at, Due::Editor));
        let request = self.requests.deadline().map(|at| (at, Due::Request));
        let doubted_dialog = after(self.status.doubted_at, FLUSH, Due::DoubtedDialog);
        [main, subagent, editor, request, doubted_dialog].into_iter().flatten().min()
    }

    pub(super) fn timeout(&mut self, now: Instant, effects: &mut Effects) {
        let Some((_, due)) = self.next_due().filter(|(at, _)| *at <= now) else {
            return;
        };
        if !matches!(due, Due::DoubtedDialog | Due::Subagent) {
            self.fallbacks.last_look = Some(now);
        }
        match due {
            Due::Ready => self.ready(effects),
            Due::StartupLook => self.look_at_startup(effects),
            Due::Subagent => self.transcript.stop_waiting_for_subagents(now, effects),
            Due::Request => {}
            Due::DoubtedDialog => self.weigh_status(now),
            Due::Editor => {
                if let Some(submission) = &mut self.submission {
                    submission.start_over();
                }
            }
            Due::DialogOpen => self.dialog_is_still_open(now, effects),
            Due::DialogClosed => self.dialog_closed(effects),
            Due::Blocked => self.still_blocked(now, effects),
            Due::Cancel => self.look_after_cancel(now, effects),
            Due::Unconfirmed => self.look_after_submit(now, effects),
            Due::Announced => self.transcript.announced = None,
            Due::Idle => self.transcript.end_without_marker(IDLE, effects),
            Due::Quiet if self.transcript.turn.as_ref().is_some_and(|turn| turn.answered) => {
                self.transcript.end_without_marker(QUIET, effects);
            }
            Due::Quiet => {
                self.fallbacks.last_byte = Some(now);
                let message = format!("Claude drew and logged nothing for {:?}", self.setup.timeouts.quiet);
                effects.observe(Observation::Stuck(Ending::failed(QUIET, Failure::Stalled, message)));
            }
        }
    }

    /// Cancelled before any output, Claude logs nothing and puts the prompt back in the composer.
    fn look_after_cancel(&mut self, now: Instant, effects: &mut Effects) {
        let rested = |wait| self.run_states.resting_since().is_some_and(|since| since + wait <= now);
        let is_restored =
            self.screen.composer_has_text() == Some(true) && !self.screen.quote().contains("esc to interrupt");
        let waited = |wait| self.fallbacks.last_key.is_some_and(|key| key + wait <= now);
        if is_restored || (rested(SLOW_FLUSH) && waited(SLOW_FLUSH)) {
            self.transcript.end_without_marker(IDLE, effects);
        } else if !rested(Duration::ZERO) && waited(REPEAT) {
            self.interrupt(now, effects);
        }
    }

    /// The typed prompt has no receipt and no entry yet.
    fn look_after_submit(&mut self, now: Instant, effects: &mut Effects) {
        let composer = self.screen.composer_has_text();
        let is_command = self.transcript.expects_command();
        let Some(expected) = &mut self.transcript.expected else {
            return;
        };
        let resting = self.run_states.resting_since();
        let has_worked = self.run_states.works_alone() || resting > self.fallbacks.last_key;
        expected.is_taken = composer.map_or(has_worked, |has_text| !has_text);
        let patience = if is_command { SLOW_FLUSH } else { self.setup.timeouts.idle };
        let has_rested = resting.and(resting.max(self.fallbacks.last_key)).is_some_and(|since| since + patience <= now);
        let undelivered = |reason| Ending::failed(IDLE, Failure::Undelivered, reason);

        if composer == Some(true) && self.fallbacks.resubmits < MOST_RESUBMITS {
            // The key was lost, or Claude wants a prompt that it has cleaned to be looked at again.
            self.fallbacks.resubmits += 1;
            effects.write(SUBMIT);
        } else if is_command && resting.is_some() && composer.is_none() && self.fallbacks.has_seen_composer {
            self.run_states.screen.note(Some(RunState::Dialog), now);
        } else if let Some(complaint) = expected.complaint.take_if(|_| has_rested && is_command) {
            self.transcript.refuse(undelivered(complaint), effects);
        } else if has_rested && expected.is_taken {
            self.transcript.abandon(unrecorded(IDLE), effects);
        } else if has_rested && is_command && has_worked {
            self.transcript.refuse(undelivered("Claude left the command in its composer".to_owned()), effects);
        }
    }
}
