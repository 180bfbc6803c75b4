//! A session's line to its pool.

use actix::Recipient;

use crate::{
    actors::message,
    messages::{Event, EventKind},
    tracker::SessionStatus,
};

/// A session's number in its pool, and its new status. `None` means that it has ended, and its processes are gone.
pub(crate) struct StatusReport(pub(crate) u64, pub(crate) Option<SessionStatus>);
message!(StatusReport);

/// Dropping it frees its place, so not even a panic can leak a slot.
pub(crate) struct PoolLink {
    number: u64,
    pool: Recipient<StatusReport>,
    reported: Option<SessionStatus>,
    register_id: Box<dyn Fn(&str) + Send>,
}

impl PoolLink {
    pub(crate) fn new(number: u64, pool: Recipient<StatusReport>, register_id: impl Fn(&str) + Send + 'static) -> Self {
        Self { number, pool, reported: None, register_id: Box::new(register_id) }
    }

    /// It is no message, because the pool must know an id by the time that a client sees it.
    pub(crate) fn register_ids(&self, events: &[Event]) {
        for event in events {
            match &event.kind {
                EventKind::Ready(ready) => (self.register_id)(&ready.session_id),
                EventKind::Session { session_id } => (self.register_id)(session_id),
                _ => {}
            }
        }
    }

    pub(crate) fn report(&mut self, status: SessionStatus) {
        if self.reported.replace(status) != Some(status) {
            self.pool.do_send(StatusReport(self.number, self.reported));
        }
    }
}

impl Drop for PoolLink {
    fn drop(&mut self) {
        self.pool.do_send(StatusReport(self.number, None));
    }
}
