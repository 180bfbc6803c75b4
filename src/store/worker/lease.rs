//! A worker's lease, and the deadline by which its keepers enforce it.
//!
//! The deadline is counted from before a renewal is sent, and the database counts from when it arrives, and adds a margin.
//! So the agents are gone before another worker can claim their sessions, whatever the machines' clocks show.

use std::{sync::Arc, time::Duration};

use crate::{
    messages::{ErrorCode, Fault},
    store::{
        database::{Database, Error, Result},
        tables::{ownership, random_id},
    },
    sys::keeper::Deadline,
};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(400);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// An outage can begin just before a renewal, and the first one after it takes a moment.
const RENEWAL_MARGIN: Duration = Duration::from_millis(700);
/// For the keepers to kill the agents.
const KILL_MARGIN: Duration = Duration::from_millis(300);
const SHORTEST_STATEMENT_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Lease {
    /// The worker's id for as long as this lease lasts.
    pub(super) worker: i64,
    pub(super) deadline: Arc<Deadline>,
    length: Duration,
    database: Database,
}

/// A renewal on a connection that is cut must leave time for others.
fn statement_patience(time_left: Duration) -> Duration {
    (time_left / 4).max(SHORTEST_STATEMENT_PATIENCE)
}

impl Lease {
    /// If another worker serves the same session alone, this waits for as long as a dead one's lease would last.
    pub(super) async fn take(database: &Database, only_session: Option<i64>, length: Duration) -> Result<Self> {
        let database = database.apart(statement_patience(length));
        let length = length + RENEWAL_MARGIN;
        let worker = random_id();
        let last_try_at = Deadline::now() + length + KILL_MARGIN;
        loop {
            let asked_at = Deadline::now();
            if ownership::take_lease(&database, worker, only_session, length + KILL_MARGIN).await? {
                let deadline = Deadline::new(asked_at + length).map_err(sqlx::Error::Io)?;
                return Ok(Self { worker, deadline: Arc::new(deadline), length, database });
            }
            if asked_at > last_try_at {
                let message = "another process serves this session with its own flags; \
                               end that one, or leave the session to the workers of a profile";
                return Err(Fault::new(ErrorCode::Busy, message).into());
            }
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    /// Renews it again and again. It returns when the lease is lost, which is for good.
    pub(super) async fn keep(&self) {
        self.renew_until_lost().await;
        // The database can end a lease early, if its clock jumps.
        _ = self.deadline.move_to(Duration::ZERO);
    }

    async fn renew_until_lost(&self) {
        let mut pause = RENEWAL_INTERVAL;
        loop {
            tokio::time::sleep(pause).await;
            let asked_at = Deadline::now();
            let renewal = ownership::renew_lease(&self.database, self.worker, self.length + KILL_MARGIN);
            let time_left = self.deadline.time_left();
            let patience = statement_patience(time_left).min(time_left);
            let renewed = tokio::time::timeout(patience, renewal).await.unwrap_or(Err(Error::Silent(patience)));
            pause = match renewed {
                _ if self.deadline.time_left().is_zero() => return,
                Ok(true) if self.deadline.move_to(asked_at + self.length).is_ok() => RENEWAL_INTERVAL,
                Err(error) => {
                    if pause == RENEWAL_INTERVAL {
                        tracing::warn!(%error, store = self.database.name(), "the lease cannot be renewed");
                    }
                    RETRY_PAUSE
                }
                _ => return,
            };
        }
    }

    /// Call it only once the agents are gone. If it fails, the lease runs out by itself.
    pub(super) async fn give_up(&self) {
        _ = ownership::give_up_lease(&self.database, self.worker).await;
    }
}
