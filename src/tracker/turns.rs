//! Turns: from a prompt to the queue, and to the one prompt in flight. [`running`](super::running) goes on from there.

use std::time::Instant;

use super::{
    Tracker,
    keys::PromptKeys,
    queue::{Lane, Queue},
    running::Running,
    steers::Steers,
};
use crate::messages::{
    Ack, Action, Basis, CommandKind, Ending, ErrorCode, EventKind, Failure, Fault, Feature, OpenTurn, Prompt, Schema,
    Ticket, TurnId, TurnKind, TurnRef, TurnState,
};

#[derive(Debug, Default)]
pub(super) struct Turns {
    last_id: u64,
    pub(super) queue: Queue,
    pub(super) steers: Steers,
    pub(super) keys: PromptKeys,
    pub(super) sent: Option<Sent>,
    pub(super) running: Option<Running>,
    /// From the present agent.
    pub(super) ends_seen: u64,
    /// When the last turn ended.
    pub(super) idle_since: Option<Instant>,
}

/// A prompt that the dialect has, and that the agent has not yet confirmed.
#[derive(Debug)]
pub(super) struct Sent {
    id: TurnId,
    pub(super) at: Instant,
    pub(super) cancelled: bool,
    schema: Option<Box<Schema>>,
}

pub(super) fn user(id: TurnId) -> TurnRef {
    TurnRef { id, kind: TurnKind::User }
}

impl Turns {
    pub(super) fn counting_from(last_id: u64, last_steer: u64) -> Self {
        Self { last_id, steers: Steers::counting_from(last_steer), ..Self::default() }
    }

    /// The `user` and `unowned` counts.
    pub(super) fn counts(&self) -> (u32, u32) {
        let runs = |kind| u32::from(self.running_ref().is_some_and(|turn| turn.kind == kind));
        (self.queue.len() as u32 + u32::from(self.sent.is_some()) + runs(TurnKind::User), runs(TurnKind::Unowned))
    }

    /// Whether no turn is open, and no steer can still become one.
    pub(super) fn is_empty(&self) -> bool {
        self.counts() == (0, 0) && self.steers.len() == 0
    }

    /// Whether the agent has nothing of ours that it works on, or may begin on.
    pub(super) fn is_between_turns(&self) -> bool {
        self.running.is_none() && self.sent.is_none() && self.steers.last_sent_at().is_none()
    }

    /// Names the turn, unless it has ended.
    pub(super) fn open_ref(&self, id: TurnId) -> Option<TurnRef> {
        let is_waiting = self.sent.as_ref().is_some_and(|sent| sent.id == id) || self.queue.contains(id);
        if is_waiting { Some(user(id)) } else { self.running_ref().filter(|turn| turn.id == id) }
    }

    pub(super) fn running_ref(&self) -> Option<TurnRef> {
        self.running.as_ref().map(|running| running.turn)
    }

    pub(super) fn with_running(&mut self, change: impl FnOnce(&mut Running)) {
        if let Some(running) = &mut self.running {
            change(running);
        }
    }

    pub(super) fn heard(&mut self, now: Instant) {
        self.with_running(|running| running.heard_at = now);
    }

    pub(super) fn list(&self) -> Vec<OpenTurn> {
        let running = self.running.iter().map(|running| OpenTurn {
            turn: running.turn,
            state: TurnState::Running,
            caused_by: running.caused_by.clone(),
        });
        let waiting = self.waiting().map(|id| OpenTurn { turn: user(id), state: TurnState::Queued, caused_by: None });
        running.chain(waiting).collect()
    }

    fn waiting(&self) -> impl Iterator<Item = TurnId> {
        self.sent.iter().map(|sent| sent.id).chain(self.queue.ids())
    }

    pub(super) fn next_id(&mut self) -> TurnId {
        self.last_id += 1;
        TurnId(self.last_id)
    }
}

impl Tracker {
    pub(super) fn submit(&mut self, mut prompt: Prompt) -> Result<TurnId, Fault> {
        prompt.check_not_blank()?;
        if !prompt.images.is_empty() {
            self.require(Feature::Images)?;
        }
        if prompt.schema.is_some() {
            self.require(Feature::TurnSchema)?;
        }
        let key = prompt.key.take();
        if let Some(key) = &key
            && let Some(first) = self.turns.keys.find(key)?
        {
            let ack = Ack { key: Some(key.clone()), repeated: true, ..Ack::of(CommandKind::Submit) };
            self.out.emit(Some(user(first)), ack.into());
            return Ok(first);
        }
        self.turns.queue.check_room_for(prompt.size())?;
        let id = self.turns.next_id();
        let altered = std::mem::take(&mut prompt.altered);
        if let Some(key) = &key {
            self.turns.keys.add(key.clone(), id);
        }
        let ack = Ack { prompt: Some(prompt.text.clone()), key, altered, ..Ack::of(CommandKind::Submit) };
        self.turns.queue.push(Lane::Submitted, id, prompt);
        self.out.emit(Some(user(id)), ack.into());
        Ok(id)
    }

