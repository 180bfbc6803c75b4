//! What happens when Claude says nothing: start-up dialogs, early cancels, lost keys and missing end markers.
//! None of these timers runs out in a turn that ends on a marker.

use std::time::{Duration, Instant};

use super::{
    ESCAPE, Tui,
    mood::Mood,
    transcript::unrecorded,
    typist::{SUBMIT, Typist},
};
use crate::{
    dialects::Effects,
    messages::{Basis, Ending, ErrorCode, Failure, Fault, Observation},
};

const IDLE: Basis = Basis("fallback:idle");
const QUIET: Basis = Basis("fallback:quiet");

/// Claude writes its transcript on a 100 ms timer, so whatever is coming has come by then.
const FLUSH: Duration = Duration::from_millis(250);
/// The same on a machine under load, for when the screen suggests that entries are still to come.
const SLOW_FLUSH: Duration = Duration::from_secs(2);
/// Between two presses of one key. Two quick Escs would open the rewind dialog.
const REPEAT: Duration = Duration::from_secs(1);
const MOST_RESUBMITS: u32 = 5;
/// How long a dialog that we cannot close, or a permission that no hook told of, may stay.
const DIALOG_PATIENCE: Duration = Duration::from_secs(5);

/// Text that marks a dialog at start-up, and what to do about it. The last rows catch those that we do not know.
const STARTUP_DIALOGS: [(&str, &str); 9] = [
    ("Choose the text style", "run `claude` once by hand to finish its first-run setup"),
    ("Select login method", "run `claude` once by hand and sign in"),
    ("Detected a custom API key", "run `claude` once by hand to accept the key, or unset ANTHROPIC_API_KEY"),
    ("New MCP server", "run `claude` by hand in this folder to decide, or pass --strict-mcp-config"),
    ("Settings Error", "repair the settings file that it names"),
    ("Enter to", BY_HAND),
    ("Esc to", BY_HAND),
    ("❯", BY_HAND),
    ("(y/n)", BY_HAND),
];
const BY_HAND: &str = "run `claude` by hand in this folder and answer it";

#[derive(Debug, Default)]
pub(super) struct Nets {
    pub(super) last_byte: Option<Instant>,
    /// The last transcript entry or hook.
    pub(super) last_entry: Option<Instant>,
    /// When a net last looked at the screen and decided to wait.
    pub(super) last_look: Option<Instant>,
    last_key: Option<Instant>,
    resubmits: u32,
    /// We recognised the composer before the latest command, so its absence now means something.
    pub(super) has_seen_composer: bool,
    /// Start-up looks in a row that found the composer, or a dialog.
    looks_alike: (bool, u32),
    pub(super) dialog: Option<Dialog>,
    /// When the last wait began that we tried to end with Esc.
    escaped_block: Option<Instant>,
}

impl Nets {
    pub(super) fn submitted(&mut self, now: Instant) {
        (self.last_key, self.resubmits) = (Some(now), 0);
    }

    pub(super) fn interrupted(&mut self, now: Instant) {
        self.last_key = Some(now);
    }
}

#[derive(Debug)]
pub(super) struct Dialog {
    quote: String,
    opened: Instant,
    closed: Option<Instant>,
    /// The turn of the command that opened it ends when it has closed, unless it has a result by then.
    is_from_command: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    /// Ready by the status file, where no terminal report follows it.
    Ready,
    StartupLook,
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

fn unanswered(quote: &str) -> String {
    format!("Claude opened a dialog, which was closed unanswered. The screen said: {quote}")
}

impl Tui {
    pub(super) fn next_due(&self) -> Option<(Instant, Due)> {
        let Nets { last_byte, last_entry, last_look, last_key, .. } = self.nets;
        let after = |since: Option<Instant>, wait, due| Some((since?.checked_add(wait)?, due));
        let resting = self.moods.resting_since();
        if !self.is_ready {
            return [after(resting, FLUSH, Due::Ready), after(last_look, 2 * FLUSH, Due::StartupLook)]
                .into_iter()
                .flatten()
                .min();
        }
        let rest = resting.and(resting.max(last_entry).max(last_key));
        let blocked = self.moods.since(Mood::Blocked);
        let main = match (&self.nets.dialog, &self.transcript.turn) {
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
        let editor = self.typist.as_ref().and_then(Typist::deadline).map(|at| (at, Due::Editor));
        let request = self.requests.deadline().map(|at| (at, Due::Request));
        let doubted_dialog = after(self.status.doubted_at, FLUSH, Due::DoubtedDialog);
        [main, editor, request, doubted_dialog].into_iter().flatten().min()
    }

    pub(super) fn timeout(&mut self, now: Instant, effects: &mut Effects) {
        let Some((_, due)) = self.next_due().filter(|(at, _)| *at <= now) else {
            return;
        };
        if due != Due::DoubtedDialog {
            self.nets.last_look = Some(now);
        }
        match due {
            Due::Ready => self.ready(effects),
            Due::StartupLook => self.look_at_startup(effects),
            Due::Request => {}
            Due::DoubtedDialog => self.weigh_status(now),
            Due::Editor => self.typist.iter_mut().for_each(Typist::start_over),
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
                self.nets.last_byte = Some(now);
                let message = format!("Claude drew and logged nothing for {:?}", self.setup.timeouts.quiet);
                effects.observe(Observation::Stuck(Ending::failed(QUIET, Failure::Stalled, message)));
            }
        }
    }

