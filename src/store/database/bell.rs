//! Wakes those who wait for a change in the database. It only ever hints: a listener also looks once a second.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use dashmap::DashMap;
use sqlx::{
    AssertSqlSafe, Executor,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::{
    sync::{Notify, watch},
    task::AbortHandle,
    time::timeout,
};

use super::engine::{Engine, Kind};
use crate::sys::watch::Watch;

pub(super) const CHANNEL: &str = "turnwise";
/// A hint is lost in a reconnect, and none passes a pooler that works by transaction.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const QUIET_BEFORE_A_CHECK: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const LARGEST_BELL_FILE: u64 = 1 << 20;

/// What has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::store) enum Topic {
    /// A session needs a worker.
    Work,
    /// The session with this id has a new command, or is gone.
    Commands(i64),
    /// The session with this id has new events, or is gone.
    Events(i64),
    /// A session has been deleted, and a disk may have files of it.
    Deletions,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deletions => f.write_str("d"),
            Self::Work => f.write_str("w"),
            Self::Commands(session) => write!(f, "c{session}"),
            Self::Events(session) => write!(f, "e{session}"),
        }
    }
}

#[derive(Default)]
pub(super) struct Bell {
    /// By the topic's text.
    listeners: DashMap<String, watch::Sender<()>>,
    hearing: OnceLock<AbortHandle>,
}

/// It hears every ring since it was made or last woken.
pub(in crate::store) struct Listener {
    bell: Arc<Bell>,
    topic: String,
    rung: watch::Receiver<()>,
}

impl Listener {
    pub(in crate::store) async fn wait(&mut self) {
        _ = timeout(LONGEST_WAIT, self.rung.changed()).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.bell.listeners.remove_if(&self.topic, |_, listeners| listeners.receiver_count() == 1);
    }
}

impl Bell {
    pub(super) fn listen(self: &Arc<Self>, topic: Topic) -> Listener {
        let topic = topic.to_string();
        let rung = self.listeners.entry(topic.clone()).or_default().subscribe();
        Listener { bell: self.clone(), topic, rung }
    }

    pub(super) fn ring_after_commit(&self, engine: &Engine, topics: &[Topic]) {
        for topic in topics {
            self.ring(&topic.to_string());
        }
        if let Kind::Sqlite { bell_file, .. } = &engine.kind {
            if bell_file.metadata().is_ok_and(|file| file.len() > LARGEST_BELL_FILE) {
                _ = bell_file.set_len(0);
            }
            let lines = String::from_iter(topics.iter().map(|topic| format!("{topic}\n")));
            _ = (&*bell_file).write_all(lines.as_bytes());
        }
    }

    pub(super) fn hear_other_processes(self: &Arc<Self>, engine: Arc<Engine>) {
        let bell = Arc::downgrade(self);
        let hearing = tokio::spawn(async move {
            loop {
                let error = match &engine.kind {
                    Kind::Sqlite { bell: file, .. } => hear_file(file, &bell).await,
                    Kind::Postgres(options) => hear_notifications(options, &bell).await,
                };
                tracing::debug!(?error, "the store's changes are polled for until they can be heard again");
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        });
        _ = self.hearing.set(hearing.abort_handle());
    }

    fn ring(&self, topic: &str) {
        if let Some(listeners) = self.listeners.get(topic) {
            listeners.send_replace(());
        }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        if let Some(hearing) = self.hearing.get() {
            hearing.abort();
        }
    }
}

fn ring(bell: &Weak<Bell>, topic: &str) {
    if let Some(bell) = bell.upgrade() {
        bell.ring(topic);
    }
}

/// Any ring may have been missed until now.
fn ring_all(bell: &Weak<Bell>) {
    for listeners in bell.upgrade().iter().flat_map(|bell| &bell.listeners) {
        listeners.send_replace(());
    }
}

async fn hear_notifications(options: &PgConnectOptions, bell: &Weak<Bell>) -> sqlx::Result<()> {
    let pool =
        PgPoolOptions::new().max_connections(1).acquire_timeout(LONGEST_WAIT * 2).connect_lazy_with(options.clone());
    let mut listener = PgListener::connect_with(&pool).await?;
    // This loop connects again, since it knows to listen again too.
    listener.eager_reconnect(false);
    listen(&mut listener).await?;
    ring_all(bell);
    loop {
        match timeout(QUIET_BEFORE_A_CHECK, listener.try_recv()).await {
            Ok(Ok(Some(notification))) => ring(bell, notification.payload()),
            Ok(broken) => return broken.map(drop),
            // A connection that is cut can stay silent for ever, so it is asked for a sign of life.
            Err(_) => listen(&mut listener).await?,
        }
    }
}

/// Repeating it changes nothing. The listener's own `listen` would remember the channel once more each time.
async fn listen(listener: &mut PgListener) -> sqlx::Result<()> {
    let listened = timeout(LONGEST_WAIT * 2, listener.execute(AssertSqlSafe(format!("LISTEN {CHANNEL}")))).await;
    listened.map_err(|silence| sqlx::Error::Io(silence.into()))?.map(drop)
}

async fn hear_file(path: &Path, bell: &Weak<Bell>) -> sqlx::Result<()> {
    let changed = Arc::new(Notify::new());
    let _watch = Watch::new(path, changed.clone()).ok_or_else(|| std::io::Error::other("no file can be watched"))?;
    let mut file = File::open(path)?;
    let mut position = file.seek(SeekFrom::End(0))?;
    ring_all(bell);
    loop {
        changed.notified().await;
        if file.metadata()?.len() < position {
            return Ok(());
        }
        let mut topics = String::new();
        position += file.read_to_string(&mut topics)? as u64;
        for topic in topics.lines() {
            ring(bell, topic);
        }
    }
}
