//! Steers. Each ends exactly once, and the agent's own word decides whether it has joined its turn.
//!
//! A steer is held until its turn runs, and is then sent. The dialect reports it as taken or as returned, which can
//! happen after the turn's end. No prompt is delivered before that, so a steer that just missed is still the next turn.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    Tracker,
    queue::{Lane, MAX_QUEUED_PROMPTS},
};
use crate::messages::{
    Ack, Action, CommandKind, ErrorCode, EventKind, Fault, Feature, Prompt, SteerId, SteerState, Steered, Ticket,
    TurnId, TurnKind,
};

const MOST_OPEN_STEERS: usize = 1_000;
const MOST_OPEN_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Steers {
    last_id: u64,
    open: BTreeMap<SteerId, OpenSteer>,
    pub(super) cancelled: CancelledTurns,
}

/// The newest turns that the client has cancelled.
#[derive(Clone, Debug, Default)]
pub(super) struct CancelledTurns(BTreeSet<TurnId>);

impl CancelledTurns {
    pub(super) fn add(&mut self, turn: TurnId) {
        if self.0.len() == MAX_QUEUED_PROMPTS {
            self.0.pop_first();
        }
        self.0.insert(turn);
    }

    fn contains(&self, turn: &TurnId) -> bool {
        self.0.contains(turn)
    }
}

#[derive(Debug)]
struct OpenSteer {
    turn: TurnId,
    /// It is kept after it has been sent, since the agent may return it.
    text: String,
    sent_at: Option<Instant>,
}

impl Steers {
    pub(super) fn counting_from(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Takes in a steer of an agent that is gone, so that it can be dropped.
    pub(super) fn restore(&mut self, id: SteerId) {
        self.open.insert(id, OpenSteer { turn: TurnId(0), text: String::new(), sent_at: None });
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn list(&self) -> Vec<SteerId> {
        self.open.keys().copied().collect()
    }

    /// When the newest steer that the agent still has was sent.
    pub(super) fn last_sent_at(&self) -> Option<Instant> {
        self.open.values().filter_map(|steer| steer.sent_at).max()
    }

    fn held_for(&self, turn: TurnId) -> Vec<SteerId> {
        let held = self.open.iter().filter(|(_, steer)| steer.turn == turn && steer.sent_at.is_none());
        held.map(|(id, _)| *id).collect()
    }

    fn check_room_for(&self, text: &str) -> Result<(), Fault> {
        let bytes = text.len() + self.open.values().map(|steer| steer.text.len()).sum::<usize>();
        if self.open.len() >= MOST_OPEN_STEERS || bytes > MOST_OPEN_BYTES {
            let limit = format!("{MOST_OPEN_STEERS} steers or {} MiB", MOST_OPEN_BYTES >> 20);
            return Err(Fault::new(ErrorCode::TooLarge, format!("at most {limit} can be open")));
        }
        Ok(())
    }
}

impl Tracker {
    pub(super) fn steer(&mut self, turn: TurnId, text: String) -> Result<SteerId, Fault> {
        self.require(Feature::Steer)?;
        if text.trim().is_empty() {
            return Err(Fault::new(ErrorCode::BadPrompt, "steer needs a non-empty 'text'"));
        }
        self.check_turn_exists(turn)?;
        self.turns.steers.check_room_for(&text)?;
        self.turns.queue.check_room_for(text.len())?;

        self.turns.steers.last_id += 1;
        let id = SteerId(self.turns.steers.last_id);
        let open_turn = self.turns.open_ref(turn);
        let ack = Ack { steer: Some(id), prompt: Some(text.clone()), ..Ack::of(CommandKind::Steer) };
        self.out.emit(open_turn, ack.into());
        self.turns.steers.open.insert(id, OpenSteer { turn, text, sent_at: None });
        if open_turn.is_none() || self.turns.steers.cancelled.contains(&turn) {
            self.steer_missed(id);
        }
        Ok(id)
    }

    /// A prompt that the agent has yet to confirm may be merged into the running turn, so steers wait for that.
    pub(super) fn send_held_steers(&mut self) {
        let Some(running) = &self.turns.running else {
            return;
        };
        if running.interrupted || self.turns.sent.is_some() {
            return;
        }
        for (id, steer) in &mut self.turns.steers.open {
            if steer.turn == running.turn.id && steer.sent_at.is_none() {
                steer.sent_at = Some(self.now);
                let text = steer.text.clone();
                self.out.actions.push(Action::Steer { ticket: Ticket(id.0), text, ends_seen: self.turns.ends_seen });
            }
        }
    }

    pub(super) fn steer_taken(&mut self, Ticket(id): Ticket) {
        let id = SteerId(id);
        let Some(turn) = self.turn_of_sent_steer(id) else {
            return;
        };
        match self.turns.running_ref() {
            Some(running) if running.id == turn => self.end_steer(id, SteerState::Joined, None),
            // The agent has put it together with another message that missed the turn.
            Some(running) if running.kind == TurnKind::User => {
                self.end_steer(id, SteerState::Requeued, Some(running.id));
            }
            _ => {
                let new_turn = self.turns.next_id();
                self.end_steer(id, SteerState::Requeued, Some(new_turn));
                self.begin_user_turn(new_turn, None);
                if self.turns.steers.cancelled.contains(&turn) {
                    self.turns.steers.cancelled.add(new_turn);
                    self.interrupt();
                } else {
                    self.halt_on_old_permissions();
                }
            }
        }
    }

    pub(super) fn steer_returned(&mut self, Ticket(id): Ticket) {
        if self.turn_of_sent_steer(SteerId(id)).is_some() {
            self.steer_missed(SteerId(id));
        }
    }

    /// The turn is ending, and these never reached the agent.
    pub(super) fn release_held_steers(&mut self, turn: TurnId) {
        for id in self.turns.steers.held_for(turn) {
            self.steer_missed(id);
        }
    }

    pub(super) fn drop_all_steers(&mut self) {
        for id in self.turns.steers.list() {
            self.end_steer(id, SteerState::Dropped, None);
        }
    }

    fn turn_of_sent_steer(&self, id: SteerId) -> Option<TurnId> {
        self.turns.steers.open.get(&id).filter(|steer| steer.sent_at.is_some()).map(|steer| steer.turn)
    }

    fn steer_missed(&mut self, id: SteerId) {
        let Some(steer) = self.turns.steers.open.get_mut(&id) else {
            return;
        };
        if self.turns.steers.cancelled.contains(&steer.turn) {
            return self.end_steer(id, SteerState::Dropped, None);
        }
        let prompt = Prompt::from(std::mem::take(&mut steer.text));
        let new_turn = self.turns.next_id();
        self.turns.queue.push(Lane::Requeued, new_turn, prompt);
        self.end_steer(id, SteerState::Requeued, Some(new_turn));
    }

    fn end_steer(&mut self, id: SteerId, state: SteerState, as_turn: Option<TurnId>) {
        if let Some(steer) = self.turns.steers.open.remove(&id) {
            self.out.emit(self.turns.open_ref(steer.turn), EventKind::Steered(Steered { steer: id, state, as_turn }));
        }
    }
}
