//! Sessions that outlive their process and their machine.
//!
//! A [`Store`] is a database: SQLite in the process, or PostgreSQL for many machines. Any process opens a session in it
//! by a key of its own. A [`Worker`] claims the sessions that have work, and runs their agents.
//!
//! ```no_run
//! use turnwise::{Claude, Driver, Pool, PoolOptions, store::{Store, Worker}};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::connect("sqlite://sessions.db").await?;
//! let claude = Driver::new(Claude::on_path())?;
//! let worker = Worker::new(store.clone(), Pool::new(PoolOptions::default())?)
//!     .profile("support", move |_| std::future::ready(Ok(claude.session().cwd("repo"))))
//!     .start()
//!     .await?;
//!
//! let session = store.session("ticket-7").profile("support").open().await?;
//! println!("{}", session.ask("What does this repo do?").await?.text);
//! worker.shutdown(std::time::Duration::from_secs(60)).await;
//! # Ok(()) }
//! ```

mod client;
mod database;
mod info;
mod request;
mod session;
mod stream;
mod tables;
mod threads;
mod worker;

use std::{fmt, time::Duration};

use self::{
    database::Database,
    tables::sessions::{self, SessionRow},
};
pub use self::{
    info::SessionInfo,
    request::StoredRequest,
    session::StoredSession,
    stream::StoredEvents,
    worker::{RunningWorker, Worker},
};
use crate::{
    driver::{RunError, Verdict},
    messages::{ErrorCode, Fault, TurnId},
};

/// Twice the default lease, so that a client outlasts any outage that the workers do.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
/// The turn of a run's one prompt.
const TURN_OF_A_RUN: TurnId = TurnId(1);

/// A database of sessions. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    database: Database,
    patience: Duration,
}

impl Store {
    /// Opens `sqlite://PATH` or `postgres://…`, and makes or upgrades its tables. A newer schema is refused.
    pub async fn connect(url: &str) -> Result<Self, Fault> {
        let url = url.to_owned();
        let database = threads::run(async move { Database::open(&url).await }).await?;
        Ok(Self { database, patience: DEFAULT_PATIENCE })
    }

    /// For how long a client tries again while the database cannot be reached, before it fails: 30 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Begins to describe the session with this key, which is any text of 1 to 512 bytes.
    pub fn session(&self, key: impl Into<String>) -> StoredRequest {
        StoredRequest::new(self.clone(), key.into())
    }

    /// Waits for the verdict of the [run](StoredRequest::run) with this key. It can be asked for again, from any process.
    pub async fn verdict(&self, key: &str) -> Result<Verdict, RunError> {
        let row = self.existing(key).await?;
        if !row.info.is_run {
            return Err(Fault::new(
                ErrorCode::BadOptions,
                format!("the stored session with the key {key:?} is no run"),
            )
            .into());
        }
        session::verdict_of(self, &row, TURN_OF_A_RUN).await
    }

    /// Up to `limit` sessions in the order of their keys, after the given key. The empty key comes before all.
    pub async fn list(&self, after_key: &str, limit: u32) -> Result<Vec<SessionInfo>, Fault> {
        let store = self.clone();
        let after_key = after_key.to_owned();
        threads::run(async move { store.retry(|| sessions::list(&store.database, &after_key, limit)).await }).await
    }

    /// The session with this key, if there is one.
    pub async fn info(&self, key: &str) -> Result<Option<SessionInfo>, Fault> {
        Ok(self.find(key).await?.map(|row| row.info))
    }

    /// The events that are stored now, from this `seq` on. It needs no worker.
    pub async fn read(&self, key: &str, from: u64) -> Result<StoredEvents, Fault> {
        StoredEvents::until_now(self, &self.existing(key).await?, from)
    }

    /// Deletes a session with its events, commands and conversation, and stops its agent. Says whether there was one.
    ///
    /// Each worker that had it then removes its own copy of the conversation, and the folder that it made.
    pub async fn delete(&self, key: &str) -> Result<bool, Fault> {
        let Some(row) = self.find(key).await? else {
            return Ok(false);
        };
        let store = self.clone();
        threads::run(async move { store.retry(|| sessions::delete(&store.database, row.info.id)).await }).await?;
        Ok(true)
    }

    async fn find(&self, key: &str) -> Result<Option<SessionRow>, Fault> {
        let store = self.clone();
        let key = key.to_owned();
        threads::run(async move { store.retry(|| sessions::find(&store.database, &key)).await }).await
    }

    async fn existing(&self, key: &str) -> Result<SessionRow, Fault> {
        let missing = || Fault::new(ErrorCode::NotOpen, format!("the store has no session with the key {key:?}"));
        self.find(key).await?.ok_or_else(missing)
    }

    async fn retry<T, Attempt>(&self, attempt: impl Fn() -> Attempt) -> Result<T, Fault>
    where
        Attempt: Future<Output = database::Result<T>>,
    {
        self.database.retry(self.patience, attempt).await
    }
}

/// Without the URL, which may hold a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.database.name()).finish()
    }
}
