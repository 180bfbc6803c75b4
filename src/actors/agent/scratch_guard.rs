//! Puts a session's private folder back if it is deleted, as a cleaner of temporary files or a tool may do.

use std::{
    io,
    sync::{LazyLock, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use actix::prelude::*;
use tokio::net::UnixListener;

use super::{
    calls::{Calls, Listen},
    dialect::FromAgent,
};
use crate::{
    messages::{ErrorCode, Fault, Observation},
    sys::scratch::{RESTORED_WITHIN, Scratch},
};

const LOOK_EVERY: Duration = RESTORED_WITHIN.checked_div(2).unwrap();
/// The first looks come sooner, since the keeper's link can be put back only once it has been seen.
const FIRST_LOOK: Duration = Duration::from_millis(50);
/// The looks of all sessions fall on one beat, since waking the thread costs more than a look does.
const BEAT: Duration = Duration::from_millis(250);

pub(crate) struct ScratchGuard {
    /// Weak, so that a folder that the session has removed at its end stays away.
    pub(crate) scratch: Weak<Mutex<Scratch>>,
    pub(crate) calls: Option<Addr<Calls>>,
    pub(crate) dialect: Recipient<FromAgent>,
}

impl ScratchGuard {
    fn restore(&self) -> io::Result<()> {
        let Some(scratch) = self.scratch.upgrade() else {
            return Ok(());
        };
        let mut scratch = scratch.lock().unwrap_or_else(PoisonError::into_inner);
        scratch.restore()?;
        if let Some(calls) = self.calls.as_ref().filter(|_| !scratch.socket().exists()) {
            calls.do_send(Listen(UnixListener::bind(scratch.socket())?));
        }
        Ok(())
    }

    fn look_after(wait: Duration, ctx: &mut Context<Self>) {
        ctx.run_later(on_the_beat(wait), move |this, ctx| {
            // Any other failure may pass, as when the deletion is still going on.
            if let Err(error) = this.restore()
                && error.kind() == io::ErrorKind::AlreadyExists
            {
                let fault = Fault::new(ErrorCode::Internal, error.to_string()).with_source(error);
                return this.dialect.do_send(FromAgent::Fact(Observation::Failed(fault)));
            }
            Self::look_after(LOOK_EVERY.min(2 * wait), ctx);
        });
    }
}

/// Shortens a long wait so that it ends on a beat.
fn on_the_beat(wait: Duration) -> Duration {
    static FIRST_BEAT: LazyLock<Instant> = LazyLock::new(Instant::now);
    if wait <= BEAT {
        return wait;
    }
    let overshoot = (FIRST_BEAT.elapsed() + wait).as_micros() % BEAT.as_micros();
    wait - Duration::from_micros(overshoot as u64)
}

impl Actor for ScratchGuard {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        Self::look_after(FIRST_LOOK, ctx);
    }
}
