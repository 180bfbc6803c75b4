//! A session that belongs to a pool, and the registry that finds it by id.

use std::{ops::Deref, sync::Arc};

use dashmap::DashMap;
use tokio::sync::watch;

use super::{Subscription, window::Window};
use crate::{EventKind, Events, Session};

/// A session of a pool. It has every method of [`Session`], and it stays open when its handles are dropped.
#[derive(Clone, Debug)]
pub struct PooledSession {
    session: Session,
    window: watch::Receiver<Window>,
    /// Every id that it has had, the newest last.
    ids: watch::Receiver<Vec<String>>,
}

impl PooledSession {
    /// The agent's id for the conversation, from `ready` on. The pool knows the session by its earlier ids too, but
    /// only the newest can be resumed after a restart.
    pub fn id(&self) -> Option<String> {
        self.ids.borrow().last().cloned()
    }

    /// The events from this `seq` on: 1 for all, or one more than the last that the reader has seen.
    /// A `seq` from before the session was reopened gets [`Update::Missed`](crate::Update::Missed).
    pub fn subscribe(&self, from: u64) -> Subscription {
        Subscription::new(self.window.clone(), from)
    }

    /// Waits until it can be found by its id, or has ended.
    pub(super) async fn registered(&self) {
        _ = self.ids.clone().wait_for(|ids| !ids.is_empty()).await;
    }
}

impl Deref for PooledSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

#[derive(Debug, Default)]
pub(super) struct Registry(DashMap<String, PooledSession>);

impl Registry {
    pub(super) fn get(&self, id: &str) -> Option<PooledSession> {
        self.0.get(id).map(|member| member.clone()).filter(|member| !member.has_ended())
    }

    pub(super) fn list(&self) -> Vec<PooledSession> {
        let newest = self.0.iter().filter(|entry| entry.id().as_ref() == Some(entry.key()) && !entry.has_ended());
        newest.map(|entry| entry.clone()).collect()
    }

    /// Keeps the session, and moves its events into its window, until it ends. Call it on an arbiter.
    pub(super) fn register(
        self: &Arc<Self>,
        (session, mut events): (Session, Events),
        known_id: Option<String>,
        window: Window,
    ) -> PooledSession {
        let (window, ids) = (watch::Sender::new(window), watch::Sender::new(Vec::new()));
        let member = PooledSession { session, window: window.subscribe(), ids: ids.subscribe() };
        let (registry, kept) = (self.clone(), member.clone());
        let name = move |id: &String, ids: &watch::Sender<Vec<String>>| {
            registry.0.insert(id.clone(), kept.clone());
            ids.send_if_modified(|ids| (ids.last() != Some(id)).then(|| ids.push(id.clone())).is_some());
        };
        known_id.iter().for_each(|id| name(id, &ids));
        let registry = self.clone();
        actix::spawn(async move {
            while let Some(batch) = events.next_batch().await {
                for event in &batch {
                    match &event.kind {
                        EventKind::Ready(ready) => name(&ready.session_id, &ids),
                        EventKind::Session { session_id } => name(session_id, &ids),
                        _ => {}
                    }
                }
                window.send_modify(|window| window.push(batch));
                // Readers on this thread get their turn before the next batch can push this one out.
                tokio::task::yield_now().await;
            }
            let (own, names) = (ids.subscribe(), ids.borrow().clone());
            for id in names {
                registry.0.remove_if(&id, |_, member| member.ids.same_channel(&own));
            }
        });
        member
    }
}
