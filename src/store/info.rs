//! What the store tells of a session.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::messages::Usage;

const LONGEST_FOLDER_PREFIX: usize = 40;

/// A stored session, as a list shows it and as a worker's profile is given it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionInfo {
    #[serde(skip)]
    pub(super) id: i64,
    /// The caller's own key. It can be any text, so make no path of it; see [`folder_name`](Self::folder_name).
    pub key: String,
    /// The profile of the workers that serve it. One that has only served itself has none.
    pub profile: Option<String>,
    /// The caller's parameters for that profile.
    pub parameters: Value,
    /// Whether it is a run.
    pub is_run: bool,
    /// Whether a worker has it now.
    pub is_served: bool,
    /// Set when a profile is called for the last time, to find a deleted session's files. It should then prepare nothing.
    #[serde(skip)]
    pub is_deleted: bool,
    /// When it was made, in milliseconds since the Unix epoch.
    pub created_at: u64,
    /// When it last had a command or an event, likewise.
    pub active_at: u64,
    /// The agent's id for the conversation, once it has been ready.
    pub session_id: Option<String>,
    /// The ids of the conversations that it has resumed and did not begin. Deleting the session leaves those alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resumed_conversations: Vec<String>,
    /// The `seq` of its last event.
    pub last_seq: u64,
    /// How many of its turns have ended.
    pub turns: u64,
    /// The total of those turns.
    pub usage: Usage,
}

impl SessionInfo {
    /// A safe name for a folder of its own. It is the same on every worker, and no other session ever has it, not even
    /// a later one with the same key.
    pub fn folder_name(&self) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        let prefix = String::from_iter(self.key.chars().take(LONGEST_FOLDER_PREFIX).map(plain));
        format!("{prefix}-{:016x}", self.id)
    }
}
