//! SIGINT and SIGTERM stop the agent before they end us.

use std::{io, process, thread, time::Duration};

use futures::executor::block_on;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};
use turnwise::{Session, Shutdown};

const INTERRUPTED: u8 = 130;
/// After a signal, how long a reader that has stopped reading may keep us from exiting.
const LAST_WRITE_PATIENCE: Duration = Duration::from_secs(1);

/// From now on a signal is kept for [`close_on_signal`].
pub fn listen() -> io::Result<Signals> {
    Signals::new([SIGINT, SIGTERM])
}

pub fn close_on_signal(mut signals: Signals, session: Session) {
    thread::spawn(move || {
        signals.forever().next();
        session.shutdown(Shutdown::Now("interrupted by signal".to_owned()));
        _ = block_on(session.close());
        thread::sleep(LAST_WRITE_PATIENCE);
        process::exit(INTERRUPTED.into());
    });
}
