//! What was open at some point of a stream, worked out from the events up to it.

use std::collections::BTreeMap;

use crate::messages::{
    Ack, Counts, Event, EventKind, OpenRequest, OpenTask, OpenTurn, Process, RequestId, RequestState, State, TaskId,
    TaskStart, TurnId, TurnState,
};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Of the last event noted.
    pub(super) seq: u64,
    counts: Counts,
    turns: BTreeMap<TurnId, OpenTurn>,
    tasks: BTreeMap<TaskId, OpenTask>,
    requests: BTreeMap<RequestId, OpenRequest>,
    orphans: BTreeMap<u32, Process>,
}

impl Ledger {
    pub(super) fn note(&mut self, event: &Event) {
        (self.seq, self.counts) = (event.seq, event.outstanding);
        match (&event.kind, event.turn) {
            (EventKind::Ack(Ack { request: Some(id), .. }), _) => {
                self.requests.entry(*id).and_modify(|open| open.state = RequestState::Answering);
            }
            (EventKind::Ack(_), Some(turn)) => {
                self.turns.entry(turn.id).or_insert(OpenTurn { turn, state: TurnState::Queued, caused_by: None });
            }
            (EventKind::TurnStart { caused_by }, Some(turn)) => {
                self.turns.insert(turn.id, OpenTurn { turn, state: TurnState::Running, caused_by: caused_by.clone() });
            }
            (EventKind::TurnEnd(_), Some(turn)) => _ = self.turns.remove(&turn.id),
            (EventKind::TaskStart(start), _) => {
                let TaskStart { task, summary, command } = start.clone();
                self.tasks.insert(task.id.clone(), OpenTask { task, summary, command });
            }
            (EventKind::TaskEnd(end), _) => _ = self.tasks.remove(&end.task.id),
            (EventKind::InputRequest { request, task }, turn) => {
                let (request, task) = (*request.clone(), task.clone());
                self.requests.insert(request.id, OpenRequest { request, turn, task, state: RequestState::Pending });
            }
            (EventKind::InputResolved { request, .. }, _) => _ = self.requests.remove(request),
            (EventKind::OrphanStart { process }, _) => _ = self.orphans.insert(process.pid, process.clone()),
            (EventKind::OrphanEnd(end), _) => _ = self.orphans.remove(&end.process.pid),
            _ => {}
        }
    }

    /// The `state` event that could stand in for all that was noted.
    pub(super) fn summary(&self) -> Event {
        let mut turns = Vec::from_iter(self.turns.values().cloned());
        turns.sort_by_key(|open| open.state != TurnState::Running);
        let state = State {
            turns,
            tasks: self.tasks.values().cloned().collect(),
            input_requests: self.counts.input.map(|_| self.requests.values().cloned().collect()),
            orphans: self.counts.orphan.map(|_| self.orphans.values().cloned().collect()),
        };
        let kind = EventKind::State(Box::new(state));
        Event { seq: self.seq, turn: None, outstanding: self.counts, kind, reference: None }
    }
}
