//! The private folders of the sessions that share this keeper's agent.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use crate::sys::entry;

#[derive(Default)]
pub(super) struct GuestFolders(Vec<PathBuf>);

impl GuestFolders {
    /// A link that cannot be made shows when the guest's hooks fail, which blocks its tools.
    pub(super) fn add(&mut self, folder: PathBuf, helper_link: Option<PathBuf>) {
        if let Some(link) = helper_link {
            _ = entry::own_program().and_then(|program| symlink(program, link));
        }
        // A guest that has left has removed its own.
        self.0.retain(|earlier| earlier.exists());
        self.0.push(folder);
    }

    pub(super) fn remove_all(self) {
        for folder in self.0 {
            _ = fs::remove_dir_all(folder);
        }
    }
}