    /// Most start-up dialogs show only on the screen. It must look the same thrice, since a resumed
    /// conversation that is being drawn can hold any words.
    fn look_at_startup(&mut self, effects: &mut Effects) {
        let (has_composer, quote) = (self.screen.composer_has_text().is_some(), self.screen.quote());
        let cure = STARTUP_DIALOGS.iter().find(|(sign, _)| quote.contains(sign)).map(|(_, cure)| *cure);
        let (had_composer, looks) = self.nets.looks_alike;
        let looks = if has_composer == had_composer && !quote.is_empty() { looks + 1 } else { 1 };
        self.nets.looks_alike = (has_composer, looks);
        // Other words may be a launcher's progress, so they get most of the time allowed.
        let out_of_time = 2 * FLUSH * looks >= self.setup.timeouts.startup / 4;
        if has_composer && looks > 3 {
            self.ready(effects);
        } else if !has_composer && looks > 3 && (cure.is_some() || out_of_time) {
            let message = format!("claude waits at a dialog; {}. The screen says: {quote}", cure.unwrap_or(BY_HAND));
            effects.observe(Observation::Failed(Fault::new(ErrorCode::Dialog, message)));
        }
    }

    /// Cancelled before any output, Claude logs nothing and puts the prompt back in the composer.
    fn look_after_cancel(&mut self, now: Instant, effects: &mut Effects) {
        let rested = |wait| self.moods.resting_since().is_some_and(|since| since + wait <= now);
        let is_restored =
            self.screen.composer_has_text() == Some(true) && !self.screen.quote().contains("esc to interrupt");
        let waited = |wait| self.nets.last_key.is_some_and(|key| key + wait <= now);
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
        let resting = self.moods.resting_since();
        let has_worked = self.moods.works_alone() || resting > self.nets.last_key;
        expected.is_taken = composer.map_or(has_worked, |has_text| !has_text);
        let patience = if is_command { SLOW_FLUSH } else { self.setup.timeouts.idle };
        let has_rested = resting.and(resting.max(self.nets.last_key)).is_some_and(|since| since + patience <= now);
        let undelivered = |reason| Ending::failed(IDLE, Failure::Undelivered, reason);

        if composer == Some(true) && self.nets.resubmits < MOST_RESUBMITS {
            // The key was lost, or Claude wants a prompt that it has cleaned to be looked at again.
            self.nets.resubmits += 1;
            effects.write(SUBMIT);
        } else if is_command && resting.is_some() && composer.is_none() && self.nets.has_seen_composer {
            self.moods.screen.note(Some(Mood::Dialog), now);
        } else if let Some(complaint) = expected.complaint.take_if(|_| has_rested && is_command) {
            self.transcript.refuse(undelivered(complaint), effects);
        } else if has_rested && expected.is_taken {
            self.transcript.abandon(unrecorded(IDLE), effects);
        } else if has_rested && is_command && has_worked {
            self.transcript.refuse(undelivered("Claude left the command in its composer".to_owned()), effects);
        }
    }

    /// Nobody can use a dialog, so it is read and closed.
    pub(super) fn watch_dialog(&mut self, now: Instant, effects: &mut Effects) {
        match (self.moods.since(Mood::Dialog), &mut self.nets.dialog) {
            (Some(_), None) => {
                let is_from_command = self.transcript.dialog_opened(effects);
                self.nets.dialog =
                    Some(Dialog { quote: self.screen.quote(), opened: now, closed: None, is_from_command });
                self.nets.last_key = Some(now);
                effects.write(ESCAPE);
            }
            (Some(_), Some(dialog)) => dialog.closed = None,
            (None, Some(dialog)) => _ = dialog.closed.get_or_insert(now),
            (None, None) => {}
        }
    }

    fn dialog_is_still_open(&mut self, now: Instant, effects: &mut Effects) {
        self.nets.last_key = Some(now);
        match &self.nets.dialog {
            Some(dialog) if dialog.opened + DIALOG_PATIENCE <= now => effects.observe(self.stuck_in_dialog()),
            _ => effects.write(ESCAPE),
        }
    }

    fn dialog_closed(&mut self, effects: &mut Effects) {
        if let Some(Dialog { quote, is_from_command, .. }) = self.nets.dialog.take() {
            let message = unanswered(&quote);
            match is_from_command {
                true => self.transcript.command_dialog_closed(message, effects),
                false if std::mem::take(&mut self.transcript.offers_limit_options) => {}
                false => effects.observe(Observation::Error(Fault::new(ErrorCode::Dialog, message))),
            }
        }
    }

    /// No hook has told of it, as with an MCP server's form. It gets one Esc.
    fn still_blocked(&mut self, now: Instant, effects: &mut Effects) {
        self.requests.last_ended = Some(now);
        let since = self.moods.since(Mood::Blocked);
        if std::mem::replace(&mut self.nets.escaped_block, since) == since {
            return effects.observe(self.stuck_in_dialog());
        }
        self.transcript.dialog_opened(effects);
        effects.write(ESCAPE);
        effects.observe(Observation::Error(Fault::new(ErrorCode::Dialog, unanswered(&self.screen.quote()))));
    }

    fn stuck_in_dialog(&self) -> Observation {
        let message =
            format!("claude waits at a dialog that only a person can answer. The screen says: {}", self.screen.quote());
        Observation::Failed(Fault::new(ErrorCode::Dialog, message))
    }
}
