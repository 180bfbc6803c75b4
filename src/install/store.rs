//! One agent's folder under the root. A version appears in it, and leaves it, by one rename.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{InstallError, Progress, Provenance, Stage, Version, error::At};

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub(super) root: PathBuf,
    agent: PathBuf,
}

impl Store {
    pub(super) fn new(root: &Path, name: &str) -> Self {
        // Collecting drops a trailing slash, which would hide a symlink from the checks.
        let root: PathBuf = std::path::absolute(root).as_deref().unwrap_or(root).components().collect();
        Self { agent: root.join(name), root }
    }

    pub(super) fn folder(&self, version: &Version) -> PathBuf {
        self.agent.join(version.to_string())
    }

    /// The record of a complete install.
    pub(super) fn find(&self, version: &Version) -> Result<Option<Provenance>, InstallError> {
        let folder = self.folder(version);
        Ok(if self.exists()? && is_safe_folder(&folder)? { Provenance::read(&folder) } else { None })
    }

    /// Every version that has a folder, complete or not, newest first.
    pub(super) fn versions(&self) -> Result<Vec<Version>, InstallError> {
        if !self.exists()? {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(&self.agent).at(&self.agent)?.flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let versions: BTreeSet<Version> =
            folders.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        Ok(versions.into_iter().rev().collect())
    }

    /// Waits for the right to change the store. The kernel releases the lock however its holder ends.
    pub(super) fn lock(&self, progress: &mut dyn FnMut(Progress)) -> Result<Locked<'_>, InstallError> {
        for folder in [&self.root, &self.agent] {
            create_private(folder)?;
            is_safe_folder(folder)?;
        }
        let lock = File::open(&self.agent).at(&self.agent)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                progress(Stage::Waiting.into());
                lock.lock().at(&self.agent)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).at(&self.agent),
        }
        let locked = Locked { store: self, staging: self.agent.join(".staging"), _lock: lock };
        locked.sweep();
        create_private(&locked.staging)?;
        is_safe_folder(&locked.staging)?;
        Ok(locked)
    }

    fn exists(&self) -> Result<bool, InstallError> {
        Ok(is_safe_folder(&self.root)? && is_safe_folder(&self.agent)?)
    }
}

/// The store, held against other threads and processes.
pub(super) struct Locked<'a> {
    store: &'a Store,
    staging: PathBuf,
    _lock: File,
}

impl Locked<'_> {
    /// An empty folder that lasts as long as the lock. Its name is new, as a killed install's `npm` may still write.
    pub(super) fn scratch(&self) -> Result<PathBuf, InstallError> {
        let folder = self.staging.join(uuid::Uuid::new_v4().to_string());
        create_private(&folder).map(|()| folder)
    }

    /// Makes verified files the version's folder, in place of whatever was there.
    pub(super) fn commit(&self, staged: &Path, version: &Version, record: &Provenance) -> Result<(), InstallError> {
        record.write(staged, &self.staging)?;
        let folders = BTreeSet::from_iter(record.files.keys().flat_map(|file| file.ancestors().skip(1)));
        folders.into_iter().try_for_each(|folder| sync(&staged.join(folder)))?;
        self.remove(version)?;
        let folder = self.store.folder(version);
        fs::rename(staged, &folder).at(&folder)?;
        sync(&self.store.agent)
    }

    pub(super) fn amend(&self, version: &Version, record: &Provenance) -> Result<(), InstallError> {
        record.write(&self.store.folder(version), &self.staging)
    }

    pub(super) fn remove(&self, version: &Version) -> Result<(), InstallError> {
        let folder = self.store.folder(version);
        match fs::rename(&folder, self.scratch()?.join("removed")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            moved => moved.at(&folder),
        }
    }

    /// What cannot be removed now harms nothing, and the next holder tries again.
    fn sweep(&self) {
        _ = fs::remove_dir_all(&self.staging);
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.sweep();
    }
}

/// A version's folder, which `fill` makes unless an earlier call has. It has no record, so nothing can verify it.
#[cfg(feature = "testkit")]
pub(crate) fn fill_once(
    root: &Path,
    name: &str,
    version: &Version,
    progress: &mut dyn FnMut(Progress),
    fill: impl FnOnce(&Path) -> Result<(), InstallError>,
) -> Result<PathBuf, InstallError> {
    let store = Store::new(root, name);
    let folder = store.folder(version);
    if store.exists()? && is_safe_folder(&folder)? {
        return Ok(folder);
    }
    let locked = store.lock(progress)?;
    // The last holder of the lock may have filled the folder.
    if !is_safe_folder(&folder)? {
        let staged = locked.scratch()?;
        fill(&staged)?;
        fs::rename(&staged, &folder).at(&folder)?;
    }
    Ok(folder)
}

pub(super) fn create_private(folder: &Path) -> Result<(), InstallError> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
}

fn sync(folder: &Path) -> Result<(), InstallError> {
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

/// False if nothing is there, and an error if someone else could change what is.
fn is_safe_folder(path: &Path) -> Result<bool, InstallError> {
    let found = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        found => found.at(path)?,
    };
    let problems = [
        (!path.is_absolute(), "is not an absolute path"),
        (found.is_symlink(), "is a symbolic link"),
        (!found.is_dir(), "is not a folder"),
        (found.uid() != rustix::process::geteuid().as_raw(), "belongs to another user"),
        (found.mode() & 0o022 != 0, "can be written by other users"),
    ];
    match problems.into_iter().find(|(applies, _)| *applies) {
        Some((_, problem)) => Err(InstallError::UnsafeFolder { path: path.to_owned(), problem }),
        None => Ok(true),
    }
}
