//! The thread on which actors run.

use std::{
    io,
    sync::{Mutex, PoisonError, mpsc},
};

use actix::{Arbiter, ArbiterHandle, System, SystemRunner};
use tokio::sync::oneshot;

use super::{agent::process::cannot_start, pace};
use crate::messages::{ErrorCode, Fault};

/// Enough that a few long reads delay no other start. A burst of sessions would otherwise start hundreds.
const BLOCKING_THREADS: usize = 16;

/// Where sessions run. By default that is one thread of the library's own, shared by all sessions.
///
/// The current arbiter is never adopted by itself: an actix-web worker would take its sessions with it.
#[derive(Clone, Debug, Default)]
pub struct Runtime(Option<ArbiterHandle>);

impl Runtime {
    /// Runs sessions on an arbiter of the host's. They end if it stops.
    ///
    /// ```no_run
    /// # fn example(driver: turnwise::Driver) {
    /// let driver = driver.runtime(turnwise::Runtime::on(actix::Arbiter::current()));
    /// # }
    /// ```
    pub fn on(arbiter: ArbiterHandle) -> Self {
        Self(Some(arbiter))
    }

    /// The same as [`run_blocking`], from any thread and any executor.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, result) = oneshot::channel();
        self.run(|| drop(actix::spawn(async { sender.send(run_blocking(job).await).is_ok() })))
            .map_err(cannot_start)?;
        result.await.map_err(|_| Fault::new(ErrorCode::Internal, "the arbiter has stopped"))?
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
    let tokio = tokio_for_sessions()?;
    let (started, arbiter) = mpsc::channel();
    std::thread::Builder::new().name("turnwise".to_owned()).spawn(move || {
        let system = system_on(tokio);
        _ = started.send(Arbiter::current());
        system.run()
    })?;
    Ok(own.insert(arbiter.recv().map_err(io::Error::other)?).clone())
}

fn tokio_for_sessions() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.max_blocking_threads(BLOCKING_THREADS).on_thread_park(pace::nap_if_streaming).enable_all().build()
}

fn system_on(tokio: tokio::runtime::Runtime) -> SystemRunner {
    let tokio = std::cell::Cell::new(Some(tokio));
    System::with_tokio_rt(|| tokio.take().expect("a system builds one runtime"))
}

/// Makes the calling thread one like the library's own, for a front that runs beside its sessions.
#[cfg(feature = "cli")]
pub(crate) fn system_on_this_thread() -> Result<SystemRunner, Fault> {
    tokio_for_sessions().map(system_on).map_err(cannot_start)
}

/// Runs work that reads files on a thread of its own, so that it holds up no session. Call it on an arbiter.
pub(crate) async fn run_blocking<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let panicked = |error| Fault::new(ErrorCode::Internal, "planning the session panicked").with_source(error);
    tokio::task::spawn_blocking(job).await.map_err(panicked)?
}
