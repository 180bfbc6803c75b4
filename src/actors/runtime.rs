//! The thread on which actors run.

use std::{
    io,
    sync::{Mutex, PoisonError, mpsc},
};

use actix::{Arbiter, ArbiterHandle, System};

/// Where sessions run. By default that is one thread of the library's own, shared by all sessions.
///
/// The current arbiter is never adopted by itself: an actix-web worker would take its sessions with it.
#[derive(Clone, Debug, Default)]
pub struct Runtime(Option<ArbiterHandle>);

impl Runtime {
    /// Runs sessions on an arbiter of the host's. They end if it stops.
    pub fn on(arbiter: ArbiterHandle) -> Self {
        Self(Some(arbiter))
    }

    /// Runs `job` where actors can be started.
    pub(crate) fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let arbiter = self.0.clone().map_or_else(own_arbiter, Ok)?;
        arbiter.spawn_fn(job).then_some(()).ok_or_else(|| io::Error::other("the arbiter has stopped"))
    }
}

fn own_arbiter() -> io::Result<ArbiterHandle> {
    static OWN: Mutex<Option<ArbiterHandle>> = Mutex::new(None);
    let mut own = OWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(arbiter) = &*own {
        return Ok(arbiter.clone());
    }
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (started, arbiter) = mpsc::channel();
    std::thread::Builder::new().name("turnwise".to_owned()).spawn(move || {
        let tokio = std::cell::Cell::new(Some(tokio));
        let system = System::with_tokio_rt(|| tokio.take().expect("a system builds one runtime"));
        _ = started.send(Arbiter::current());
        system.run()
    })?;
    Ok(own.insert(arbiter.recv().map_err(io::Error::other)?).clone())
}
