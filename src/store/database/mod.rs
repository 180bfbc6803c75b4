//! The connection to the engine. This folder holds all that differs between SQLite and PostgreSQL.

mod bell;
mod engine;
mod error;
mod migrations;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use sqlx::{
    Any, AnyConnection, AssertSqlSafe,
    any::{AnyArguments, AnyRow},
};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use self::{bell::Bell, engine::Engine};
pub(super) use self::{
    bell::{Listener, Topic},
    error::{Error, Result},
};
use crate::messages::Fault;

const MOST_CONNECTIONS: usize = 8;
/// A connection that is cut can stay silent for ever, so one statement gets this long.
const STATEMENT_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// A large statement is given time for a network that carries only this many bytes a second.
const SLOWEST_NETWORK: usize = 2 << 20;

type Query = sqlx::query::Query<'static, Any, AnyArguments>;

/// Clones share its connections.
#[derive(Clone)]
pub(super) struct Database {
    engine: Arc<Engine>,
    bell: Arc<Bell>,
    /// sqlx's own pool hides why it cannot connect, and waits for a silent connection before it lets go of it.
    idle: Arc<Mutex<Vec<AnyConnection>>>,
    room: Arc<Semaphore>,
    /// SQLite has one writer, and the others would poll for their turn.
    writer: Arc<tokio::sync::Mutex<()>>,
    statement_patience: Duration,
}

impl Database {
    /// Connects, and brings the schema up to date.
    pub(super) async fn open(url: &str) -> std::result::Result<Self, Fault> {
        let engine = Arc::new(Engine::at(url)?);
        let database = Self {
            engine: engine.clone(),
            bell: Arc::default(),
            idle: Arc::default(),
            room: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            writer: Arc::default(),
            statement_patience: STATEMENT_PATIENCE,
        };
        database.retry(CONNECT_PATIENCE, || migrations::apply(&database)).await?;
        database.bell.hear_other_processes(engine);
        Ok(database)
    }

    /// The same database on a connection of its own, for short statements that must not wait behind others.
    pub(super) fn apart(&self, statement_patience: Duration) -> Self {
        Self { idle: Arc::default(), room: Arc::new(Semaphore::new(1)), statement_patience, ..self.clone() }
    }

    /// A statement. `{now}` stands for the database's clock. `{skip_locked}` and `{keep_row}` lock the rows selected.
    pub(super) fn query(&self, sql: &str) -> Query {
        sqlx::query(AssertSqlSafe(self.engine.spell(sql)))
    }

    pub(super) async fn fetch(&self, query: Query) -> Result<Vec<AnyRow>> {
        let mut connection = self.connection().await?;
        let rows = connection.fetch(query).await?;
        connection.give_back();
        Ok(rows)
    }

    /// Begins a transaction that may write. Dropping it rolls it back.
    pub(super) async fn begin(&self) -> Result<Transaction> {
        let writer = if self.engine.has_one_writer() { Some(self.writer.clone().lock_owned().await) } else { None };
        let mut connection = self.connection().await?;
        connection.run(self.engine.begin()).await?;
        Ok(Transaction { connection, topics: Vec::new(), _writer: writer })
    }

    pub(super) fn listen(&self, topic: Topic) -> Listener {
        self.bell.listen(topic)
    }

    /// Takes deleted rows out of the engine's own log, where it leaves that to us.
    pub(super) async fn scrub(&self) -> Result<()> {
        match self.engine.scrub() {
            Some(sql) => self.fetch(self.query(sql)).await.map(drop),
            None => Ok(()),
        }
    }

    /// Repeats an attempt for as long as its error may pass. An attempt that seemed to fail may have been committed.
    pub(super) async fn retry<T, Attempt: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        attempt: impl Fn() -> Attempt,
    ) -> std::result::Result<T, Fault> {
        let began = Instant::now();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) if error.may_pass() && began.elapsed() < patience => tokio::time::sleep(RETRY_PAUSE).await,
                Err(error) => return Err(error.into_fault(self.engine.name())),
            }
        }
    }

    /// The engine and its place, without any password.
    pub(super) fn name(&self) -> &str {
        self.engine.name()
    }

    /// The variable of this process that holds the database's password, if any may.
    pub(super) fn password_variable(&self) -> Option<&'static str> {
        self.engine.password_variable()
    }

    async fn connection(&self) -> Result<Connection> {
        let permit = self.room.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed)?;
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let open = match idle {
            Some(open) => open,
            None => self.patiently(self.engine.connect()).await?,
        };
        Ok(Connection { open, database: self.clone(), _permit: permit })
    }

    async fn patiently<T>(&self, step: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let result = match tokio::time::timeout(self.statement_patience, step).await {
            Ok(result) => result.map_err(Error::from),
            Err(_) => Err(Error::Silent(self.statement_patience)),
        };
        if result.as_ref().is_err_and(Error::may_pass) {
            // What has broken this connection has most likely broken the others.
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        result
    }
}

/// Dropping it closes it, which also ends whatever it had begun.
struct Connection {
    open: AnyConnection,
    database: Database,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    async fn fetch(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.database.patiently(query.fetch_all(&mut self.open)).await
    }

    async fn run(&mut self, statements: String) -> Result<()> {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        self.database.patiently(sqlx::Executor::execute(&mut self.open, statements)).await.map(drop)
    }

    fn give_back(self) {
        self.database.idle.lock().unwrap_or_else(PoisonError::into_inner).push(self.open);
    }
}

pub(super) struct Transaction {
    connection: Connection,
    topics: Vec<Topic>,
    _writer: Option<OwnedMutexGuard<()>>,
}

impl Transaction {
    pub(super) fn query(&self, sql: &str) -> Query {
        self.connection.database.query(sql)
    }

    pub(super) async fn fetch(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.connection.fetch(query).await
    }

    /// Call it before a statement that may be large. The time that it takes to arrive would otherwise pass for silence.
    pub(super) async fn allow_for(&mut self, bytes: usize) -> Result<()> {
        let extra = Duration::from_secs((bytes / SLOWEST_NETWORK) as u64);
        if extra.is_zero() {
            return Ok(());
        }
        // The connection has a copy of the database's settings, which ends with this transaction.
        self.connection.database.statement_patience = STATEMENT_PATIENCE + extra;
        match self.connection.database.engine.allow_longer(extra) {
            Some(statement) => self.connection.run(statement).await,
            None => Ok(()),
        }
    }

    /// Wakes the topic's listeners, in every process, once the transaction is committed.
    pub(super) fn announce(&mut self, topic: Topic) {
        self.topics.push(topic);
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        let Database { engine, bell, .. } = self.connection.database.clone();
        self.connection.run(engine.commit(&self.topics)).await?;
        self.connection.give_back();
        bell.ring_after_commit(&engine, &self.topics);
        Ok(())
    }
}
