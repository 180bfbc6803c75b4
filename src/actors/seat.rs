//! A session's line to its pool.

use actix::Recipient;

use super::message;
use crate::tracker::Standing;

/// A session's number in its pool, and its new standing. `None` means that it has ended, and its processes are gone.
pub(crate) struct SeatNews(pub(crate) u64, pub(crate) Option<Standing>);
message!(SeatNews);

/// Dropping it frees the seat, so not even a panic can leak a slot.
pub(crate) struct Seat {
    number: u64,
    pool: Recipient<SeatNews>,
    reported: Option<Standing>,
}

impl Seat {
    pub(crate) fn new(number: u64, pool: Recipient<SeatNews>) -> Self {
        Self { number, pool, reported: None }
    }

    pub(super) fn report(&mut self, standing: Standing) {
        if self.reported.replace(standing) != Some(standing) {
            self.pool.do_send(SeatNews(self.number, self.reported));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.pool.do_send(SeatNews(self.number, None));
    }
}
