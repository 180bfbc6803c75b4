//! A session that belongs to a pool.

use std::{fmt, ops::Deref};

use super::Subscription;
use crate::{driver::Session, journal::Window};

/// A session of a pool. It has every method of [`Session`], and it stays open when its handles are dropped.
#[derive(Clone)]
pub struct PooledSession {
    pub(super) session: Session,
    pub(super) window: Window,
    /// The conversation that it was opened on, if that was named.
    pub(super) requested_id: Option<String>,
}

impl PooledSession {
    /// The agent's id for the conversation, from `ready` on. The pool knows the session by its earlier ids too, but
    /// only the newest can be resumed after a restart. Its [`key`](Session::key) never changes.
    pub fn id(&self) -> Option<String> {
        self.session.conversation_id().or_else(|| self.requested_id.clone())
    }

    /// The events from this `seq` on: 1 for all, or one more than the last that the reader has seen.
    /// A `seq` from before the session was reopened gets [`Update::Missed`](crate::Update::Missed).
    pub fn subscribe(&self, from: u64) -> Subscription {
        Subscription(self.window.cursor(from))
    }
}

impl Deref for PooledSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Without the events, which would put whole conversations into a host's log.
impl fmt::Debug for PooledSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledSession").field("key", &self.key()).field("id", &self.id()).finish_non_exhaustive()
    }
}
