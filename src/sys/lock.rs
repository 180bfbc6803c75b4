//! A lock between processes, which the kernel releases however its holder ends.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
};

use tokio::sync::oneshot;

pub(crate) enum Attempt {
    /// Dropping the file releases it.
    Held(File),
    /// Dropping the receiver gives up: the lock is then released as soon as it comes.
    Waiting(oneshot::Receiver<io::Result<File>>),
}

/// Locks a file or a directory, without writing to it.
pub(crate) fn acquire(path: &Path) -> io::Result<Attempt> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Attempt::Held(file)),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            // A thread of its own, since this wait cannot be interrupted and would hold up a runtime's shutdown.
            let (locked, waiting) = oneshot::channel();
            std::thread::Builder::new()
                .name("turnwise-lock".to_owned())
                .spawn(move || locked.send(file.lock().map(|()| file)))?;
            Ok(Attempt::Waiting(waiting))
        }
    }
}
