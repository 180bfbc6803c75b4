//! Gives the client its events, and wakes whoever waits for readiness, a turn's end or the close.

use std::collections::HashMap;

use actix::prelude::*;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    actors::{credits::Credit, group::ActorGroup, message},
    messages::{ErrorCode, Event, EventKind, Fault, Ready, TurnEnd, TurnId},
    tracker::Ledger,
};

/// Events, with the credit that is refunded when the client has taken them.
#[derive(Debug)]
pub(crate) struct Emit {
    pub(crate) events: Vec<Event>,
    pub(crate) credit: Option<Credit>,
}

pub(crate) enum Publish {
    Events(Emit),
    Await(TurnId, oneshot::Sender<TurnEnd>),
    Closed(Result<(), Fault>),
}
message!(Publish);

/// The milestones of a session, for handles to wait on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Milestones {
    /// Its `session_id` is kept current.
    pub(crate) ready: Option<Ready>,
    pub(crate) closed: Option<Result<(), Fault>>,
}

pub(crate) struct Output {
    events: mpsc::UnboundedSender<Emit>,
    milestones: watch::Sender<Milestones>,
    awaited: HashMap<TurnId, oneshot::Sender<TurnEnd>>,
    ledger: Ledger,
    group: ActorGroup,
}

impl Output {
    pub(crate) fn new(
        events: mpsc::UnboundedSender<Emit>,
        milestones: watch::Sender<Milestones>,
        group: ActorGroup,
    ) -> Self {
        Self { events, milestones, awaited: HashMap::new(), ledger: Ledger::default(), group }
    }

    fn emit(&mut self, emit: Emit) {
        emit.events.iter().for_each(|event| self.note(event));
        // With the stream dropped, the batch and its credit are released here.
        _ = self.events.send(emit);
    }

    fn note(&mut self, event: &Event) {
        self.ledger.note(event);
        match (&event.kind, event.turn) {
            (EventKind::TextDelta { .. } | EventKind::ThinkingDelta { .. }, _) => return,
            (EventKind::Ready(ready), _) => {
                self.milestones.send_modify(|milestones| milestones.ready = Some(*ready.clone()))
            }
            (EventKind::Session { session_id }, _) => self.milestones.send_modify(|milestones| {
                milestones.ready.iter_mut().for_each(|ready| ready.session_id.clone_from(session_id));
            }),
            (EventKind::TurnEnd(end), Some(turn)) => {
                if let Some(awaited) = self.awaited.remove(&turn.id) {
                    _ = awaited.send(TurnEnd::clone(end));
                }
            }
            _ => {}
        }
        let kind: &str = (&event.kind).into();
        tracing::debug!(parent: &self.group.span, event.seq, kind, turn = event.turn.map(|turn| turn.id.0));
    }
}

/// If an actor has panicked or the arbiter has stopped, the stream still gets its closing events.
impl Drop for Output {
    fn drop(&mut self) {
        if self.milestones.borrow().closed.is_none() {
            let fault = Fault::new(ErrorCode::Internal, "the session's actors have stopped");
            self.emit(Emit { events: self.ledger.closing_events(fault.clone()), credit: None });
            self.milestones.send_modify(|milestones| milestones.closed = Some(Err(fault)));
        }
    }
}

impl Actor for Output {
    type Context = Context<Self>;
}

impl Handler<Publish> for Output {
    type Result = ();

    fn handle(&mut self, publish: Publish, _: &mut Context<Self>) {
        match publish {
            Publish::Events(emit) => self.emit(emit),
            Publish::Await(turn, ended) => _ = self.awaited.insert(turn, ended),
            Publish::Closed(result) => {
                self.milestones.send_modify(|milestones| milestones.closed = Some(result));
                self.group.stop();
            }
        }
    }
}
