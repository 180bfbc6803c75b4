//! Describes a stored session, or a stored run.

use serde_json::Value;

use super::{
    Store, StoredSession, client,
    tables::{
        commands,
        sessions::{self, SessionRow, Wanted},
    },
    threads,
};
use crate::messages::{Command, ErrorCode, Fault, Prompt};

const LONGEST_NAME: usize = 512;
const LARGEST_PARAMETERS: usize = 64 << 10;
/// It makes a run that is queued twice run once.
const KEY_OF_A_RUNS_PROMPT: &str = "run";

/// A stored session that has not been opened yet. If the key is taken, what is stated here must match that session.
#[derive(Clone, Debug)]
#[must_use = "nothing is stored until it is opened or run"]
pub struct StoredRequest {
    store: Store,
    wanted: Wanted,
}

impl StoredRequest {
    pub(super) fn new(store: Store, key: String) -> Self {
        Self { store, wanted: Wanted { key, profile: None, parameters: Value::Null, is_run: false } }
    }

    /// The profile of the workers that are to serve it. A new session needs one, unless it [serves itself](super::Worker::only).
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.wanted.profile = Some(name.into());
        self
    }

    /// Up to 64 KiB of JSON for that profile, such as a tenant's id. They are stored, so put no secret there.
    pub fn parameters(mut self, parameters: Value) -> Self {
        self.wanted.parameters = parameters;
        self
    }

    /// Opens the session, and makes it if the key is new. It does not wait for a worker.
    pub async fn open(self) -> Result<StoredSession, Fault> {
        let row = self.find_or_make().await?;
        StoredSession::open(self.store, row).await
    }

    /// Queues a run, and returns once that is durable. [`Store::verdict`] awaits it. A key that is queued again runs nothing.
    pub async fn run(mut self, prompt: impl Into<Prompt>) -> Result<(), Fault> {
        let prompt = prompt.into().key(KEY_OF_A_RUNS_PROMPT);
        prompt.check_not_blank()?;
        self.wanted.is_run = true;
        let row = self.find_or_make().await?;
        let body = commands::encode(&Command::Submit(prompt).into());
        threads::run(async move { client::append(&self.store, row.info.id, &[body]).await.map(drop) }).await
    }

    async fn find_or_make(&self) -> Result<SessionRow, Fault> {
        check_name("key", &self.wanted.key)?;
        if let Some(profile) = &self.wanted.profile {
            check_name("profile", profile)?;
        }
        let parameters = self.wanted.parameters.to_string();
        if serde_json::from_str::<Value>(&parameters).is_err() {
            return Err(Fault::new(ErrorCode::TooLarge, "a stored session's parameters are nested too deeply"));
        }
        if parameters.len() > LARGEST_PARAMETERS {
            let message = format!("a stored session's parameters hold at most {} KiB", LARGEST_PARAMETERS >> 10);
            return Err(Fault::new(ErrorCode::TooLarge, message));
        }
        let Self { store, wanted } = self.clone();
        threads::run(async move { store.retry(|| sessions::find_or_make(&store.database, &wanted)).await }).await
    }
}

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Fault> {
    match (1..=LONGEST_NAME).contains(&name.len()) {
        true => Ok(()),
        false => {
            Err(Fault::new(ErrorCode::BadOptions, format!("a stored session's {what} holds 1 to {LONGEST_NAME} bytes")))
        }
    }
}
