//! Puts a prompt into the composer by way of Claude's external editor, which is us.
//!
//! A paste would be wrapped, its tabs expanded, and a leading `!` run. The editor route changes almost nothing,
//! and replaces whatever the composer held, such as a prompt restored by a cancel.

use std::time::{Duration, Instant};

use crate::{
    dialects::{CallId, Effect, Effects},
    messages::Ticket,
};

const OPEN_EDITOR: &[u8] = b"\x07";
/// Ctrl+x Enter. Unlike a bare Enter it ignores autocomplete and a trailing backslash.
pub(super) const SUBMIT: &[u8] = b"\x18\r";
/// Claude can draw its composer seconds before it listens, and drops the keys that come early.
const EDITOR_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Submission {
    pub(super) ticket: Ticket,
    pub(super) text: String,
    pub(super) stage: Stage,
}

#[derive(Debug)]
pub(super) enum Stage {
    Waiting,
    Opening {
        since: Instant,
    },
    /// A key sent before Claude has taken the keyboard back is lost.
    Editing {
        call: CallId,
        since: Instant,
        is_written: bool,
        is_back: bool,
    },
}

impl Submission {
    pub(super) fn new(ticket: Ticket, text: String) -> Self {
        Self { ticket, text, stage: Stage::Waiting }
    }

    /// Presses the next key, if it is time for one. Returns true when that was the last.
    pub(super) fn advance(&mut self, may_begin: bool, now: Instant, effects: &mut Effects) -> bool {
        match self.stage {
            Stage::Waiting if may_begin => {
                effects.write(OPEN_EDITOR);
                self.stage = Stage::Opening { since: now };
                false
            }
            Stage::Editing { is_written: true, is_back: true, .. } => {
                effects.write(SUBMIT);
                true
            }
            _ => false,
        }
    }

    /// Gives the prompt to the editor, if we asked for one. Returns whether we had.
    pub(super) fn editor_called(&mut self, call: CallId, now: Instant, effects: &mut Effects) -> bool {
        let is_awaited = matches!(self.stage, Stage::Opening { .. });
        if is_awaited {
            effects.request(Effect::Reply(call, Some(self.text.clone())));
            self.stage = Stage::Editing { call, since: now, is_written: false, is_back: false };
        }
        is_awaited
    }

    pub(super) fn call_ended(&mut self, ended: CallId, delivered: bool) {
        if let Stage::Editing { call, is_written, .. } = &mut self.stage {
            *is_written |= *call == ended && delivered;
        }
    }

    pub(super) fn keyboard_taken(&mut self) {
        if let Stage::Editing { is_back, .. } = &mut self.stage {
            *is_back = true;
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Waiting => None,
            Stage::Opening { since } | Stage::Editing { since, .. } => Some(since + EDITOR_PATIENCE),
        }
    }

    /// Safe at any stage: nothing has been submitted yet.
    pub(super) fn start_over(&mut self) {
        self.stage = Stage::Waiting;
    }
}
