//! A stored session's line to its owner. No prompt or steer reaches the agent before the owner has committed its cause.
//!
//! So whoever takes over after a crash knows which turn may have started, and runs only the others.

use std::{collections::VecDeque, sync::Arc};

use actix::prelude::*;
use tokio::sync::mpsc;

use super::tracker::TrackerActor;
use crate::{
    actors::{agent::dialect::Actions, message},
    journal::credits::Credit,
    messages::{Action, Event, Fault, TurnId},
    sys::keeper::Deadline,
    tracker::{Memo, SessionStatus, Succession, Tracker},
};

/// What an owner adds to a session.
#[derive(Clone)]
pub(crate) struct Recording {
    pub(crate) succession: Arc<Succession>,
    pub(crate) recorder: mpsc::UnboundedSender<Record>,
    /// When the keeper kills the agent, unless the owner has moved it.
    pub(crate) deadline: Arc<Deadline>,
}

/// All that one cause has changed.
pub(crate) struct Record {
    pub(crate) events: Vec<Event>,
    /// Present if it may have changed.
    pub(crate) memo: Option<Memo>,
    pub(crate) status: SessionStatus,
    /// The turn whose prompt is about to go to the agent.
    pub(crate) delivered: Option<TurnId>,
    pub(crate) gate: Option<Gate>,
    pub(crate) closed: Option<Result<(), Fault>>,
    /// It is refunded once the record is committed, so a slow database slows the agent.
    _credit: Option<Credit>,
}

/// Actions wait behind it. Gates are opened in the order of their records.
pub(crate) struct Gate(Addr<TrackerActor>);

impl Gate {
    pub(crate) fn open(self) {
        self.0.do_send(GateOpened);
    }
}

struct GateOpened;
message!(GateOpened);

pub(crate) struct Recorder {
    records: mpsc::UnboundedSender<Record>,
    pub(super) deadline: Arc<Deadline>,
    /// The actions behind each gate, the oldest gate first.
    held: VecDeque<Vec<Action>>,
    /// Whether the next record is to carry a gate.
    needs_gate: bool,
    delivered: Option<TurnId>,
    recorded_status: Option<SessionStatus>,
}

impl Recorder {
    pub(super) fn new(Recording { recorder, deadline, .. }: Recording) -> Self {
        Self {
            records: recorder,
            deadline,
            held: VecDeque::new(),
            needs_gate: false,
            delivered: None,
            recorded_status: None,
        }
    }

    /// Gives the actions that may go to the agent now. The others keep their order.
    pub(super) fn pass(&mut self, actions: Vec<Action>) -> Vec<Action> {
        let mut free = Vec::new();
        for action in actions {
            if let Action::Deliver(ticket, _) = &action {
                self.delivered = Some(TurnId(ticket.0));
            }
            if matches!(action, Action::Deliver(..) | Action::Steer { .. })
                && !std::mem::replace(&mut self.needs_gate, true)
            {
                self.held.push_back(Vec::new());
            }
            self.held.back_mut().unwrap_or(&mut free).push(action);
        }
        free
    }

    /// Whether the agent has yet to be given something that the tracker takes for sent.
    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// The actions were for an agent that has gone, and their turns have ended. Their gates will still be opened.
    pub(super) fn forget_held(&mut self) {
        for actions in &mut self.held {
            actions.clear();
        }
    }

    pub(super) fn record(
        &mut self,
        events: &[Event],
        credit: Option<Credit>,
        tracker: &Tracker,
        ctx: &Context<TrackerActor>,
    ) {
        let status = tracker.status();
        let closed = tracker.closed().cloned();
        let has_new_status = self.recorded_status.replace(status) != Some(status);
        if events.is_empty() && !self.needs_gate && !has_new_status && closed.is_none() {
            return;
        }
        let is_only_deltas = !events.is_empty() && events.iter().all(|event| event.kind.is_delta());
        _ = self.records.send(Record {
            events: events.to_vec(),
            memo: (!is_only_deltas && tracker.has_opened()).then(|| tracker.memo()),
            status,
            delivered: self.delivered.take(),
            gate: std::mem::take(&mut self.needs_gate).then(|| Gate(ctx.address())),
            closed,
            _credit: credit,
        });
    }
}

impl Handler<GateOpened> for TrackerActor {
    type Result = ();

    fn handle(&mut self, _: GateOpened, _: &mut Context<Self>) {
        let actions = self.recorder.as_mut().and_then(|recorder| recorder.held.pop_front());
        // The wait for the agent's reply begins only now.
        let now = self.now();
        self.tracker.excuse_silence(now);
        if let (Some(actions), Some(agent)) = (actions, self.agent.as_ref().filter(|agent| !agent.is_stopping)) {
            agent.dialect.do_send(Actions(actions));
        }
    }
}
