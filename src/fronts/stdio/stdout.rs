//! Stdout, and whether anybody still reads it.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use rustix::stdio::stdout;

use crate::{
    actors::session::abandon::abandon,
    driver::Session,
    sys::{blocking::Blocking, reader},
};

/// A write returns only when all of it has been taken, so a longer one would hide a slow reader's progress.
const LONGEST_WRITE: usize = 8 << 10;

static BYTES_WRITTEN: AtomicU64 = AtomicU64::new(0);

/// The process's stdout, unbuffered. After a signal, [`Signals`](super::Signals) lets its reader finish.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::exhaustive_structs, reason = "it is a handle with no state")]
pub struct Stdout;

/// It changes whenever the reader takes something.
#[derive(PartialEq, Eq)]
pub(super) struct ReaderPosition {
    written: u64,
    backlog: Option<u64>,
}

impl Stdout {
    /// Ends the session as soon as the reader goes away, even if nothing is being written.
    ///
    /// A lost client is like a lost host, so the session's orphans are stopped even if they were to be kept.
    pub fn end_with_reader(session: &Session) {
        let inbox = session.inbox().clone();
        thread::spawn(move || {
            reader::wait_until_gone(stdout());
            abandon(&inbox);
        });
    }

    /// Ends the session in the same way, now. It is for when a write has failed.
    pub fn give_up(session: &Session) {
        abandon(session.inbox());
    }

    pub(super) fn has_lost_reader() -> bool {
        reader::has_gone(stdout())
    }

    pub(super) fn reader_position() -> ReaderPosition {
        ReaderPosition { written: BYTES_WRITTEN.load(Ordering::Relaxed), backlog: reader::backlog(stdout()) }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = Blocking(stdout()).write(&bytes[..bytes.len().min(LONGEST_WRITE)])?;
        BYTES_WRITTEN.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
