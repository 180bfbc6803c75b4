//! Finds a pool's sessions from any thread, by their keys or by their conversations' ids.

use dashmap::DashMap;

use super::PooledSession;

#[derive(Debug, Default)]
pub(super) struct Registry {
    by_key: DashMap<String, Entry>,
    /// The key for each conversation id, earlier ones included.
    keys: DashMap<String, String>,
}

/// Spares and runs have an entry too, so that a spare's id is known when it becomes a session.
#[derive(Debug, Default)]
struct Entry {
    session: Option<PooledSession>,
    ids: Vec<String>,
}

impl Registry {
    pub(super) fn get(&self, key_or_id: &str) -> Option<PooledSession> {
        let key = self.keys.get(key_or_id).map(|key| key.clone());
        let session = self.by_key.get(key.as_deref().unwrap_or(key_or_id))?.session.clone();
        session.filter(|session| !session.has_ended())
    }

    pub(super) fn list(&self) -> Vec<PooledSession> {
        self.by_key.iter().filter_map(|entry| entry.session.clone()).filter(|session| !session.has_ended()).collect()
    }

    /// Keeps the session open until it is removed.
    pub(super) fn keep(&self, session: PooledSession) {
        let key = session.key().to_owned();
        self.by_key.entry(key).or_default().session = Some(session);
    }

    pub(super) fn add_id(&self, key: &str, id: &str) {
        self.by_key.entry(key.to_owned()).or_default().ids.push(id.to_owned());
        self.keys.insert(id.to_owned(), key.to_owned());
    }

    pub(super) fn remove(&self, key: &str) {
        let ids = self.by_key.remove(key).map(|(_, entry)| entry.ids).unwrap_or_default();
        for id in ids {
            self.keys.remove_if(&id, |_, owner| owner == key);
        }
    }
}
