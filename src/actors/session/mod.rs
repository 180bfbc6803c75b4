//! The half of a session that lasts: the tracker and the actors around it. The tracker starts its agents.

#[cfg(feature = "cli")]
pub(crate) mod abandon;
mod conversation;
pub(crate) mod output;
pub(crate) mod permit;
pub(crate) mod pool_link;
pub(crate) mod timeouts;
pub(crate) mod tracker;

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Instant, SystemTime},
};

use actix::{dev::channel, prelude::*};
use tokio::sync::{mpsc, watch};
use tracing::Span;

use self::{
    output::{Emit, Milestones, Output},
    permit::{Claim, Permit},
    pool_link::PoolLink,
    timeouts::InputTimeouts,
    tracker::TrackerActor,
};
use crate::{
    actors::{
        Runtime,
        agent::{self, server::Server},
        credits::Credits,
        group::ActorGroup,
        pauses::Pauses,
    },
    dialects::Provider,
    messages::Fault,
    tracker::{Config, Start, Tracker},
};

/// The size of a mailbox, for hosts that use `try_send`.
const MAILBOX: usize = 16;

/// Plans each of a session's agents. It holds the driver, and so keeps an isolated agent's temporary home.
pub(crate) type Planner = Box<dyn FnMut(Start) -> Result<agent::AgentSpec, Fault> + Send>;

/// Everything that is decided before a session starts.
pub(crate) struct SessionSpec {
    pub(crate) provider: Arc<dyn Provider>,
    /// Planned ahead, so that a refusal comes before anything starts.
    pub(crate) first_agent: agent::AgentSpec,
    pub(crate) planner: Planner,
    /// What to lock while the credential is in use.
    pub(crate) lock: Option<PathBuf>,
    pub(crate) config: Config,
    pub(crate) keep_orphans: bool,
    pub(crate) span: Span,
    pub(crate) pool_link: Option<PoolLink>,
    pub(crate) server: Option<Arc<Server>>,
}

/// The client's ends of a started session.
pub(crate) struct Ends {
    pub(crate) tracker: Addr<TrackerActor>,
    pub(crate) events: mpsc::UnboundedReceiver<Emit>,
    pub(crate) milestones: watch::Receiver<Milestones>,
    pub(crate) credits: Credits,
}

/// Starts the actors. The ends can be used at once, from any thread.
pub(crate) fn start(spec: SessionSpec, runtime: &Runtime) -> io::Result<Ends> {
    let SessionSpec { provider, first_agent, planner, lock, config, keep_orphans, span, pool_link, server } = spec;
    let ((emit, events), (report, milestones)) = (mpsc::unbounded_channel(), watch::channel(Milestones::default()));
    let ((address, mailbox), credits) = (channel::channel(MAILBOX), Credits::default());
    let ends = Ends { tracker: Addr::new(address), events, milestones, credits: credits.clone() };
    let tracker = ends.tracker.clone();
    runtime.run(move || {
        let group = ActorGroup::new(span.clone(), |fault| tracing::error!(%fault));
        let permit = match &server {
            Some(server) => server.permit.clone(),
            None => lock.map(|path| group.start("permit", Permit::new(path))),
        };
        let output = Output::new(emit, report, group.clone());
        let actor = TrackerActor {
            grace: config.timeouts.grace,
            tracker: Tracker::new(config, Instant::now(), SystemTime::now()),
            provider,
            keep_orphans,
            credits,
            span,
            first_agent: Some(first_agent),
            planner: Some(planner),
            server,
            agent: None,
            conversation: None,
            awaits_conversation: None,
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
