//! SIGTERM, SIGINT and SIGHUP close the session before they end the process.

use std::{
    process,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use futures::executor::block_on;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Stdout;
use crate::{
    driver::Session,
    messages::{ErrorCode, Fault},
    sys::signals::is_ignored,
    tracker::Shutdown,
};

/// After a signal, how long a reader that takes nothing may keep the process from exiting.
const READER_PATIENCE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// The signals that ask a process to end.
#[derive(Debug)]
pub struct Signals(signal_hook::iterator::Signals);

impl Signals {
    /// From now on a signal is kept for [`close_session`](Self::close_session). Under `nohup`, SIGHUP stays ignored.
    pub fn listen() -> Result<Self, Fault> {
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        match signal_hook::iterator::Signals::new([SIGTERM, SIGINT].into_iter().chain(hangup)) {
            Ok(signals) => Ok(Self(signals)),
            Err(error) => Err(Fault::new(ErrorCode::Startup, error.to_string()).with_source(error)),
        }
    }

    /// Blocks until the next signal.
    pub fn wait(&mut self) {
        self.0.forever().next();
    }

    pub(super) fn has_come() -> bool {
        HAS_COME.load(Ordering::SeqCst)
    }

    /// Closes the session at the first signal. The caller goes on to write its closing events, and then exits.
    ///
    /// If the reader of [`Stdout`] takes nothing for two seconds meanwhile, the process exits with `exit_code`.
    pub fn close_session(mut self, session: Session, exit_code: u8) {
        thread::spawn(move || {
            self.wait();
            HAS_COME.store(true, Ordering::SeqCst);
            session.shutdown(Shutdown::Now("interrupted by signal".to_owned()));
            _ = block_on(session.close());
            wait_until_reader_stalls();
            process::exit(exit_code.into());
        });
    }
}

fn wait_until_reader_stalls() {
    let mut position = Stdout::reader_position();
    let mut last_moved = Instant::now();
    while last_moved.elapsed() < READER_PATIENCE {
        thread::sleep(TICK);
        let current = Stdout::reader_position();
        if current != position {
            position = current;
            last_moved = Instant::now();
        }
    }
}
