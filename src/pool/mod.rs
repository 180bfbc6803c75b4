//! Many sessions in one program: a cap on live agents, a queue, parking, spares and reconnects.

mod actor;
mod admission;
mod description;
mod digest;
mod messages;
mod options;
mod registry;
mod scheduler;
mod session;
mod spares;
#[cfg(feature = "store")]
mod stored;
mod subscription;
#[cfg(all(test, feature = "testkit"))]
mod tests;

use std::{sync::Arc, time::Duration};

use actix::{Addr, Context, dev::channel};
use tokio::sync::oneshot;

use self::{
    actor::PoolActor,
    admission::PlannedRequest,
    messages::{Opened, PoolRequest, Reply},
    registry::Registry,
};
pub use self::{
    options::{PoolOptions, PoolStats},
    session::PooledSession,
    subscription::{Subscription, Update},
};
use crate::{
    actors::agent::process::cannot_start,
    dialects::{History, Options},
    driver::{ForRun, ForSession, Hosting, Parts, Request, RunError, RunStream, Verdict},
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
    hosting: Hosting,
    max_agents: usize,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.actor.do_send(PoolRequest::ShutDown { grace: Duration::ZERO, ended: oneshot::channel().0 });
    }
}

impl Pool {
    /// An empty pool.
    pub fn new(options: PoolOptions) -> Result<Self, Fault> {
        if options.max_agents == 0 || options.max_agents_per_credential == 0 {
            return Err(Fault::new(ErrorCode::BadOptions, "a pool must allow at least one agent"));
        }
        let (address, mailbox) = channel::channel(0);
        let registry = Arc::<Registry>::default();
        let hosting = if options.share_servers { Hosting::Shared } else { Hosting::Own };
        let runtime = options.runtime.clone();
        let max_agents = options.max_agents;
        let shared = registry.clone();
        runtime
            .run(move || _ = Context::with_receiver(mailbox).run(PoolActor::new(options, shared)))
            .map_err(cannot_start)?;
        Ok(Self(Arc::new(Shared { actor: Addr::new(address), registry, hosting, max_agents })))
    }

    /// Opens a session, and waits until it has an agent that can take a prompt.
    ///
    /// To reopen one, as after a restart, give a request that resumes its id. If that id is open here with the
    /// same credential, home and options, that session is returned, and this request's closures serve it from then on. Any other request for it is refused.
    pub async fn open(&self, request: Request<ForSession>) -> Result<PooledSession, Fault> {
        let opened = self.enrol(request).await?;
        opened.session.ready().await?;
        Ok(opened.claim())
    }

    /// The same without the wait. Commands are taken at once. If it never gets an agent, its stream is one `error`.
    pub async fn start(&self, request: Request<ForSession>) -> Result<PooledSession, Fault> {
        Ok(self.enrol(request).await?.claim())
    }

    /// Starts a session for one reader, who misses no event and slows the agent if need be. It ends with its handles.
    #[cfg(feature = "cli")]
    pub(crate) async fn start_with_reader(
        &self,
        request: Request<ForSession>,
    ) -> Result<(crate::driver::Session, crate::driver::Events), Fault> {
        let (parts, ForSession) = request.into_parts()?;
        let request = PlannedRequest::new(parts, None, self.0.hosting).await?;
        self.ask(|reply| PoolRequest::Run(request, reply)).await
    }

    /// Awaits a run under the pool's limits. Its wait for an agent counts towards its timeout.
    pub async fn run<T>(&self, request: Request<ForRun<T>>) -> Result<Verdict<T>, RunError> {
        self.stream(request.without_input()).await?.verdict().await
    }

    /// Starts a run under the pool's limits. The stream ends with the verdict that [`run`](Self::run) would return.
    pub async fn stream<T>(&self, request: Request<ForRun<T>>) -> Result<RunStream<T>, RunError> {
        let (parts, run) = request.into_run()?;
        let request = PlannedRequest::new(parts, Some(run.prompt.clone()), self.0.hosting).await?;
        Ok(RunStream::new(self.ask(|reply| PoolRequest::Run(request, reply)).await?, run))
    }

    /// The open session with this [key](crate::Session::key), or with this id of the agent's.
    pub fn get(&self, key_or_id: &str) -> Option<PooledSession> {
        self.0.registry.get(key_or_id)
    }

    /// The open sessions, in no order.
    pub fn sessions(&self) -> Vec<PooledSession> {
        self.0.registry.list()
    }

    /// Keeps this many agents started for sessions and runs with the same options, on a clone of the same driver.
    ///
    /// Each serves one session and is replaced. Spares use only room that no session wants. This waits until the
    /// first ones are ready, and so for that room. More than the pool could ever hold are refused.
    pub async fn keep_warm(&self, request: Request<ForSession>, count: usize) -> Result<(), Fault> {
        let (mut parts, ForSession) = request.into_parts()?;
        parts.options = spares::common_part(&parts.options);
        let request = PlannedRequest::new(parts, None, self.0.hosting).await?;
        for spare in self.ask(|reply| PoolRequest::KeepWarm(request, count, reply)).await? {
            match spare.ready().await {
                // It may have given its slot up to a session.
                Err(fault) if fault.code != ErrorCode::Closed => return Err(fault),
                _ => {}
            }
        }
        Ok(())
    }

    /// Its numbers. All are zero once it has shut down.
    pub async fn stats(&self) -> PoolStats {
        self.ask(PoolRequest::Stats).await.unwrap_or_default()
    }

    /// Takes no more sessions or prompts, and lets the runs, and the running and queued turns, finish. After the grace it
    /// closes whatever is left. When this returns, the processes are gone.
    pub async fn shutdown(&self, grace: Duration) {
        let (ended, end) = oneshot::channel();
        self.0.actor.do_send(PoolRequest::ShutDown { grace, ended });
        _ = end.await;
    }

    async fn enrol(&self, request: Request<ForSession>) -> Result<Opened, Fault> {
        let (parts, ForSession) = request.into_parts()?;
        if let Some(opened) = self.find_open(&parts).await? {
            return Ok(opened);
        }
        let request = PlannedRequest::new(parts, None, self.0.hosting).await?;
        self.ask(|reply| PoolRequest::Open(request, reply)).await
    }

    /// The open session that these options resume, found without reading its transcript.
    async fn find_open(&self, parts: &Parts) -> Result<Option<Opened>, Fault> {
        let options = &parts.options;
        let History::Resume(id) = &options.history else {
            return Ok(None);
        };
        if options.fork || options.session_id.is_some() || self.get(id).is_none() {
            return Ok(None);
        }
        // A description leaves the history out, so the plan of a new conversation gives the same one.
        let as_new = Options { history: History::New, ..options.clone() };
        let asked = PlannedRequest::new(Parts { options: as_new, ..parts.clone() }, None, self.0.hosting).await?;
        self.ask(|reply| PoolRequest::Find(id.clone(), asked, reply)).await
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> PoolRequest) -> Result<T, Fault> {
        let (reply, replied) = oneshot::channel();
        self.0.actor.do_send(request(reply));
        replied.await.map_err(|_| Fault::new(ErrorCode::Closed, "the pool has shut down"))?
    }
}
