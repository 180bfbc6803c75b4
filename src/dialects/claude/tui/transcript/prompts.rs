//! A prompt from its typing until its turn begins, and the turns that Claude begins by itself.

use jiff::Timestamp;

use super::{Transcript, TuiTurn};
use crate::{
    dialects::{
        Effects,
        claude::{
            notification::Origin,
            tui::{entry::Entry, prompt},
        },
    },
    messages::{Basis, Ending, NoticeKind, Observation, Ticket},
};

/// A prompt that has been typed, and whose turn has not begun.
#[derive(Debug)]
pub(in crate::dialects::claude::tui) struct TypedPrompt {
    pub(in crate::dialects::claude::tui) ticket: Ticket,
    pub(in crate::dialects::claude::tui) text: String,
    pub(super) prompt_id: Option<String>,
    /// What Claude said about it, if it is going nowhere.
    pub(in crate::dialects::claude::tui) complaint: Option<String>,
    /// It has left the composer, so Claude may be acting on it.
    pub(in crate::dialects::claude::tui) is_taken: bool,
}

impl Transcript {
    pub(in crate::dialects::claude::tui) fn expect(&mut self, ticket: Ticket, text: String) {
        self.expected = Some(TypedPrompt { ticket, text, prompt_id: None, complaint: None, is_taken: false });
    }

    /// Gives up on the typed prompt. Returns whether its turn has begun meanwhile.
    pub(in crate::dialects::claude::tui) fn withdraw(&mut self) -> bool {
        self.withdrawn.extend(self.expected.take().map(|expected| expected.text));
        self.turn.as_ref().is_some_and(|turn| turn.is_ours)
    }

    /// A client may send the same text again, and one of the two should run.
    pub(in crate::dialects::claude::tui) fn is_withdrawn(&self, text: &str) -> bool {
        self.withdrawn.iter().any(|withdrawn| prompt::is_same(withdrawn, text)) && !self.is_expected(text)
    }

    /// Claude appends a blocked prompt to the composer, where the next may be waiting. Gives that one back if so.
    pub(in crate::dialects::claude::tui) fn take_spoiled(&mut self, text: &str) -> Option<TypedPrompt> {
        let has_tail = |rest: &str| self.withdrawn.iter().any(|withdrawn| rest.ends_with(withdrawn));
        self.expected.take_if(|expected| text.strip_prefix(&expected.text).is_some_and(has_tail))
    }

    /// Takes a hook's word that Claude has accepted a prompt, which comes well before the entry.
    pub(in crate::dialects::claude::tui) fn receipt(&mut self, prompt_id: String, text: &str, effects: &mut Effects) {
        let is_busy = self.is_busy();
        match self.expected.as_mut().filter(|expected| prompt::is_same(&expected.text, text)) {
            Some(expected) => {
                if expected.text.trim() != text.trim() {
                    effects.notice(
                        NoticeKind::Warning,
                        "Claude changed whitespace, escapes or invisible characters in the prompt",
                    );
                }
                expected.prompt_id = Some(prompt_id.clone());
                if !is_busy {
                    self.accept(TuiTurn { awaits_entry: true, ..TuiTurn::default() }, effects);
                    self.last_prompt_id = Some(prompt_id);
                }
            }
            None if self.last_prompt_id.as_ref() != Some(&prompt_id) => self.announced = Some(prompt_id),
            None => {}
        }
    }

    pub(in crate::dialects::claude::tui) fn refuse(&mut self, ending: Ending, effects: &mut Effects) {
        if let Some(expected) = self.expected.take() {
            effects.observe(Observation::PromptRefused(expected.ticket, ending));
        }
    }

    /// Ends the typed prompt, and keeps Claude from starting on it later.
    pub(in crate::dialects::claude::tui) fn abandon(&mut self, ending: Ending, effects: &mut Effects) {
        self.withdrawn.extend(self.expected.as_ref().map(|expected| expected.text.clone()));
        self.refuse(ending, effects);
    }

    pub(in crate::dialects::claude::tui) fn is_expected(&self, text: &str) -> bool {
        self.expected.as_ref().is_some_and(|expected| prompt::is_same(&expected.text, text))
    }

    pub(super) fn accept(&mut self, turn: TuiTurn, effects: &mut Effects) {
        if let Some(expected) = self.expected.take() {
            // Claude takes prompts in order, so only a copy of this one can still come.
            self.withdrawn.retain(|withdrawn| prompt::is_same(withdrawn, &expected.text));
            self.turn = Some(TuiTurn { is_ours: true, ..turn });
            effects.observe(Observation::PromptAccepted(expected.ticket));
        }
    }

    pub(super) fn prompt(&mut self, entry: Entry<'_>, began: Option<Timestamp>, effects: &mut Effects) {
        let text = entry.message.content.first_text();
        let id = entry.turn_prompt_id.clone().or_else(|| entry.prompt_id.clone());
        let is_typed = matches!(entry.origin, None | Some(Origin::Human));
        let notification = self.notification(text).filter(|_| matches!(entry.origin, Some(Origin::TaskNotification)));
        if let Some(ended) = notification.as_ref().and_then(|notification| notification.ending(false)) {
            effects.observe(ended);
        }
        self.announced.take_if(|announced| id.as_ref() == Some(announced));
        if entry.queue_transcript_only {
            return;
        }

        if id.is_some() && id == self.last_prompt_id {
            if let Some(turn) = self.turn.as_mut().filter(|turn| turn.awaits_entry) {
                turn.awaits_entry = false;
                turn.began = began;
            }
            return;
        }
        // Without hooks there is no id to go by, and a command's entry has only its expansion.
        let is_ours = is_typed
            && self.expected.as_ref().is_some_and(|expected| match &expected.prompt_id {
                Some(known) => id.as_ref() == Some(known) || self.is_expected(text),
                None => self.is_expected(text) || self.expects_command(),
            });
        match &self.turn {
            Some(turn) if turn.awaits_entry && is_typed => return,
            // Several queued prompts can open one turn together.
            Some(turn) if !(turn.has_output || turn.interrupted || turn.awaits_entry || is_typed) => return,
            Some(turn) if !turn.has_output && is_ours => {}
            Some(_) => self.end_without_marker(Basis("fallback:superseded"), effects),
            None => {}
        }
        self.last_prompt_id = id;
        self.drops_stragglers = false;
        // A skill that forks leaves only its own name, and then its output.
        let is_fork = entry.turn_prompt_id.is_none() && is_typed && prompt::is_command(text);
        let turn = TuiTurn { began, ends_on_output: is_fork, ..TuiTurn::default() };
        if is_ours {
            self.accept(turn, effects);
        } else {
            // With hooks off nothing has blocked it, so the fallback for a cancel presses Esc.
            self.turn = Some(TuiTurn { interrupted: is_typed && self.is_withdrawn(text), ..turn });
            effects.observe(Observation::TurnOpened { caused_by: notification.map(|notification| notification.task) });
        }
    }
}
