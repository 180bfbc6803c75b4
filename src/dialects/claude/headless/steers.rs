//! Steers. Claude queues a message, and takes it in after the next tool. If the turn ends first, it begins another on it.
//!
//! In a running turn, Claude also says that it has started on a message that a hook has refused. Only the message's echo,
//! or its uuid on a later line, shows that it is in the conversation.

use super::{Headless, control::send, prompts::cancel_message, turn::HeadlessTurn, values::LifecycleState};
use crate::{
    dialects::Effects,
    messages::{Observation, Ticket},
};

/// A steer that Claude has neither taken nor given back.
#[derive(Debug)]
pub(super) struct SentSteer {
    ticket: Ticket,
    uuid: String,
    /// Whether we have asked Claude to drop it. Claude may have taken it before it reads that.
    is_wanted_back: bool,
}

impl Headless {
    pub(super) fn steer(&mut self, ticket: Ticket, text: String, effects: &mut Effects) {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_interrupted) else {
            return effects.observe(Observation::SteerReturned(ticket));
        };
        let uuid = uuid::Uuid::new_v4().to_string();
        turn.steers.push(uuid.clone());
        send(&self.user_message(&uuid, text, Vec::new()), effects);
        self.steers.push(SentSteer { ticket, uuid, is_wanted_back: false });
    }

    /// Each is named, since cancelling Claude's whole queue would also drop the news of its tasks.
    pub(super) fn take_back_steers(&mut self, effects: &mut Effects) {
        for steer in &mut self.steers {
            steer.is_wanted_back = true;
            cancel_message(&steer.uuid, effects);
        }
    }

    /// Claude has put the message with this uuid in the conversation.
    pub(super) fn message_taken(&mut self, uuid: &str, effects: &mut Effects) {
        let Some(SentSteer { ticket, uuid, is_wanted_back }) = self.take_steer(uuid) else {
            return;
        };
        let has_an_owner = |turn: &HeadlessTurn| turn.uuid.is_some() || turn.steers.contains(&uuid);
        if !self.turn.as_ref().is_some_and(has_an_owner) {
            let mut turn = HeadlessTurn::of(uuid, self.turn.take());
            turn.crossed_an_interrupt = is_wanted_back;
            self.turn = Some(turn);
        }
        effects.observe(Observation::SteerTaken(ticket));
        effects.end_moment();
    }

    pub(super) fn steer_progressed(&mut self, uuid: &str, state: LifecycleState, effects: &mut Effects) {
        use LifecycleState::*;
        match state {
            Started if self.turn.is_none() => self.message_taken(uuid, effects),
            Queued | Started => {}
            Completed | Cancelled | Discarded | Refused => {
                if let Some(steer) = self.take_steer(uuid) {
                    effects.observe(Observation::SteerReturned(steer.ticket));
                }
            }
        }
    }

    fn take_steer(&mut self, uuid: &str) -> Option<SentSteer> {
        let place = self.steers.iter().position(|steer| steer.uuid == uuid)?;
        Some(self.steers.remove(place))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use serde_json::json;

    use super::*;
    use crate::messages::Outcome;

    /// The real Claude gives this order only by chance, on a busy machine.
    #[test]
    fn a_steers_turn_that_our_late_interrupt_stops_is_cancelled() {
        for (is_cancelled, outcome) in [(true, Outcome::Cancelled), (false, Outcome::Error)] {
            let turn = HeadlessTurn::of("prompt".to_owned(), None);
            let mut claude = Headless { is_ready: true, turn: Some(turn), ..Headless::default() };
            let mut effects = Effects::default();
            claude.steer(Ticket(1), "Also this".to_owned(), &mut effects);
            let steer = claude.steers[0].uuid.clone();
            if is_cancelled {
                claude.interrupt(&mut effects);
            }
            let lines = [
                json!({ "type": "result", "subtype": "success", "user_message_uuids": ["prompt"] }),
                json!({ "type": "command_lifecycle", "command_uuid": steer, "state": "started" }),
                json!({
                    "type": "result",
                    "subtype": "error_during_execution",
                    "terminal_reason": "aborted_streaming",
                    "user_message_uuids": [steer],
                }),
            ];
            for line in lines {
                claude.read(line.to_string().as_bytes(), Instant::now(), &mut effects);
            }
            let outcomes = effects.observations.facts.iter().filter_map(|fact| match fact {
                Observation::TurnEnded(ending) => Some(ending.0.outcome),
                _ => None,
            });
            assert_eq!(Vec::from_iter(outcomes), [Outcome::Success, outcome]);
        }
    }
}
