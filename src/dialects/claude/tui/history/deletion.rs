//! Removes the files that Claude keeps for one conversation.

use std::{fs, io, path::PathBuf};

use crate::{dialects::claude::profile::Profile, sys::fence};

/// The folders of the profile that have an entry named for each conversation.
const FOLDERS_BY_CONVERSATION: [&str; 3] = ["file-history", "session-env", "tasks"];

/// Says whether there was any. The id must be a UUID.
pub(super) fn delete(id: &str, profile: &Profile) -> io::Result<bool> {
    let mut has_removed = false;
    for path in paths_of(id, profile) {
        // A confined agent may have put a link in the place of the folder.
        let (Some(folder), Some(name)) = (path.parent().and_then(fence::admit), path.file_name()) else {
            continue;
        };
        let path = folder.join(name);
        match path.symlink_metadata() {
            Ok(entry) if entry.is_dir() => fs::remove_dir_all(path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(_) => continue,
        }
        has_removed = true;
        // A project's folder is named for the working directory. These fail unless the folder is empty.
        if folder.parent().is_some_and(|parent| parent.ends_with("projects")) {
            _ = fs::remove_dir(folder.join("memory"));
            _ = fs::remove_dir(folder);
        }
    }
    Ok(has_removed)
}

fn paths_of(id: &str, profile: &Profile) -> Vec<PathBuf> {
    let mut paths = Vec::from(FOLDERS_BY_CONVERSATION.map(|folder| profile.directory.join(folder).join(id)));
    paths.push(profile.directory.join(format!("debug/{id}.txt")));
    for project in fs::read_dir(profile.directory.join("projects")).into_iter().flatten().flatten() {
        paths.push(project.path().join(id));
        paths.push(project.path().join(format!("{id}.jsonl")));
    }
    paths
}
