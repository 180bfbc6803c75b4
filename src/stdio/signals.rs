//! SIGTERM, SIGINT and SIGHUP close the session before they end the process.

use std::{
    io, process, thread,
    time::{Duration, Instant},
};

use futures::executor::block_on;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Stdout;
use crate::{Session, Shutdown, sys::signals::is_ignored};

/// After a signal, how long a reader that takes nothing may keep the process from exiting.
const READER_PATIENCE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

/// The signals that ask a process to end.
#[derive(Debug)]
pub struct Signals(signal_hook::iterator::Signals);

impl Signals {
    /// From now on a signal is kept for [`close_session`](Self::close_session). Under `nohup`, SIGHUP stays ignored.
    pub fn listen() -> io::Result<Self> {
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        signal_hook::iterator::Signals::new([SIGTERM, SIGINT].into_iter().chain(hangup)).map(Self)
    }

    /// Closes the session at the first signal. The caller goes on to write its closing events, and then exits.
    ///
    /// If the reader of [`Stdout`] takes nothing for two seconds meanwhile, the process exits with `exit_code`.
    pub fn close_session(mut self, session: Session, exit_code: u8) {
        thread::spawn(move || {
            self.0.forever().next();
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
