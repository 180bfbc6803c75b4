//! The dialogs that only a person could answer. One at start-up fails the session, and a later one is closed.

use std::time::Instant;

use super::{
    ESCAPE, Tui,
    fallbacks::{DIALOG_PATIENCE, FLUSH},
    run_state::RunState,
};
use crate::{
    dialects::Effects,
    messages::{ErrorCode, Fault, Observation},
};

/// Text that marks a dialog at start-up, and what to do about it. The last rows catch those that we do not know.
const STARTUP_DIALOGS: [(&str, &str); 9] = [
    ("Choose the text style", "run `claude` once by hand to finish its first-run setup"),
    ("Select login method", "run `claude` once by hand and sign in"),
    ("Detected a custom API key", "run `claude` once by hand to accept the key, or unset ANTHROPIC_API_KEY"),
    (
        "New MCP server",
        "run `claude` by hand in this folder to decide, or give Claude the argument --strict-mcp-config",
    ),
    ("Settings Error", "repair the settings file that it names"),
    ("Enter to", BY_HAND),
    ("Esc to", BY_HAND),
    ("❯", BY_HAND),
    ("(y/n)", BY_HAND),
];
const BY_HAND: &str = "run `claude` by hand in this folder and answer it";

#[derive(Debug)]
pub(super) struct Dialog {
    quote: String,
    opened: Instant,
    pub(super) closed: Option<Instant>,
    /// The turn of the command that opened it ends when it has closed, unless it has a result by then.
    is_from_command: bool,
}

fn unanswered(quote: &str) -> String {
    format!("Claude opened a dialog, which was closed unanswered. The screen said: {quote}")
}

impl Tui {
    /// Most start-up dialogs show only on the screen. It must look the same thrice, since a resumed
    /// conversation that is being drawn can hold any words.
    pub(super) fn look_at_startup(&mut self, effects: &mut Effects) {
        let has_composer = self.screen.composer_has_text().is_some();
        let quote = self.screen.quote();
        let cure = STARTUP_DIALOGS.iter().find(|(sign, _)| quote.contains(sign)).map(|(_, cure)| *cure);
        let looks_the_same = has_composer == self.fallbacks.had_composer_at_startup && !quote.is_empty();
        let looks = if looks_the_same { self.fallbacks.startup_looks + 1 } else { 1 };
        self.fallbacks.had_composer_at_startup = has_composer;
        self.fallbacks.startup_looks = looks;
        // Other words may be a launcher's progress, so they get most of the time allowed.
        let out_of_time = 2 * FLUSH * looks >= self.setup.timeouts.startup / 4;
        if has_composer && looks > 3 {
            self.ready(effects);
        } else if !has_composer && looks > 3 && (cure.is_some() || out_of_time) {
            let message = format!("claude waits at a dialog; {}. The screen says: {quote}", cure.unwrap_or(BY_HAND));
            effects.observe(Observation::Failed(Fault::new(ErrorCode::Dialog, message)));
        }
    }

    /// Nobody can use a dialog, so it is read and closed.
    pub(super) fn watch_dialog(&mut self, now: Instant, effects: &mut Effects) {
        match (self.run_states.since(RunState::Dialog), &mut self.fallbacks.dialog) {
            (Some(_), None) => {
                let is_from_command = self.transcript.dialog_opened(effects) || self.has_command_just_ended(now);
                self.fallbacks.dialog =
                    Some(Dialog { quote: self.screen.quote(), opened: now, closed: None, is_from_command });
                self.fallbacks.last_key = Some(now);
                effects.write(ESCAPE);
            }
            (Some(_), Some(dialog)) => dialog.closed = None,
            (None, Some(dialog)) => _ = dialog.closed.get_or_insert(now),
            (None, None) => {}
        }
    }

    /// A command's output can reach us before the news of a dialog that it showed while it worked.
    fn has_command_just_ended(&self, now: Instant) -> bool {
        let is_recent = self.fallbacks.last_entry.is_some_and(|entry| now < entry + DIALOG_PATIENCE);
        self.last_typed_a_command && self.transcript.turn.is_none() && is_recent
    }

    pub(super) fn dialog_is_still_open(&mut self, now: Instant, effects: &mut Effects) {
        self.fallbacks.last_key = Some(now);
        match &self.fallbacks.dialog {
            Some(dialog) if dialog.opened + DIALOG_PATIENCE <= now => effects.observe(self.stuck_in_dialog()),
            _ => effects.write(ESCAPE),
        }
    }

    pub(super) fn dialog_closed(&mut self, effects: &mut Effects) {
        if let Some(Dialog { quote, is_from_command, .. }) = self.fallbacks.dialog.take() {
            let message = unanswered(&quote);
            let is_about_a_limit = std::mem::take(&mut self.transcript.offers_limit_options);
            match is_from_command {
                true => self.transcript.command_dialog_closed(message, effects),
                false if is_about_a_limit => {}
                false => effects.observe(Observation::Error(Fault::new(ErrorCode::Dialog, message))),
            }
        }
    }

    /// No hook has told of it, as with an MCP server's form. It gets one Esc.
    pub(super) fn still_blocked(&mut self, now: Instant, effects: &mut Effects) {
        self.requests.last_ended = Some(now);
        let since = self.run_states.since(RunState::Blocked);
        if std::mem::replace(&mut self.fallbacks.escaped_block, since) == since {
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
