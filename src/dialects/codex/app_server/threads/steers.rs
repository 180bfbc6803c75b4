//! Steers. Codex's response to one says only that it is queued, so its item is the evidence that it has joined.

use serde_json::Value;

use super::Threads;
use crate::{
    dialects::{
        Effects,
        codex::app_server::outgoing::{ClientRequest, Purpose, Rpc, UserInput},
    },
    messages::{NoticeKind, Observation, Ticket},
};

/// A steer that Codex has not taken. It is returned when its turn ends, since Codex then drops it.
pub(super) struct SentSteer {
    pub(super) ticket: Ticket,
    client_id: String,
}

impl Threads {
    pub(in crate::dialects::codex::app_server) fn steer(
        &mut self,
        ticket: Ticket,
        input: Vec<UserInput<'_>>,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) {
        let Some(turn) = self.turns.get_mut(&self.root) else {
            return effects.observe(Observation::SteerReturned(ticket));
        };
        let turn_id = turn.id.as_deref().unwrap_or_default();
        let client_id = format!("{turn_id}:{}", ticket.0);
        let request = ClientRequest::Steer {
            thread_id: &self.root,
            expected_turn_id: turn_id,
            client_user_message_id: &client_id,
            input,
        };
        rpc.send(request, Purpose::Nothing, effects);
        turn.steers.push(SentSteer { ticket, client_id });
        turn.was_steered = true;
    }

    /// A message of the user's is now in the conversation.
    pub(super) fn message_recorded(&mut self, item: &Value, effects: &mut Effects) {
        let Some(turn) = self.turns.get_mut(&self.root) else {
            return;
        };
        turn.has_prompt = true;
        for steer in turn.steers.extract_if(.., |steer| item["clientId"] == steer.client_id) {
            // What the model has said so far is no reply to this.
            turn.has_reply = false;
            effects.observe(Observation::SteerTaken(steer.ticket));
        }
    }

    /// The model has begun something. A hook that refuses one steer does not stop a turn that has taken another.
    pub(super) fn model_went_on(&mut self, effects: &mut Effects) {
        let steered = self.turns.get_mut(&self.root).filter(|turn| turn.was_steered);
        if let Some(reason) = steered.and_then(|turn| turn.halt.take()?.0.error) {
            effects.notice(NoticeKind::Warning, reason);
        }
    }
}
