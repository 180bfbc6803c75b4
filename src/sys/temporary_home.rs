//! A private home that lasts as long as someone uses it, however they end.
//!
//! The host and each keeper hold a shared lock on the folder, so whoever can lock it exclusively knows that it is
//! abandoned. After a host is killed, its last keeper removes the home. If it had none, the next host does.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Once,
    thread,
};

use rustix::fs::{Mode, OFlags};
use uuid::Uuid;

const PREFIX: &str = "turnwise-home-";

/// The host's hold on a home. Dropping it removes the home.
#[derive(Debug)]
pub(crate) struct TemporaryHome {
    path: PathBuf,
    _lock: File,
}

impl TemporaryHome {
    pub(crate) fn create() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(folder.path())?;
        // Only a folder that is locked gets the kind of name that others may remove.
        let path = if lock.try_lock_shared().is_ok() {
            let path = folder.path().with_file_name(format!("{PREFIX}{}", Uuid::new_v4().simple()));
            fs::rename(folder.path(), &path)?;
            _ = folder.keep();
            path
        } else {
            folder.keep()
        };
        remove_abandoned_homes();
        Ok(Self { path, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryHome {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

/// A keeper's hold on its agent's home. Dropping it removes the home if nobody else holds it.
pub(super) struct HomeInUse {
    path: PathBuf,
    lock: File,
}

impl HomeInUse {
    /// Gives no hold unless the folder is a temporary home.
    pub(super) fn hold(path: &Path) -> Option<Self> {
        let lock = open_home(path)?;
        lock.try_lock_shared().ok()?;
        Some(Self { path: path.to_owned(), lock })
    }
}

impl Drop for HomeInUse {
    fn drop(&mut self) {
        _ = self.lock.unlock();
        remove_if_abandoned(&self.path);
    }
}

/// The sweep runs once, on a thread of its own, since the temporary folder can be large.
fn remove_abandoned_homes() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        _ = thread::Builder::new().name("turnwise-tidy".to_owned()).spawn(|| {
            for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
                remove_if_abandoned(&entry.path());
            }
        });
    });
}

fn remove_if_abandoned(path: &Path) {
    if let Some(folder) = open_home(path)
        && folder.try_lock().is_ok()
    {
        _ = fs::remove_dir_all(path);
    }
}

/// Opens a folder that has a temporary home's name, is no link, and belongs to this user.
fn open_home(path: &Path) -> Option<File> {
    path.file_name()?.to_str()?.strip_prefix(PREFIX)?.parse::<uuid::fmt::Simple>().ok()?;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    (folder.metadata().ok()?.uid() == rustix::process::geteuid().as_raw()).then_some(folder)
}
