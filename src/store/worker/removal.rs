//! Removes what deleted sessions have left on a worker's disk: the agent's copy of the conversation, and the working folder.

use std::{collections::HashSet, fs, io, path::Path};

use tokio::task::block_in_place;

use super::{
    Worker,
    disk::{Disk, Line, cannot_keep_notes},
    takeover,
};
use crate::{
    dialects::ConversationFiles,
    messages::{ErrorCode, Fault, Feature},
    store::{SessionInfo, database::Topic, tables::copies},
    sys::beneath,
};

enum Attempt {
    Removed,
    /// Its agent has yet to be stopped.
    InUse,
    /// It belongs to a profile that this worker does not have.
    Foreign,
}

/// It never returns.
pub(super) async fn remove_deleted_sessions(worker: &Worker) {
    let Some(disk) = &worker.disk else {
        return std::future::pending().await;
    };
    let database = &worker.store.database;
    let mut deletions = database.listen(Topic::Deletions);
    // These are left to another worker, or to this one's next start.
    let mut given_up = HashSet::new();
    loop {
        for session in copies::of_deleted_sessions(database, disk.id).await.unwrap_or_default() {
            if given_up.contains(&session) {
                continue;
            }
            match remove(worker, disk, session).await {
                Ok(Attempt::Removed) => _ = copies::remove(database, disk.id, session).await,
                Ok(Attempt::InUse) => {}
                Ok(Attempt::Foreign) => _ = given_up.insert(session),
                Err(fault) => {
                    tracing::warn!(%fault, "the files of a deleted session cannot be removed");
                    given_up.insert(session);
                }
            }
        }
        deletions.wait().await;
    }
}

async fn remove(worker: &Worker, disk: &Disk, session: i64) -> Result<Attempt, Fault> {
    let Some(note) = block_in_place(|| disk.note_to_remove(session)).map_err(cannot_keep_notes)? else {
        return Ok(Attempt::InUse);
    };
    if let Some(Line { info: last, .. }) = note.lines.last() {
        if !last.profile.as_ref().is_some_and(|name| worker.profiles.contains_key(name)) {
            return Ok(Attempt::Foreign);
        }
        let info = SessionInfo { id: session, is_deleted: true, ..last.clone() };
        let deleted = delete_conversations(worker, &info, &note.lines).await;
        for folder in note.lines.iter().filter_map(|line| line.working_folder.as_ref()) {
            // Whatever a note says, only a folder with the session's own name is removed.
            if folder.ends_with(info.folder_name()) {
                block_in_place(|| remove_working_folder(folder))?;
            }
        }
        deleted?;
    }
    block_in_place(|| note.remove()).map_err(cannot_keep_notes)?;
    Ok(Attempt::Removed)
}

/// Only the profile knows which agent had them, and in which home.
async fn delete_conversations(worker: &Worker, info: &SessionInfo, lines: &[Line]) -> Result<(), Fault> {
    let mut parts = match takeover::request(worker, info).await {
        Ok(parts) => parts,
        // A profile that has always refused this session has never started an agent for it.
        Err(_) if lines.iter().all(|line| line.info.session_id.is_none()) => return Ok(()),
        Err(fault) => return Err(fault),
    };
    let profiles_folder = parts.options.cwd.clone();
    let can_delete = parts.driver.provider().features().contains(Feature::History);
    for line in lines {
        let Some(id) = &line.info.session_id else {
            continue;
        };
        if !can_delete {
            // These agents file a conversation under its working folder.
            parts.options.cwd =
                line.working_folder.clone().filter(|folder| folder.is_dir()).or(profiles_folder.clone());
            block_in_place(|| remove_files(&parts.conversation_files(id)?))?;
            continue;
        }
        match parts.driver.delete_conversation(id).await {
            Err(fault) if fault.code != ErrorCode::UnknownConversation => return Err(fault),
            _ => {}
        }
    }
    Ok(())
}

/// Removes the files that a store carries, for an agent that has no way to delete a conversation.
fn remove_files(files: &ConversationFiles) -> Result<(), Fault> {
    let (base, rest) =
        files.fence.split(&files.folder).map_err(|escape| cannot_remove(&files.folder, escape.into()))?;
    for name in beneath::files(&files.folder, &files.entries) {
        beneath::remove_file(&base, &rest.join(&name))
            .map_err(|error| cannot_remove(&files.folder.join(name), error))?;
    }
    Ok(())
}

fn cannot_remove(path: &Path, error: io::Error) -> Fault {
    Fault::new(ErrorCode::Store, format!("cannot remove {}: {error}", path.display())).with_source(error)
}

fn remove_working_folder(folder: &Path) -> Result<(), Fault> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(cannot_remove(folder, error)),
        _ => Ok(()),
    }
}
