//! `session/list`.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, errors::of_fault};
use crate::dialects::acp::protocol::RpcError;

impl Shared {
    /// The saved sessions of a folder, newest first. An agent lists by folder, so without one it is our own.
    pub(super) async fn list(&self, cwd: Option<PathBuf>) -> Result<Value, RpcError> {
        let cwd = cwd.or_else(|| std::env::current_dir().ok()).unwrap_or_else(|| "/".into());
        let conversations = self.driver.conversations(&cwd).await.map_err(of_fault)?;
        let renamed = self.records.renamed().await;
        let mut sessions = Vec::new();
        for conversation in conversations {
            // That id now loads a later conversation, which is listed under it.
            if renamed.iter().any(|record| record.session == conversation.id) {
                continue;
            }
            let record = renamed.iter().find(|record| record.conversation == conversation.id);
            let updated_at = Timestamp::from_millisecond(conversation.updated_at.cast_signed()).ok();
            sessions.push(json!({
                "sessionId": record.map_or(&conversation.id, |record| &record.session),
                "cwd": cwd.to_string_lossy(),
                "title": Some(conversation.label()).filter(|label| !label.is_empty()),
                "updatedAt": updated_at.map(|time| time.to_string()),
            }));
        }
        Ok(json!({ "sessions": sessions }))
    }
}
