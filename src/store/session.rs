//! The handle of a stored session, in any process.

use std::{fmt, ops::Deref};

use tokio::sync::{oneshot, watch};

use super::{
    SessionInfo, Store, StoredEvents,
    client::{self, Client},
    tables::sessions::SessionRow,
    threads,
};
use crate::{
    driver::{RunError, Session, Verdict, VerdictFold},
    journal::Interest,
    messages::{ErrorCode, Fault, TurnEnd, TurnId},
};

/// A stored session. It has every method of [`Session`], whichever worker serves it.
///
/// A command is durable before it is acknowledged, and its future waits for a worker's reply. Closing or dropping the
/// handle leaves the session and its turns as they are. [`finish`](Session::finish) first waits for this handle's prompts.
#[derive(Clone)]
pub struct StoredSession {
    session: Session,
    store: Store,
    opened: SessionRow,
    /// The `seq` that this handle had seen when it closed.
    last_seq: watch::Receiver<Option<u64>>,
}

impl StoredSession {
    pub(super) async fn open(store: Store, opened: SessionRow) -> Result<Self, Fault> {
        let (session, last_seq) = threads::run(Client::start(store.clone(), opened.clone())).await?;
        Ok(Self { session, store, opened, last_seq })
    }

    /// The session as it was when it was opened.
    pub fn info(&self) -> &SessionInfo {
        &self.opened.info
    }

    /// The events from this `seq` on: 1 for all, or one more than the last that the reader has seen.
    /// It goes on live until the handle is closed, and keeps it open meanwhile.
    pub fn subscribe(&self, from: u64) -> Result<StoredEvents, Fault> {
        StoredEvents::live(&self.store, &self.opened, from, self.session.clone(), self.last_seq.clone())
    }

    /// Waits for the ending of any turn, whoever submitted it and however long ago.
    pub async fn turn_end(&self, turn: TurnId) -> Result<TurnEnd, Fault> {
        let (sender, end) = oneshot::channel();
        let interest = Interest { turn_end: Some(sender), watcher: None };
        threads::run(client::replay(self.store.clone(), self.opened.clone(), turn, interest)).await?;
        end.await.map_err(|_| no_turn(turn))?
    }

    /// The same for its verdict, as [`ask`](Session::ask) gives it.
    pub async fn verdict(&self, turn: TurnId) -> Result<Verdict, RunError> {
        verdict_of(&self.store, &self.opened, turn).await
    }
}

pub(super) async fn verdict_of(store: &Store, row: &SessionRow, turn: TurnId) -> Result<Verdict, RunError> {
    let (watcher, decided) = VerdictFold::watcher();
    let interest = Interest { turn_end: None, watcher: Some(watcher) };
    let session_id = threads::run(client::replay(store.clone(), row.clone(), turn, interest)).await?;
    decided.await.map_err(|_| no_turn(turn))?.of_conversation(session_id).finish()
}

pub(super) fn no_turn(turn: TurnId) -> Fault {
    Fault::new(ErrorCode::NotOpen, format!("no turn '{turn}'"))
}

impl Deref for StoredSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl fmt::Debug for StoredSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredSession").field("key", &self.key()).finish_non_exhaustive()
    }
}