    /// Takes in a turn of an agent that is gone, so that it can be ended.
    pub(super) fn restore_turn(&mut self, open: OpenTurn) {
        match open.state {
            TurnState::Running => self.start(open.turn, open.caused_by),
            TurnState::Queued => self.turns.queue.push(Lane::Submitted, open.turn.id, Prompt::default()),
        }
    }

    pub(super) fn check_turn_exists(&self, id: TurnId) -> Result<(), Fault> {
        match (self.config.numbering_base + 1..=self.turns.last_id).contains(&id.0) {
            true => Ok(()),
            false => Err(Fault::new(ErrorCode::NotOpen, format!("no turn '{id}'"))),
        }
    }

    pub(super) fn cancel(&mut self, id: TurnId) -> Result<(), Fault> {
        self.check_turn_exists(id)?;
        let Some(turn) = self.turns.open_ref(id) else {
            return Err(Fault::new(ErrorCode::NotOpen, format!("{id} has already ended")));
        };
        self.out.emit(Some(turn), Ack::of(CommandKind::Cancel).into());
        self.turns.steers.cancelled.add(id);
        if self.turns.queue.remove(id).is_some() {
            self.end_unstarted(id, Ending::cancelled(Basis::WITHDRAWN));
        } else if let Some(sent) = self.turns.sent.as_mut().filter(|sent| sent.id == id) {
            sent.cancelled = true;
        } else {
            self.interrupt();
        }
        Ok(())
    }

    pub(super) fn deliver_next(&mut self) {
        if self.turns.is_between_turns()
            && self.changes.are_settled()
            && self.agent.takes_prompts()
            && self.permit_allows_delivery()
            && let Some((id, prompt)) = self.turns.queue.pop()
        {
            if let Some(objection) = self.changes.objection() {
                let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, objection);
                self.end_unstarted(id, ending.clone());
                self.end_queued_turns(&ending);
                return self.changes.objection_heard();
            }
            self.agent.is_used = true;
            self.agent.was_prompted = true;
            self.turns.sent = Some(Sent { id, at: self.now, cancelled: false, schema: prompt.schema.clone() });
            self.out.actions.push(Action::Deliver(Ticket(id.0), prompt));
        }
    }

    pub(super) fn prompt_accepted(&mut self, ticket: Ticket) {
        let Some(sent) = self.turns.sent.take_if(|sent| sent.id.0 == ticket.0) else {
            // We had given up on that prompt, so what the agent does with it is its own turn.
            return self.open_unowned(None);
        };
        self.begin_user_turn(sent.id, sent.schema);
        if sent.cancelled {
            self.interrupt();
        }
    }

    pub(super) fn prompt_refused(&mut self, ticket: Ticket, ending: Ending) {
        if let Some(sent) = self.turns.sent.take_if(|sent| sent.id.0 == ticket.0) {
            self.end_unstarted(sent.id, ending);
        }
    }

    pub(super) fn give_up_on_sent(&mut self, ending: Ending) {
        if let Some(sent) = self.turns.sent.take() {
            self.out.actions.push(Action::Withdraw);
            self.end_unstarted(sent.id, ending);
        }
    }

    pub(super) fn end_all_turns(&mut self, ending: &Ending) {
        let own_reason = self.turns.running.as_mut().and_then(|running| running.given_up.take());
        self.end_running(own_reason.map_or_else(|| ending.clone(), |(reason, _)| reason));
        if let Some(sent) = self.turns.sent.take() {
            self.end_unstarted(sent.id, ending.clone());
        }
        self.end_queued_turns(ending);
    }

    pub(super) fn end_queued_turns(&mut self, ending: &Ending) {
        while let Some((id, _)) = self.turns.queue.pop() {
            self.end_unstarted(id, ending.clone());
        }
    }

    fn end_unstarted(&mut self, id: TurnId, Ending(end): Ending) {
        self.release_held_steers(id);
        self.out.emit(Some(user(id)), EventKind::TurnEnd(end));
    }
}
