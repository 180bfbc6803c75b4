//! The threads that talk to the database. They are the store's own, so any executor can await it.

use std::{io, sync::LazyLock};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

use crate::messages::{ErrorCode, Fault};

/// The host's closures never run here, where one that blocks would keep a lease from being renewed.
static THREADS: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("turnwise-store").enable_all().build());

pub(super) fn spawn<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> Result<JoinHandle<T>, Fault> {
    match &*THREADS {
        Ok(threads) => Ok(threads.spawn(job)),
        Err(error) => Err(Fault::new(ErrorCode::Store, format!("the store has no thread to run on: {error}"))),
    }
}

pub(super) async fn run<T: Send + 'static>(
    job: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> Result<T, Fault> {
    spawn(job)?
        .await
        .map_err(|error| Fault::new(ErrorCode::Internal, "the store's task panicked").with_source(error))?
}
