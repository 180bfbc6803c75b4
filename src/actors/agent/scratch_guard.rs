//! Puts a session's private folder back if it is deleted, as a cleaner of temporary files or a tool may do.
//!
//! An idle agent needs nothing from the folder, so the guard looks when work begins and for as long as it lasts.

use std::{
    io,
    sync::{Mutex, PoisonError, Weak},
    time::Duration,
};

use actix::prelude::*;
use tokio::{net::UnixListener, sync::watch};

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

pub(crate) struct ScratchGuard {
    /// Weak, so that a folder that the session has removed at its end stays away.
    pub(crate) scratch: Weak<Mutex<Scratch>>,
    pub(crate) calls: Option<Addr<Calls>>,
    pub(crate) dialect: Recipient<FromAgent>,
    pub(crate) is_busy: watch::Receiver<bool>,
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

    /// Looks now, and again after `wait` or, if the agent is idle, when it has work.
    fn look(&mut self, wait: Duration, ctx: &mut Context<Self>) {
        // Any other failure may pass, as when the deletion is still going on.
        let restored = match self.restore() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let fault = Fault::new(ErrorCode::Internal, error.to_string()).with_source(error);
                return self.dialect.do_send(FromAgent::Fact(Observation::Failed(fault)));
            }
            restored => restored,
        };
        if restored.is_ok() && !*self.is_busy.borrow() {
            return self.look_when_busy(ctx);
        }
        ctx.run_later(wait, move |this, ctx| this.look(LOOK_EVERY.min(2 * wait), ctx));
    }

    fn look_when_busy(&self, ctx: &mut Context<Self>) {
        let mut is_busy = self.is_busy.clone();
        let work = async move { is_busy.wait_for(|is_busy| *is_busy).await.is_ok() };
        ctx.spawn(work.into_actor(self).map(|has_work, this, ctx| {
            if has_work {
                this.look(LOOK_EVERY, ctx);
            }
        }));
    }
}

impl Actor for ScratchGuard {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_later(FIRST_LOOK, |this, ctx| this.look(2 * FIRST_LOOK, ctx));
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path, sync::Arc};

    use actix::dev::channel;

    use super::*;
    use crate::actors::agent::dialect::DialectActor;

    async fn until_back(file: &Path) {
        let back = async {
            while !file.exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), back).await.unwrap();
    }

    #[test]
    fn the_guard_of_an_idle_agent_looks_again_when_work_begins() {
        System::new().block_on(async {
            let mut scratch = Scratch::new();
            scratch.write("settings", b"{}").unwrap();
            let folder = scratch.path().to_owned();
            let scratch = Arc::new(Mutex::new(scratch));
            let (busy, is_busy) = watch::channel(false);
            let (address, _mailbox) = channel::channel::<DialectActor>(0);
            let dialect = Addr::new(address).recipient();
            let _guard = ScratchGuard { scratch: Arc::downgrade(&scratch), calls: None, dialect, is_busy }.start();

            // The first look finds the agent idle.
            fs::remove_dir_all(&folder).unwrap();
            until_back(&folder.join("settings")).await;

            fs::remove_dir_all(&folder).unwrap();
            busy.send_replace(true);
            until_back(&folder.join("settings")).await;
        });
    }
}
