//! The state of a session at some point of its stream, worked out from the events up to it.

use std::collections::BTreeMap;

use super::keys::PromptKeys;
use crate::messages::{
    Ack, Counts, Event, EventKind, OpenRequest, OpenTask, OpenTurn, Outcome, Process, RequestId, RequestState, State,
    TaskId, TurnId, TurnRef, TurnState,
};

/// A fold of a session's events: what is open after them, and how far the numbering has come.
///
/// [`Tracker::resume`](super::Tracker::resume) goes on from one.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    seq: u64,
    at: Option<u64>,
    counts: Counts,
    pub(super) session_id: Option<String>,
    pub(super) last_turn: u64,
    pub(super) last_request: u64,
    pub(super) keys: PromptKeys,
    pub(super) spent_usd: f64,
    /// Whether the model has answered, so that the agent has the conversation in its history.
    pub(super) is_saved: bool,
    turns: BTreeMap<TurnId, OpenTurn>,
    tasks: BTreeMap<TaskId, OpenTask>,
    requests: BTreeMap<RequestId, OpenRequest>,
    orphans: BTreeMap<u32, Process>,
}

impl Snapshot {
    /// The state before the first event of a session whose numbers count up from this one.
    pub(crate) fn starting_at(base: u64) -> Self {
        Self { seq: base, last_turn: base, last_request: base, ..Self::default() }
    }

    /// The `seq` of the last event.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// Takes the next event.
    pub fn note(&mut self, event: &Event) {
        self.seq = event.seq;
        self.at = event.at.or(self.at);
        self.counts = event.outstanding;
        self.last_turn = self.last_turn.max(event.turn.map_or(0, |turn| turn.id.0));
        match (&event.kind, event.turn) {
            (EventKind::Ready(ready), _) => self.session_id = Some(ready.session_id.clone()),
            (EventKind::Session { session_id }, _) => self.session_id = Some(session_id.clone()),
            (EventKind::Ack(ack), turn) => self.note_ack(ack, turn),
            (EventKind::TurnStart { caused_by }, Some(turn)) => {
                self.turns.insert(turn.id, OpenTurn { turn, state: TurnState::Running, caused_by: caused_by.clone() });
            }
            (EventKind::Text { .. } | EventKind::ToolUse(_), _) => self.is_saved = true,
            (EventKind::TurnEnd(end), Some(turn)) => {
                self.turns.remove(&turn.id);
                self.spent_usd += end.usage.cost_usd.unwrap_or(0.0);
                self.is_saved |= end.outcome == Outcome::Success;
            }
            (EventKind::TaskStart(start), _) => {
                self.tasks.insert(start.task.id.clone(), start.clone().into());
            }
            (EventKind::TaskEnd(end), _) => _ = self.tasks.remove(&end.task.id),
            (EventKind::InputRequest { request, task }, turn) => {
                self.last_request = self.last_request.max(request.id.0);
                let open =
                    OpenRequest { request: *request.clone(), turn, task: task.clone(), state: RequestState::Pending };
                self.requests.insert(request.id, open);
            }
            (EventKind::InputResolved { request, .. }, _) => _ = self.requests.remove(request),
            (EventKind::OrphanStart { process }, _) => _ = self.orphans.insert(process.pid, process.clone()),
            (EventKind::OrphanEnd(end), _) => _ = self.orphans.remove(&end.process.pid),
            _ => {}
        }
    }

    fn note_ack(&mut self, ack: &Ack, turn: Option<TurnRef>) {
        if let Some(id) = ack.request {
            self.requests.entry(id).and_modify(|open| open.state = RequestState::Answering);
        } else if let Some(turn) = turn.filter(|_| !ack.repeated) {
            self.turns.entry(turn.id).or_insert(OpenTurn { turn, state: TurnState::Queued, caused_by: None });
            if let Some(key) = &ack.key {
                self.keys.add(key.clone(), turn.id);
            }
        }
    }

    /// Everything that is open.
    pub fn state(&self) -> State {
        let mut turns = Vec::from_iter(self.turns.values().cloned());
        turns.sort_by_key(|open| open.state != TurnState::Running);
        State {
            turns,
            tasks: self.tasks.values().cloned().collect(),
            input_requests: self.counts.input.map(|_| self.requests.values().cloned().collect()),
            orphans: self.counts.orphan.map(|_| self.orphans.values().cloned().collect()),
        }
    }

    pub(crate) fn has_ended(&self, turn: TurnId) -> bool {
        turn.0 <= self.last_turn && !self.turns.contains_key(&turn)
    }

    /// The `state` event that could stand in for all that was noted.
    pub(crate) fn as_event(&self) -> Event {
        let kind = EventKind::State(Box::new(self.state()));
        Event { seq: self.seq, at: self.at, outstanding: self.counts, ..Event::new(None, kind) }
    }
}

impl<'a> FromIterator<&'a Event> for Snapshot {
    fn from_iter<I: IntoIterator<Item = &'a Event>>(events: I) -> Self {
        let mut snapshot = Self::default();
        for event in events {
            snapshot.note(event);
        }
        snapshot
    }
}
