//! Locks between processes, which the kernel releases however their holder ends.

use std::{
    fs::{File, TryLockError},
    io,
    os::fd::AsRawFd,
    path::Path,
};

use tokio::sync::oneshot;

use super::{beneath, fence::Fence};

pub(crate) enum Attempt {
    /// Dropping the file releases the lock.
    Held(File),
    /// Dropping the receiver gives up the wait: the lock is then released as soon as it comes.
    Waiting(oneshot::Receiver<io::Result<File>>),
}

/// Locks a file or a directory, without writing to it.
pub(crate) fn acquire(path: &Path) -> io::Result<Attempt> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Attempt::Held(file)),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            // The wait has a thread of its own, since it cannot be interrupted and would hold up a runtime's shutdown.
            let (locked, waiting) = oneshot::channel();
            std::thread::Builder::new()
                .name("turnwise-lock".to_owned())
                .spawn(move || locked.send(file.lock().map(|()| file)))?;
            Ok(Attempt::Waiting(waiting))
        }
    }
}

/// Any number of separate locks in one empty file, so that none leaves a file behind. Dropping a handle releases its locks.
pub(crate) struct ByteLocks(File);

impl ByteLocks {
    /// Makes the file and its folder if need be.
    pub(crate) fn open(folder: &Path, name: &str, fence: &Fence) -> io::Result<Self> {
        let irregular = || io::Error::other(format!("{} is no regular file; remove it", folder.join(name).display()));
        // A confined agent can write to that folder. Its link must not make us create a file elsewhere, nor its FIFO block us.
        let (base, rest) = fence.split(folder)?;
        match beneath::open_to_write(&base, &rest.join(name)) {
            Ok(file) if file.metadata()?.is_file() => Ok(Self(file)),
            Ok(_) => Err(irregular()),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENXIO)) => Err(irregular()),
            Err(error) => Err(error),
        }
    }

    /// Returns false if someone else holds the lock, in this process or any other.
    pub(crate) fn try_lock(&self, byte: u64) -> io::Result<bool> {
        match self.set(libc::F_WRLCK as _, byte, 1) {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn unlock(&self, byte: u64) {
        _ = self.set(libc::F_UNLCK as _, byte, 1);
    }

    fn set(&self, kind: libc::c_short, start: u64, length: libc::off_t) -> io::Result<()> {
        // SAFETY: `flock` is plain data, and this kind of lock wants its other fields to be zero.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        range.l_type = kind;
        range.l_start = start as libc::off_t;
        range.l_len = length;
        // SAFETY: the descriptor is open, and `range` outlives the call.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLK, &range) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

/// Closing is not enough while another thread's child, which has a copy of the descriptor, has yet to exec.
impl Drop for ByteLocks {
    fn drop(&mut self) {
        const TO_THE_END: libc::off_t = 0;
        _ = self.set(libc::F_UNLCK as _, 0, TO_THE_END);
    }
}
