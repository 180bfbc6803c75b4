//! Many sessions in one program: a cap on live agents, a queue, parking, spares and reconnects.

mod actor;
mod description;
mod digest;
mod member;
mod options;
mod scheduler;
mod spares;
#[cfg(all(test, feature = "testkit"))]
mod tests;
mod window;

use std::{sync::Arc, time::Duration};

use actix::{Addr, Context, dev::channel};
pub use member::PooledSession;
pub use options::{PoolOptions, PoolStats};
use tokio::sync::oneshot;
pub use window::{Subscription, Update};

use self::{
    actor::{Job, PoolActor},
    member::Registry,
};
use crate::{
    ForRun, ForSession, Request, RunError, RunStream, Shutdown, Verdict,
    actors::agent::process::cannot_start,
    messages::{ErrorCode, Fault},
};

/// Sessions of any drivers, under common limits. Clones share it, and dropping the last one ends its sessions.
///
/// ```no_run
/// use turnwise::{Claude, Driver, Pool, PoolOptions};
///
/// # async fn example() -> Result<(), turnwise::Fault> {
/// let claude = Driver::new(Claude::on_path())?;
/// let pool = Pool::new(PoolOptions { max_agents: 4, ..PoolOptions::default() })?;
/// let session = pool.open(claude.session().cwd("repo")).await?;
/// session.submit("Run the tests.").await?;
///
/// let mut updates = session.subscribe(1);
/// while let Some(update) = updates.next().await {
///     println!("{update:?}");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Pool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    actor: Addr<PoolActor>,
    registry: Arc<Registry>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.actor.do_send(Job(Box::new(|pool, ctx| pool.shut_down(Duration::ZERO, oneshot::channel().0, ctx))));
    }
}

/// Closes a new session whose caller has gone before it could learn of it.
struct Unclaimed(Option<PooledSession>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        self.0.iter().for_each(|session| session.shutdown(Shutdown::Now("nobody waited for it".to_owned())));
    }
}

impl Pool {
    /// An empty pool.
    pub fn new(options: PoolOptions) -> Result<Self, Fault> {
        if options.max_agents == 0 || options.max_agents_per_credential == 0 {
            return Err(Fault::new(ErrorCode::BadOptions, "a pool must allow at least one agent"));
        }
        let ((address, mailbox), registry) = (channel::channel(0), Arc::<Registry>::default());
        let (runtime, shared) = (options.runtime.clone(), registry.clone());
        let start = move || _ = Context::with_receiver(mailbox).run(PoolActor::new(options, shared));
        runtime.run(start).map_err(cannot_start)?;
        Ok(Self(Arc::new(Shared { actor: Addr::new(address), registry })))
    }

    /// Opens a session, and waits until it has an agent that can take a prompt.
    ///
    /// To reopen one, as after a restart, give a request that resumes its id. If that id is open here with the
    /// same credential, home and options, that session is returned. Any other request for it is refused.
    pub async fn open(&self, request: Request<ForSession>) -> Result<PooledSession, Fault> {
        let (session, mut unclaimed) = self.enrol(request).await?;
        session.ready().await?;
        session.registered().await;
        unclaimed.0 = None;
        Ok(session)
    }

    /// The same without the wait. Commands are taken at once. If it never gets an agent, its stream is one `error`.
    pub async fn start(&self, request: Request<ForSession>) -> Result<PooledSession, Fault> {
        let (session, mut unclaimed) = self.enrol(request).await?;
        unclaimed.0 = None;
        Ok(session)
    }

    /// Awaits a run under the pool's limits. Its wait for an agent counts towards its timeout.
    pub async fn run<T>(&self, request: Request<ForRun<T>>) -> Result<Verdict<T>, RunError> {
        let (driver, mut options, run) = request.into_run()?;
        options.takes_input = false;
        let handles = self.ask(move |pool, ctx| pool.admit(&driver, options, ctx)).await??;
        RunStream::new(handles, run).verdict().await
    }

    /// The open session with this id.
    pub fn get(&self, id: &str) -> Option<PooledSession> {
        self.0.registry.get(id)
    }

    /// The open sessions that have an id, in no order.
    pub fn sessions(&self) -> Vec<PooledSession> {
        self.0.registry.list()
    }

    /// Keeps this many agents started for sessions and runs with the same options, on a clone of the same driver.
    ///
    /// Each serves one session and is replaced. Spares use only room that no session wants. This waits until the
    /// first ones are ready, and so for that room. More than the pool could ever hold are refused.
    pub async fn keep_warm(&self, request: Request<ForSession>, count: usize) -> Result<(), Fault> {
        let (driver, options) = request.into_parts();
        let spares = self.ask(move |pool, ctx| pool.keep_warm(driver, &options, count, ctx)).await??;
        for spare in spares {
            spare
                .ready()
                .await
                .map(drop)
                .or_else(|fault| (fault.code == ErrorCode::Closed).then_some(()).ok_or(fault))?;
        }
        Ok(())
    }

    /// Its numbers. All are zero once it has shut down.
    pub async fn stats(&self) -> PoolStats {
        self.ask(|pool, _| pool.stats()).await.unwrap_or_default()
    }

    /// Takes no more sessions or prompts, and lets the runs, and the running and queued turns, finish. After the grace it
    /// closes whatever is left. When this returns, the processes are gone.
    pub async fn shutdown(&self, grace: Duration) {
        let (ended, end) = oneshot::channel();
        self.0.actor.do_send(Job(Box::new(move |pool, ctx| pool.shut_down(grace, ended, ctx))));
        _ = end.await;
    }

    async fn enrol(&self, request: Request<ForSession>) -> Result<(PooledSession, Unclaimed), Fault> {
        let (driver, options) = request.into_parts();
        self.ask(move |pool, ctx| {
            let (session, is_new) = pool.open(&driver, options, ctx)?;
            // One with an id may have been found by another caller meanwhile.
            let unclaimed = Unclaimed((is_new && session.id().is_none()).then(|| session.clone()));
            Ok((session, unclaimed))
        })
        .await?
    }

    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut PoolActor, &mut Context<PoolActor>) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, replied) = oneshot::channel();
        self.0.actor.do_send(Job(Box::new(move |pool, ctx| _ = reply.send(job(pool, ctx)))));
        replied.await.map_err(|_| Fault::new(ErrorCode::Closed, "the pool has shut down"))
    }
}
