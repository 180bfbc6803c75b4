//! A prompt from its sending until Claude starts on it, which is how a turn is known to be ours.

use serde_json::{Value, json};

use super::{
    Headless,
    control::{Purpose, send},
    line::Lifecycle,
    turn::HeadlessTurn,
    turn_schema::OwedAnswer,
    values::LifecycleState,
};
use crate::{
    dialects::{Effects, claude::schedule::WakeSource},
    messages::{Basis, Ending, Failure, Image, Observation, Prompt, Ticket},
};

/// A message of ours that Claude has not started on.
#[derive(Debug)]
pub(super) struct SentPrompt {
    ticket: Ticket,
    pub(super) uuid: String,
    owed_answer: Option<OwedAnswer>,
}

fn image_block(image: &Image) -> Value {
    json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type(), "data": image.base64() } })
}

/// Takes a message out of Claude's queue, if it is still there.
pub(super) fn cancel_message(uuid: &str, effects: &mut Effects) {
    // Under an id that is not a number, so that a Claude that does not know the request is no error.
    let request = json!({ "subtype": "cancel_async_message", "message_uuid": uuid });
    send(&json!({ "type": "control_request", "request_id": uuid, "request": request }), effects);
}

impl Headless {
    pub(super) fn deliver(&mut self, ticket: Ticket, prompt: Prompt, effects: &mut Effects) {
        if !self.missing_proofs.is_empty() {
            self.held_prompt = Some((ticket, prompt));
            return;
        }
        let Prompt { text, images, documents, schema, .. } = prompt;
        if let Some(listings) = &mut self.listings {
            listings.prompt_sent(&text);
        }
        if schema.is_some() && self.has_session_schema {
            let why = "claude does not support a 'schema' for one turn beside the session's own schema";
            let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, why);
            return effects.observe(Observation::PromptRefused(ticket, ending));
        }
        if schema.is_some() && !self.has_stop_hook {
            self.has_stop_hook = true;
            self.request(Purpose::Order, self.declaration(), effects);
        }
        let owed_answer = schema.map(OwedAnswer::new);
        let mut attachments = Vec::from_iter(images.iter().map(image_block));
        // Claude looks for commands and mentions only in the last block.
        attachments.extend(documents.iter().map(|document| json!({ "type": "text", "text": document.tagged() })));
        attachments.extend(owed_answer.iter().map(|owed| json!({ "type": "text", "text": owed.instruction() })));
        let uuid = uuid::Uuid::new_v4().to_string();
        send(&self.user_message(&uuid, text, attachments), effects);
        self.prompt = Some(SentPrompt { ticket, uuid, owed_answer });
    }

    /// A message whose text follows these blocks.
    pub(super) fn user_message(&self, uuid: &str, text: String, mut blocks: Vec<Value>) -> Value {
        let content = if blocks.is_empty() {
            Value::String(text)
        } else {
            blocks.push(json!({ "type": "text", "text": text }));
            Value::Array(blocks)
        };
        // `client_composed` turns off `/command` and `@file`.
        let mut message =
            json!({ "type": "user", "uuid": uuid, "client_composed": self.is_literal, "message": { "role": "user" } });
        message["message"]["content"] = content;
        message
    }

    pub(super) fn withdraw(&mut self, effects: &mut Effects) {
        self.held_prompt = None;
        match self.prompt.take() {
            Some(SentPrompt { uuid, .. }) => {
                cancel_message(&uuid, effects);
                self.withdrawn.insert(uuid);
            }
            // Its acceptance was on the way to the tracker.
            None if self.turn.as_ref().is_some_and(|turn| turn.uuid.is_some()) => self.interrupt(effects),
            None => {}
        }
    }

    /// Claude has started on this message, which is too late to take back if it was withdrawn.
    pub(super) fn stop_if_withdrawn(&mut self, uuid: &str, effects: &mut Effects) {
        if self.withdrawn.remove(uuid) {
            self.turn.get_or_insert_default();
            effects.observe(Observation::TurnOpened { caused_by: None });
            self.interrupt(effects);
        }
    }

    pub(super) fn accept(&mut self, effects: &mut Effects) {
        if let Some(SentPrompt { ticket, uuid, owed_answer }) = self.prompt.take() {
            let mut turn = HeadlessTurn::of(uuid, self.turn.take());
            turn.owed_answer = owed_answer;
            self.turn = Some(turn);
            effects.observe(Observation::PromptAccepted(ticket));
            effects.end_moment();
        }
    }

    pub(super) fn lifecycle(&mut self, line: &Lifecycle<'_>, effects: &mut Effects) {
        self.reports_lifecycle = true;
        let ours = self.prompt.as_ref().filter(|prompt| prompt.uuid == line.command_uuid).map(|prompt| prompt.ticket);
        if let Ok(state) = line.state.parse() {
            self.steer_progressed(&line.command_uuid, state, effects);
        }
        match line.state.parse() {
            Ok(LifecycleState::Started) => {
                self.started(line, effects);
                if ours.is_some() {
                    self.accept(effects);
                }
            }
            Ok(LifecycleState::Cancelled | LifecycleState::Discarded | LifecycleState::Refused) => {
                self.withdrawn.remove(line.command_uuid.as_ref());
                if let Some(ticket) = ours {
                    let ending =
                        Ending::failed(Basis::ERROR, Failure::Undelivered, format!("Claude {} the prompt", line.state));
                    effects.observe(Observation::PromptRefused(ticket, ending));
                    self.prompt = None;
                }
            }
            Ok(LifecycleState::Completed) => {
                self.withdrawn.remove(line.command_uuid.as_ref());
                // A turn has taken it in, so it must not be left to time out as undelivered.
                if let Some(ticket) = ours {
                    let message = "Claude completed the prompt without showing a turn for it";
                    effects.observe(Observation::PromptRefused(
                        ticket,
                        Ending::failed(Basis::ERROR, Failure::Api, message),
                    ));
                    self.prompt = None;
                }
            }
            Ok(LifecycleState::Queued) | Err(_) => effects.observe(Observation::Activity),
        }
    }

    fn started(&mut self, line: &Lifecycle<'_>, effects: &mut Effects) {
        self.stop_if_withdrawn(&line.command_uuid, effects);
        if line.wakeup_source == Some(WakeSource::Schedule)
            && let Some(time) = line.written_at.as_ref().and_then(|time| time.parse().ok())
        {
            self.open_turn(effects);
            self.schedule.fired(time, effects);
        }
    }

    /// Claude is working, and has not said on which message.
    pub(super) fn open_turn(&mut self, effects: &mut Effects) {
        let could_be_its_own = self.reports_lifecycle || self.has_history || !self.tasks.is_empty();
        match (&self.turn, &self.prompt) {
            (Some(_), _) => {}
            (None, Some(_)) if !could_be_its_own => self.accept(effects),
            (None, _) => {
                let caused_by = self.tasks.take_cause(effects);
                self.turn = Some(HeadlessTurn::default());
                effects.observe(Observation::TurnOpened { caused_by });
            }
        }
    }
}
