//! Runs closures on threads of their own, so that one which blocks or panics holds up no session.

use std::{
    collections::HashMap,
    io,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
};

use futures::{
    FutureExt,
    future::{AbortHandle, abortable},
};
use tokio::runtime::{Builder, Runtime};
use tracing::{Instrument, Span};

use super::Closures;
use crate::messages::{HostAnswer, HostCallId, HostRequest};

/// So that a few closures which block do not starve the rest on a small machine.
const FEWEST_THREADS: usize = 4;

/// It starts with the first call. The caller's runtime is not used, since that may be the sessions' own thread.
static THREADS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.max(FEWEST_THREADS);
    Builder::new_multi_thread().worker_threads(threads).thread_name("turnwise-host").enable_all().build()
});

/// Runs any other code of the host's there. Gives nothing if it panics, or has no thread to run on.
#[cfg(feature = "store")]
pub(crate) async fn run<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> Option<T> {
    // A set aborts its task when it is dropped.
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn_on(job, THREADS.as_ref().ok()?.handle());
    tasks.join_next().await?.ok()
}

/// One session's running calls. Dropping it drops their futures.
pub(crate) struct Runner {
    closures: Arc<Closures>,
    running: HashMap<HostCallId, AbortHandle>,
}

impl Runner {
    pub(crate) fn new(closures: Closures) -> Self {
        Self { closures: Arc::new(closures), running: HashMap::new() }
    }

    /// Later calls go to these closures.
    pub(crate) fn replace(&mut self, closures: Closures) {
        self.closures = Arc::new(closures);
    }

    /// Calls `answered` once, unless the call is aborted first.
    pub(crate) fn start(
        &mut self,
        id: HostCallId,
        request: HostRequest,
        span: Span,
        answered: impl FnOnce(HostAnswer) + Send + 'static,
    ) {
        let threads = match &*THREADS {
            Ok(threads) => threads,
            Err(error) => return answered(HostAnswer::Failed(format!("has no thread to run on: {error}"))),
        };
        let closures = self.closures.clone();
        let call = async move {
            answered(match AssertUnwindSafe(closures.answer(request)).catch_unwind().await {
                Ok(Some(answer)) => answer,
                Ok(None) => HostAnswer::Failed("has no closure".to_owned()),
                // The panic's message is the host's own business, and its panic hook has had it.
                Err(_) => HostAnswer::Failed("panicked".to_owned()),
            });
        };
        let (call, abort) = abortable(call.instrument(span));
        self.running.insert(id, abort);
        // Most closures never wait. Their one poll wakes one thread here, where a task would wake two workers.
        let mut call = Box::pin(call);
        threads.spawn_blocking(move || {
            if call.as_mut().now_or_never().is_none() {
                tokio::spawn(call);
            }
        });
    }

    /// Drops the call's future, if it has not finished.
    pub(crate) fn end(&mut self, id: HostCallId) {
        if let Some(call) = self.running.remove(&id) {
            call.abort();
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        for call in self.running.values() {
            call.abort();
        }
    }
}
