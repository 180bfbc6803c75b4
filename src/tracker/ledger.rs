//! What was open at some point of a stream, worked out from the events up to it.

use std::collections::BTreeMap;

use crate::messages::{
    Basis, Counts, Ending, Event, EventKind, Failure, Fault, OpenRequest, OpenTask, OpenTurn, OrphanEnd, Process,
    RequestId, RequestState, Resolution, State, TaskEnd, TaskId, TaskStart, TaskStatus, TurnId, TurnState,
};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Of the last event noted.
    pub(crate) seq: u64,
    counts: Counts,
    turns: BTreeMap<TurnId, OpenTurn>,
    tasks: BTreeMap<TaskId, OpenTask>,
    requests: BTreeMap<RequestId, OpenRequest>,
    orphans: BTreeMap<u32, Process>,
}

impl Ledger {
    pub(crate) fn note(&mut self, event: &Event) {
        (self.seq, self.counts) = (event.seq, event.outstanding);
        match (&event.kind, event.turn) {
            (EventKind::Ack(ack), _) if ack.request.is_some() => {
                if let Some(open) = ack.request.and_then(|id| self.requests.get_mut(&id)) {
                    open.state = RequestState::Answering;
                }
            }
            (EventKind::Ack(ack), Some(turn)) if !ack.repeated => {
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
    pub(crate) fn summary(&self) -> Event {
        let kind = EventKind::State(Box::new(self.state()));
        Event { seq: self.seq, outstanding: self.counts, ..Event::new(None, kind) }
    }

    /// The events that close a stream whose tracker can no longer do so.
    pub(crate) fn closing_events(&self, fault: Fault) -> Vec<Event> {
        let State { turns, tasks, input_requests, orphans } = self.state();
        let Ending(end) = Ending::failed(Basis::ERROR, Failure::Session, &fault.message);
        let requests = input_requests.into_iter().flatten().map(|OpenRequest { request, turn, task, .. }| {
            (turn, EventKind::InputResolved { request: request.id, reason: Resolution::Error, task })
        });
        let turns = turns.into_iter().map(|open| (Some(open.turn), EventKind::TurnEnd(end.clone())));
        let tasks = tasks.into_iter().map(|OpenTask { task, .. }| {
            (None, EventKind::TaskEnd(TaskEnd { task, status: TaskStatus::Failed, exit_code: None, output: None }))
        });
        let orphans = orphans.into_iter().flatten().map(|it| (None, EventKind::OrphanEnd(OrphanEnd::abandoned(it))));
        let Counts { orphan, input, .. } = self.counts;
        let outstanding = Counts { orphan: orphan.and(Some(0)), input: input.and(Some(0)), ..Counts::default() };
        let all = requests.chain([(None, EventKind::Error(fault))]).chain(turns).chain(tasks).chain(orphans);
        all.zip(self.seq + 1..)
            .map(|((turn, kind), seq)| Event { seq, outstanding, ..Event::new(turn, kind) })
            .collect()
    }

    fn state(&self) -> State {
        let mut turns = Vec::from_iter(self.turns.values().cloned());
        turns.sort_by_key(|open| open.state != TurnState::Running);
        State {
            turns,
            tasks: self.tasks.values().cloned().collect(),
            input_requests: self.counts.input.map(|_| self.requests.values().cloned().collect()),
            orphans: self.counts.orphan.map(|_| self.orphans.values().cloned().collect()),
        }
    }
}
