//! The half of a session that lasts: the tracker and the actors around it. The tracker starts its agents.

#[cfg(feature = "cli")]
pub(crate) mod abandon;
pub(crate) mod conversation;
pub(crate) mod host;
pub(crate) mod inbox;
mod launch;
pub(crate) mod output;
pub(crate) mod permit;
pub(crate) mod pool_link;
pub(crate) mod recorder;
pub(crate) mod spans;
pub(crate) mod timeouts;
pub(crate) mod tracker;

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use actix::{dev::channel, prelude::*};
use tokio::sync::watch;
use tracing::Span;

use self::{
    output::{Milestones, Output},
    permit::{Claim, Permit},
    pool_link::PoolLink,
    recorder::{Recorder, Recording},
    spans::{SessionLabels, Spans},
    timeouts::InputTimeouts,
    tracker::TrackerActor,
};
use crate::{
    actors::{
        Runtime,
        agent::{self, server::Server},
        group::ActorGroup,
        pauses::Pauses,
    },
    dialects::Provider,
    host::{Closures, Runner},
    journal::{Journal, Reader, credits::Credits},
    messages::{Configuration, Fault},
    tracker::{Config, Start, Tracker},
};

/// The size of a mailbox, for hosts that use `try_send`.
const MAILBOX: usize = 16;

/// Plans each of a session's agents. It holds the driver, and so keeps an isolated agent's temporary home.
pub(crate) type Planner = Arc<dyn Fn(Start, &Configuration) -> Result<agent::AgentSpec, Fault> + Send + Sync>;

/// Everything that is decided before a session starts.
#[derive(Clone)]
pub(crate) struct SessionSpec {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) planner: Planner,
    pub(crate) cwd: PathBuf,
    /// What to lock while the credential is in use.
    pub(crate) lock: Option<PathBuf>,
    pub(crate) config: Config,
    pub(crate) closures: Closures,
    pub(crate) keep_orphans: bool,
    /// Present if the session is stored.
    pub(crate) recording: Option<Recording>,
    /// The span in which the session was asked for.
    pub(crate) caller: Span,
}

impl SessionSpec {
    /// The same under a new key. It may start at any later time, so it takes the permit for that.
    pub(crate) fn for_another_session(&self) -> Self {
        let mut spec = self.clone();
        spec.config.key = new_key();
        spec.config.starts_freely_for = Duration::ZERO;
        spec.caller = Span::none();
        spec
    }
}

pub(crate) fn new_key() -> String {
    format!("s-{}", uuid::Uuid::new_v4().simple())
}

/// What a pool adds to a session.
pub(crate) struct InPool {
    pub(crate) link: PoolLink,
    pub(crate) server: Option<Arc<Server>>,
}

/// The client's ends of a started session.
pub(crate) struct ClientEnds {
    pub(crate) key: String,
    pub(crate) tracker: Addr<TrackerActor>,
    pub(crate) reader: Reader,
    pub(crate) milestones: watch::Receiver<Milestones>,
    pub(crate) credits: Credits,
}

/// Starts the actors. The ends can be used at once, from any thread.
///
/// A first agent that was planned ahead lets a refusal come before anything starts.
pub(crate) fn start(
    spec: SessionSpec,
    first_agent: Option<agent::AgentSpec>,
    pool: Option<InPool>,
    runtime: &Runtime,
) -> io::Result<ClientEnds> {
    let SessionSpec { provider, planner, cwd, lock, config, closures, keep_orphans, recording, caller } = spec;
    let spans = Spans::new(SessionLabels { key: config.key.clone(), agent: config.agent.clone(), cwd }, caller);
    let (pool_link, server) = pool.map_or((None, None), |pool| (Some(pool.link), pool.server));
    let (journal, reader) = Journal::new(config.numbering_base);
    let (report, milestones) = watch::channel(Milestones::default());
    let (address, mailbox) = channel::channel(MAILBOX);
    let credits = Credits::default();
    let key = config.key.clone();
    let ends = ClientEnds { key, tracker: Addr::new(address), reader, milestones, credits: credits.clone() };
    let tracker = ends.tracker.clone();
    runtime.run(move || {
        let group = ActorGroup::new(spans.session().clone(), |fault| tracing::error!(%fault));
        let permit = match &server {
            Some(server) => server.permit.clone(),
            None => lock.map(|path| group.start("permit", Permit::new(path))),
        };
        let output = Output { milestones: report, journal, config: config.clone(), group: group.clone() };
        let actor = TrackerActor {
            grace: config.timeouts.grace,
            tracker: match &recording {
                Some(stored) => {
                    Tracker::take_over(config, (*stored.succession).clone(), Instant::now(), SystemTime::now())
                }
                None => Tracker::new(config, Instant::now(), SystemTime::now()),
            },
            recorder: recording.map(Recorder::new),
            host: Runner::new(closures),
            provider,
            keep_orphans,
            credits,
            spans,
            first_agent,
            planner: Some(planner),
            server,
            agent: None,
            conversation: None,
            is_preparing: false,
            pool_link,
            claim: permit.map(|permit| Claim::new(permit, tracker.clone().recipient())),
            timeouts: group.start("timeouts", InputTimeouts::new(tracker.recipient())),
            armed: None,
            pauses: Pauses::default(),
            output: group.start("output", output),
        };
        group.start_in(Context::with_receiver(mailbox), "tracker", actor);
    })?;
    Ok(ends)
}
