//! The page's list of sessions. Unlike the pool's, it is in order, and keeps one that failed until it is closed.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::Serialize;
use tokio::sync::watch;
use turnwise::{EventKind, PooledSession, Subscription, Update, messages::Counts};

const TITLE_CHARS: usize = 80;

/// A session's line in the list.
#[derive(Clone, Default, Serialize)]
pub struct Summary {
    /// Our own, since the agent gives a session its id only once it is ready, and may change it.
    id: u64,
    agent: &'static str,
    title: Option<String>,
    outstanding: Counts,
    ended: bool,
}

#[derive(Default)]
pub struct Sessions(Mutex<List>);

#[derive(Default)]
struct List {
    last_id: u64,
    entries: BTreeMap<u64, (PooledSession, watch::Receiver<Summary>)>,
}

impl Sessions {
    pub fn add(&self, agent: &'static str, session: PooledSession) -> u64 {
        let mut list = self.lock();
        list.last_id += 1;
        let id = list.last_id;
        let (writer, summary) = watch::channel(Summary { id, agent, ..Summary::default() });
        actix::spawn(summarise(session.subscribe(1), writer));
        list.entries.insert(id, (session, summary));
        id
    }

    pub fn get(&self, id: u64) -> Option<PooledSession> {
        self.lock().entries.get(&id).map(|(session, _)| session.clone())
    }

    pub fn remove(&self, id: u64) -> Option<PooledSession> {
        self.lock().entries.remove(&id).map(|(session, _)| session)
    }

    pub fn summaries(&self) -> Vec<Summary> {
        self.lock().entries.values().map(|(_, summary)| summary.borrow().clone()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn summarise(mut updates: Subscription, summary: watch::Sender<Summary>) {
    while let Some(Update::Event(event) | Update::Missed(event)) = updates.next().await {
        summary.send_modify(|summary| {
            summary.outstanding = event.outstanding;
            if let (None, EventKind::Ack(_), Some(reference)) = (&summary.title, &event.kind, &event.reference) {
                summary.title = reference["prompt"].as_str().map(|prompt| prompt.chars().take(TITLE_CHARS).collect());
            }
        });
    }
    summary.send_modify(|summary| summary.ended = true);
}
