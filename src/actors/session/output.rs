//! Appends the tracker's events to the journal, and wakes whoever waits for readiness or the close.

use std::time::{Instant, SystemTime};

use actix::prelude::*;
use tokio::sync::watch;

use crate::{
    actors::{group::ActorGroup, message},
    journal::{Interest, Journal, credits::Credit},
    messages::{ErrorCode, Event, EventKind, Fault, Ready},
    tracker::{Accepted, Config, Tracker},
};

pub(crate) enum Publish {
    /// The events of one cause, with the credit for the bytes that they came from.
    Events(Vec<Event>, Option<Credit>),
    Follow(Accepted, Interest),
    Closed(Result<(), Fault>),
}
message!(Publish);

/// The milestones of a session, for handles to wait on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Milestones {
    /// Its `session_id` and `permissions` are kept current.
    pub(crate) ready: Option<Ready>,
    pub(crate) closed: Option<Result<(), Fault>>,
}

impl Milestones {
    /// Takes the next event, and says whether it has changed anything.
    pub(crate) fn note(&mut self, event: &Event) -> bool {
        match (&event.kind, &mut self.ready) {
            (EventKind::Ready(first), ready) => *ready = Some(Ready::clone(first)),
            (EventKind::Session { session_id }, Some(ready)) => ready.session_id.clone_from(session_id),
            (EventKind::Configured { permissions, .. }, Some(ready)) => ready.permissions.clone_from(permissions),
            _ => return false,
        }
        true
    }
}

pub(crate) struct Output {
    pub(super) milestones: watch::Sender<Milestones>,
    pub(super) journal: Journal,
    /// For the tracker that closes the stream if the session's own is lost.
    pub(super) config: Config,
    pub(super) group: ActorGroup,
}

impl Output {
    fn append(&mut self, events: Vec<Event>, credit: Option<Credit>) {
        for event in events.iter().filter(|event| !event.kind.is_delta()) {
            self.milestones.send_if_modified(|milestones| milestones.note(event));
        }
        self.journal.append(events, credit);
    }
}

/// If an actor has panicked or the arbiter has stopped, the stream still gets its closing events.
impl Drop for Output {
    fn drop(&mut self) {
        if self.milestones.borrow().closed.is_some() {
            return;
        }
        let fault = Fault::new(ErrorCode::Internal, "the session's actors have stopped").into_fatal();
        let config = self.config.clone();
        let mut successor =
            Tracker::resume(config, self.journal.state(), fault.clone(), Instant::now(), SystemTime::now());
        self.append(successor.take_events(), None);
        self.milestones.send_modify(|milestones| milestones.closed = Some(Err(fault)));
    }
}

impl Actor for Output {
    type Context = Context<Self>;
}

impl Handler<Publish> for Output {
    type Result = ();

    fn handle(&mut self, publish: Publish, _: &mut Context<Self>) {
        match publish {
            Publish::Events(events, credit) => self.append(events, credit),
            Publish::Follow(accepted, interest) => self.journal.follow(&accepted, interest),
            Publish::Closed(result) => {
                self.milestones.send_modify(|milestones| milestones.closed = Some(result));
                self.group.stop();
            }
        }
    }
}
