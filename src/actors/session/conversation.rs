//! Keeps a conversation to one writer, across processes.
//!
//! Two agents on one conversation read each other's turns from its file and take them for their own. Each profile has
//! one empty lock file, and a session locks the byte that its conversation's id hashes to.

use std::{
    io,
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};

use crate::{
    actors::agent::process::cannot_start,
    dialects::ConversationLock,
    messages::{ErrorCode, Fault, Observation},
    sys::{fence::Fence, lock::ByteLocks},
};

const LOCK_FILE: &str = "turnwise.lock";
/// How long a session waits for a writer that may be exiting. That one's agent gets up to 2 s to stop.
const PATIENCE: Duration = Duration::from_secs(5);
/// A wait inside the kernel could not be given up.
const RETRY_AFTER: Duration = Duration::from_millis(25);

/// The right to write to one conversation. Dropping it gives the right up.
pub(crate) struct WriteGuard {
    locks: ByteLocks,
    held: Option<u64>,
}

impl WriteGuard {
    /// Gives `None` for a profile that cannot be written to, since no conversation is saved there either.
    /// The error has the code `Busy` if another session is the writer.
    pub(crate) fn acquire(lock: &ConversationLock, fence: &Fence) -> Result<Option<Self>, Fault> {
        use io::ErrorKind::{NotADirectory, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let locks = match ByteLocks::open(&lock.profile, LOCK_FILE, fence) {
            Ok(locks) => locks,
            Err(error) => {
                return match error.kind() {
                    NotADirectory | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull => Ok(None),
                    _ => Err(cannot_start(error)),
                };
            }
        };
        let mut guard = Self { locks, held: None };
        if let Some(id) = &lock.id {
            guard.move_to(id)?;
        }
        Ok(Some(guard))
    }

    /// The same, but it waits a little for the writer to end.
    pub(crate) async fn acquire_patiently(lock: ConversationLock, fence: Fence) -> Result<Option<Self>, Fault> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            tokio::time::sleep(RETRY_AFTER).await;
            match Self::acquire(&lock, &fence) {
                Err(fault) if fault.code == ErrorCode::Busy && Instant::now() < deadline => {}
                result => return result,
            }
        }
    }

    /// Follows the session to the conversation that the agent names.
    pub(crate) fn follow(&mut self, fact: &Observation) -> Result<(), Fault> {
        match fact {
            Observation::Ready { session_id, .. } | Observation::SessionChanged(session_id) => self.move_to(session_id),
            _ => Ok(()),
        }
    }

    fn move_to(&mut self, id: &str) -> Result<(), Fault> {
        let byte = byte_of(id);
        if !self.locks.try_lock(byte).map_err(cannot_start)? {
            let message = format!("the conversation {id} is open in another session; close that one, or fork it");
            return Err(Fault::new(ErrorCode::Busy, message));
        }
        if let Some(earlier) = self.held.replace(byte).filter(|earlier| *earlier != byte) {
            self.locks.unlock(earlier);
        }
        Ok(())
    }
}

/// Both vendors take a UUID in either case. The result fits a file offset.
fn byte_of(id: &str) -> u64 {
    let hash = Sha256::digest(id.to_ascii_lowercase());
    hash.iter().take(7).fold(0, |number, byte| number << 8 | u64::from(*byte))
}
