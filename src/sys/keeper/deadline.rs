//! A deadline that a host keeps moving and its keepers enforce, so that a host which is paused loses its agents.

use std::{fs::File, io, os::unix::fs::FileExt, time::Duration};

use rustix::time::{ClockId, clock_gettime};

/// It goes on while the machine sleeps, as the clocks of other machines do.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// A file without a name that holds a time. A keeper reads it again only when the time that it knows has come.
#[derive(Debug)]
pub(crate) struct Deadline(pub(super) File);

impl Deadline {
    /// The clock that a deadline is stated in.
    pub(crate) fn now() -> Duration {
        Duration::try_from(clock_gettime(CLOCK)).unwrap_or_default()
    }

    #[cfg(feature = "store")]
    pub(crate) fn new(time: Duration) -> io::Result<Self> {
        let deadline = Self(tempfile::tempfile()?);
        deadline.move_to(time)?;
        Ok(deadline)
    }

    #[cfg(feature = "store")]
    pub(crate) fn move_to(&self, time: Duration) -> io::Result<()> {
        self.0.write_all_at(&(time.as_millis() as u64).to_ne_bytes(), 0)
    }

    /// A deadline that cannot be read has passed.
    pub(crate) fn time_left(&self) -> Duration {
        self.read().unwrap_or_default().saturating_sub(Self::now())
    }

    /// A read that meets a write can get half of each time, so two reads must agree.
    fn read(&self) -> io::Result<Duration> {
        let mut earlier = None;
        loop {
            let mut bytes = [0; 8];
            self.0.read_exact_at(&mut bytes, 0)?;
            if earlier.replace(bytes) == Some(bytes) {
                return Ok(Duration::from_millis(u64::from_ne_bytes(bytes)));
            }
        }
    }
}
