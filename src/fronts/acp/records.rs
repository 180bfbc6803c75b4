//! What lets an editor load any session after a restart.
//!
//! An editor keeps a session's first id for good. The agent saves a conversation only once it has a turn, and may go on
//! under a new id, as after `/clear`. A session has a file here only while one of those two holds.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use crate::sys::state_folder;

/// An id is the editor's text, and must not lead out of the folder.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// Where the conversation of a session is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The id that the editor knows.
    pub(super) session: String,
    /// The id that the agent knows now.
    pub(super) conversation: String,
    /// What stands for the conversation, while the agent may not have saved it.
    pub(super) unsaved: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Origin {
    Empty,
    /// A copy of the conversation with this id.
    Fork(String),
}

impl Record {
    /// The record of a session that needs no file.
    pub(super) fn plain(id: &str) -> Self {
        Self { session: id.to_owned(), conversation: id.to_owned(), unsaved: None }
    }
}

/// The records of one agent's sessions.
pub(super) struct Records {
    folder: Option<PathBuf>,
}

fn file_name(id: &str) -> String {
    format!("{}.json", utf8_percent_encode(id, ENCODED))
}

fn read(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Records {
    pub(super) fn of(agent: &str) -> Self {
        let agent = utf8_percent_encode(agent, ENCODED).to_string();
        Self { folder: state_folder::locate().map(|folder| folder.join("acp").join(agent)) }
    }

    pub(super) async fn find(&self, id: &str) -> Record {
        let path = self.folder.as_ref().map(|folder| folder.join(file_name(id)));
        spawn_blocking(move || read(&path?)).await.ok().flatten().unwrap_or_else(|| Record::plain(id))
    }

    /// The sessions that have gone on under another id.
    pub(super) async fn renamed(&self) -> Vec<Record> {
        let folder = self.folder.clone();
        let list = move || {
            let files = folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
            files.filter_map(|file| read(&file.path())).filter(|record| record.session != record.conversation).collect()
        };
        spawn_blocking(list).await.unwrap_or_default()
    }

    pub(super) async fn save(&self, record: Record) -> io::Result<()> {
        let folder = self.folder.clone().ok_or_else(|| io::Error::other("neither XDG_STATE_HOME nor HOME is set"))?;
        spawn_blocking(move || write(&folder, &record)).await?
    }
}

fn write(folder: &Path, record: &Record) -> io::Result<()> {
    let path = folder.join(file_name(&record.session));
    if *record == Record::plain(&record.session) {
        return if path.exists() { fs::remove_file(path) } else { Ok(()) };
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file = NamedTempFile::new_in(folder)?;
    fs::write(&file, serde_json::to_vec(record)?)?;
    file.persist(path)?;
    Ok(())
}
