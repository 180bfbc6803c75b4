//! Workers: they claim the stored sessions that have work, and run their agents in a pool.

mod claiming;
mod disk;
mod lease;
mod owner;
mod removal;
mod takeover;
mod writer;

use std::{
    collections::BTreeMap,
    fmt,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::{sync::watch, task::JoinHandle};

use self::{disk::Disk, lease::Lease};
use super::{SessionInfo, Store, StoredSession, database, request::check_name, threads};
use crate::{
    driver::{ForSession, Request},
    host::{Closure, boxed},
    messages::{ErrorCode, Fault},
    pool::Pool,
};

const DEFAULT_LEASE: Duration = Duration::from_secs(15);
const SHORTEST_LEASE: Duration = Duration::from_millis(500);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

type Profile = Closure<SessionInfo, Result<Request<ForSession>, Fault>>;

/// A worker that has not started yet: a store, a pool, and the profiles that it serves.
#[must_use = "nothing is served until it is started"]
pub struct Worker {
    store: Store,
    pool: Pool,
    profiles: BTreeMap<String, Profile>,
    /// Present if it serves the session with this id alone.
    only: Option<(i64, Profile)>,
    name: String,
    lease: Duration,
    retention: Option<Duration>,
    session_dirs: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    /// Present once a worker with profiles has started.
    disk: Option<Disk>,
    /// Whether the client of its one session will send nothing more.
    is_client_gone: watch::Sender<bool>,
    has_claimed: AtomicBool,
}

impl Worker {
    /// A worker that claims as many sessions as the pool has agents for.
    pub fn new(store: Store, pool: Pool) -> Self {
        let name = uuid::Uuid::new_v4().to_string();
        Self {
            store,
            pool,
            profiles: BTreeMap::new(),
            only: None,
            name,
            lease: DEFAULT_LEASE,
            retention: None,
            session_dirs: None,
            state_dir: None,
            disk: None,
            is_client_gone: watch::Sender::new(false),
            has_claimed: AtomicBool::new(false),
        }
    }

    /// Serves the sessions of this profile. The closure makes a session's request, each time that this worker claims it.
    ///
    /// So the tools, the policy and the credentials stay here, and the closure also prepares the working folder.
    /// It is called once more for a session that has been [deleted](SessionInfo::is_deleted).
    /// A client can narrow the request's permissions, and never widen them. An error refuses the session's commands.
    pub fn profile<Answer>(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(SessionInfo) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Result<Request<ForSession>, Fault>> + Send + 'static,
    {
        self.profiles.insert(name.into(), boxed(closure));
        self
    }

    /// Serves this one session with this request, and no other session. If it has a profile, those workers can claim it too.
    ///
    /// A session has one such worker at a time. A second waits for the length of its lease, and then fails with `busy`.
    pub fn only(mut self, session: &StoredSession, request: Request<ForSession>) -> Self {
        self.only = Some((session.info().id, boxed(move |_| std::future::ready(Ok(request.clone())))));
        self
    }

    /// A name that stays with this worker's disk. A session is first left to the worker of the name that had it last.
    /// The default is random.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// How long the worker keeps its sessions while it cannot reach the database, and so how long a dead worker's wait: 15 s.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Deletes the sessions of its profiles that have been idle for this long. By default none is ever deleted.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Gives each session a working folder of its own in this one, named by [`SessionInfo::folder_name`].
    ///
    /// The folder is made before the profile is called, and is removed when the session is deleted.
    pub fn session_dirs(self, parent: impl Into<PathBuf>) -> Self {
        Self { session_dirs: Some(parent.into()), ..self }
    }

    /// Where it notes which sessions have files on this disk, so that it can remove those of a deleted one.
    ///
    /// The default is `turnwise/sessions` in `$XDG_STATE_HOME` or `~/.local/state`. It should last as long as the agents' homes.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(folder.into()), ..self }
    }

    /// Takes a lease, and begins to claim sessions.
    pub async fn start(mut self) -> Result<RunningWorker, Fault> {
        self.check()?;
        if self.only.is_none() {
            self.disk = Some(Disk::open(self.state_dir.as_deref())?);
        }
        let worker = Arc::new(self);
        let first = worker.clone();
        let lease = threads::run(async move { first.store.retry(|| first.take_lease()).await }).await?;
        let (stop, stopping) = watch::channel(None);
        let is_client_gone = worker.is_client_gone.clone();
        Ok(RunningWorker { stop, is_client_gone, ended: threads::spawn(claiming::serve(worker, lease, stopping))? })
    }

    async fn take_lease(&self) -> database::Result<Lease> {
        Lease::take(&self.store.database, self.only.as_ref().map(|(session, _)| *session), self.lease).await
    }

    fn working_folder(&self, session: &SessionInfo) -> Option<PathBuf> {
        Some(self.session_dirs.as_ref()?.join(session.folder_name()))
    }

    fn check(&self) -> Result<(), Fault> {
        let refusal = |message: &str| Err(Fault::new(ErrorCode::BadOptions, message));
        if self.profiles.is_empty() == self.only.is_none() {
            return refusal("a worker needs profiles, or else one session of its own");
        }
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&self.lease) {
            return refusal("a lease lasts from half a second to a day");
        }
        if self.pool.shares_servers() {
            return refusal("a worker's pool cannot share servers, since each agent must end with its own lease");
        }
        self.profiles.keys().try_for_each(|name| check_name("profile", name))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("name", &self.name)
            .field("profiles", &self.profiles.keys())
            .finish_non_exhaustive()
    }
}

/// A worker that is serving. Dropping it stops its agents and hands its sessions over.
#[derive(Debug)]
#[must_use = "the worker stops when this is dropped"]
pub struct RunningWorker {
    /// Holds the grace, once it is to stop.
    stop: watch::Sender<Option<Duration>>,
    is_client_gone: watch::Sender<bool>,
    ended: JoinHandle<()>,
}

impl RunningWorker {
    /// A function that says that the client has sent its last command, so that requests are declined and not waited for.
    #[cfg(feature = "cli")]
    pub(crate) fn client_gone(&self) -> impl FnOnce() + Send + use<> {
        let is_client_gone = self.is_client_gone.clone();
        move || _ = is_client_gone.send_replace(true)
    }

    /// Claims no more, lets the running turns finish, and hands the sessions over with their queued prompts.
    /// Turns that outlast the grace end in an error. When this returns, the processes are gone.
    ///
    /// If this future is dropped, the grace ends at once.
    pub async fn shutdown(mut self, grace: Duration) {
        self.stop.send_replace(Some(grace));
        _ = (&mut self.ended).await;
    }

    /// The same, where `hurry` ends the grace early, as a second signal should.
    pub async fn shutdown_unless(mut self, grace: Duration, hurry: impl Future) {
        self.stop.send_replace(Some(grace));
        tokio::select! {
            _ = &mut self.ended => {}
            _ = hurry => self.shutdown(Duration::ZERO).await,
        }
    }
}

impl Drop for RunningWorker {
    fn drop(&mut self) {
        self.stop.send_replace(Some(Duration::ZERO));
    }
}
