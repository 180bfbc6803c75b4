//! Removes what deleted sessions have left on a worker's disk: the agent's copy of the conversation, and the working folder.

use std::{collections::HashSet, fs, io};

use tokio::task::block_in_place;

use super::{
    Worker,
    disk::{Disk, cannot_keep_notes},
    takeover,
};
use crate::{
    messages::{ErrorCode, Fault},
    store::{SessionInfo, database::Topic, tables::copies},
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
    if let Some(last) = note.lines.last() {
        if !last.profile.as_ref().is_some_and(|name| worker.profiles.contains_key(name)) {
            return Ok(Attempt::Foreign);
        }
        let info = SessionInfo { id: session, is_deleted: true, ..last.clone() };
        let conversations = Vec::from_iter(note.lines.iter().filter_map(|line| line.session_id.clone()));
        let deleted = delete_conversations(worker, &info, conversations).await;
        block_in_place(|| remove_working_folder(worker, &info))?;
        deleted?;
    }
    block_in_place(|| note.remove()).map_err(cannot_keep_notes)?;
    Ok(Attempt::Removed)
}

/// Only the profile knows which agent had them, and in which home.
async fn delete_conversations(worker: &Worker, info: &SessionInfo, conversations: Vec<String>) -> Result<(), Fault> {
    let parts = match takeover::request(worker, info).await {
        Ok(parts) => parts,
        // A profile that has always refused this session has never started an agent for it.
        Err(_) if conversations.is_empty() => return Ok(()),
        Err(fault) => return Err(fault),
    };
    for id in conversations {
        match parts.driver.delete_conversation(id).await {
            Err(fault) if fault.code != ErrorCode::UnknownConversation => return Err(fault),
            _ => {}
        }
    }
    Ok(())
}

fn remove_working_folder(worker: &Worker, info: &SessionInfo) -> Result<(), Fault> {
    let Some(folder) = worker.working_folder(info) else {
        return Ok(());
    };
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Fault::new(ErrorCode::Store, format!("cannot remove {}: {error}", folder.display())).with_source(error))
        }
        _ => Ok(()),
    }
}
