//! The page's sessions, which live in the store, and the worker that serves them.

use std::{collections::HashMap, future};

use serde::Serialize;
use tokio::sync::Mutex;
use turnwise::{
    EventKind, Fault, Pool, PoolOptions,
    messages::Counts,
    store::{SessionInfo, Store, StoredSession, Worker},
};
use uuid::Uuid;

use crate::agents::Agent;

const TITLE_CHARS: usize = 80;
const SESSIONS_IN_A_PAGE: u32 = 500;

/// A session's line in the list.
#[derive(Clone, Default, Serialize)]
pub struct Summary {
    key: String,
    agent: &'static str,
    created_at: u64,
    title: Option<String>,
    pub outstanding: Counts,
    /// The last event that it takes account of.
    #[serde(skip)]
    seq: u64,
}

pub struct Sessions {
    store: Store,
    pub agents: Vec<Agent>,
    /// By key. They are kept so that each event is read only once.
    summaries: Mutex<HashMap<String, Summary>>,
}

impl Sessions {
    pub fn new(store: Store, agents: Vec<Agent>) -> Self {
        Self { store, agents, summaries: Mutex::default() }
    }

    /// A worker with a profile for each agent. It could as well run in another process.
    pub fn worker(&self) -> Result<Worker, Fault> {
        let mut worker = Worker::new(self.store.clone(), Pool::new(PoolOptions::default())?);
        for agent in &self.agents {
            let request = agent.request.clone();
            worker = worker.profile(&agent.profile, move |_| future::ready(Ok(request.clone())));
        }
        Ok(worker)
    }

    /// Gives the new session's key once its agent is ready. One whose agent cannot start is not kept.
    pub async fn create(&self, agent: &Agent) -> Result<String, Fault> {
        let key = Uuid::new_v4().to_string();
        let session = self.store.session(&key).profile(&agent.profile).open().await?;
        if let Err(fault) = session.ready().await {
            self.store.delete(&key).await?;
            return Err(fault);
        }
        Ok(key)
    }

    /// The store may hold the sessions of other folders and programs too, which this does not find.
    pub async fn find(&self, key: &str) -> Result<Option<SessionInfo>, Fault> {
        Ok(self.store.info(key).await?.filter(|info| self.agent_of(info).is_some()))
    }

    pub async fn open(&self, info: &SessionInfo) -> Result<StoredSession, Fault> {
        self.store.session(&info.key).open().await
    }

    pub async fn delete(&self, info: &SessionInfo) -> Result<(), Fault> {
        self.store.delete(&info.key).await?;
        self.summaries.lock().await.remove(&info.key);
        Ok(())
    }

    /// The newest is first.
    pub async fn list(&self) -> Result<Vec<Summary>, Fault> {
        let mut list = Vec::new();
        let mut page = self.store.list("", SESSIONS_IN_A_PAGE).await?;
        while let Some(last) = page.last() {
            for info in page.iter().filter(|info| self.agent_of(info).is_some()) {
                match self.summary(info).await {
                    Ok(summary) => list.push(summary),
                    // It was deleted just now.
                    Err(_) if self.find(&info.key).await?.is_none() => {}
                    Err(fault) => return Err(fault),
                }
            }
            page = self.store.list(&last.key, SESSIONS_IN_A_PAGE).await?;
        }
        list.sort_by_key(|summary| std::cmp::Reverse(summary.created_at));
        Ok(list)
    }

    pub async fn summary(&self, info: &SessionInfo) -> Result<Summary, Fault> {
        let mut summaries = self.summaries.lock().await;
        let summary = summaries.entry(info.key.clone()).or_insert_with(|| Summary {
            key: info.key.clone(),
            agent: self.agent_of(info).map_or("", |agent| agent.name),
            created_at: info.created_at,
            ..Summary::default()
        });
        if summary.seq < info.last_seq {
            let mut events = self.store.read(&info.key, summary.seq + 1).await?;
            while let Some(event) = events.next().await.transpose()? {
                summary.seq = event.seq;
                summary.outstanding = event.outstanding;
                if summary.title.is_none()
                    && let EventKind::Ack(ack) = &event.kind
                {
                    let label = event.reference.as_ref().and_then(|reference| reference["label"].as_str());
                    summary.title =
                        label.or(ack.prompt.as_deref()).map(|text| text.chars().take(TITLE_CHARS).collect());
                }
            }
        }
        Ok(summary.clone())
    }

    fn agent_of(&self, info: &SessionInfo) -> Option<&Agent> {
        self.agents.iter().find(|agent| info.profile.as_ref() == Some(&agent.profile))
    }
}
