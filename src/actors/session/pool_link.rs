//! A session's line to its pool.

use actix::Recipient;

use crate::{actors::message, tracker::SessionStatus};

/// A session's number in its pool, and its new status. `None` means that it has ended, and its processes are gone.
pub(crate) struct StatusReport(pub(crate) u64, pub(crate) Option<SessionStatus>);
message!(StatusReport);

/// Dropping it frees its place, so not even a panic can leak a slot.
pub(crate) struct PoolLink {
    number: u64,
    pool: Recipient<StatusReport>,
    reported: Option<SessionStatus>,
}

impl PoolLink {
    pub(crate) fn new(number: u64, pool: Recipient<StatusReport>) -> Self {
        Self { number, pool, reported: None }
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
