//! The half of a session that lasts: the tracker and the actors around it. The tracker starts its agents.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Instant, SystemTime},
};

use actix::{dev::channel, prelude::*};
use tokio::sync::{mpsc, watch};
use tracing::Span;

use super::{
    Runtime, agent,
    credits::Credits,
    crew::Crew,
    output::{Emit, Output, Progress},
    pauses::Pauses,
    permit::{Claim, Permit},
    seat::Seat,
    server::Server,
    timeouts::InputTimeouts,
    tracker::TrackerActor,
};
use crate::{
    dialects::Provider,
    messages::Fault,
    tracker::{Config, Start, Tracker},
};

/// The size of a mailbox, for hosts that use `try_send`.
const MAILBOX: usize = 16;

/// Plans each of a session's agents. It holds the driver, and so keeps an isolated agent's temporary home.
pub(crate) type Planner = Box<dyn FnMut(Start) -> Result<agent::Blueprint, Fault> + Send>;

/// Everything that is decided before a session starts.
pub(crate) struct Blueprint {
    pub(crate) provider: Arc<dyn Provider>,
    /// Planned ahead, so that a refusal comes before anything starts.
    pub(crate) first_agent: agent::Blueprint,
    pub(crate) planner: Planner,
    /// What to lock while the credential is in use.
    pub(crate) lock: Option<PathBuf>,
    pub(crate) config: Config,
    pub(crate) keep_orphans: bool,
    pub(crate) span: Span,
    pub(crate) seat: Option<Seat>,
    pub(crate) server: Option<Arc<Server>>,
}

/// The client's ends of a started session.
pub(crate) struct Ends {
    pub(crate) tracker: Addr<TrackerActor>,
    pub(crate) events: mpsc::UnboundedReceiver<Emit>,
    pub(crate) progress: watch::Receiver<Progress>,
    pub(crate) credits: Credits,
}

/// Starts the actors. The ends can be used at once, from any thread.
pub(crate) fn start(blueprint: Blueprint, runtime: &Runtime) -> io::Result<Ends> {
    let Blueprint { provider, first_agent, planner, lock, config, keep_orphans, span, seat, server } = blueprint;
    let ((emit, events), (report, progress)) = (mpsc::unbounded_channel(), watch::channel(Progress::default()));
    let ((address, mailbox), credits) = (channel::channel(MAILBOX), Credits::default());
    let ends = Ends { tracker: Addr::new(address), events, progress, credits: credits.clone() };
    let tracker = ends.tracker.clone();
    runtime.run(move || {
        let crew = Crew::new(span.clone(), |fault| tracing::error!(%fault));
        let permit = match &server {
            Some(server) => server.permit.clone(),
            None => lock.map(|path| crew.start("permit", Permit::new(path))),
        };
        let output = Output::new(emit, report, crew.clone());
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
            seat,
            claim: permit.map(|permit| Claim::new(permit, tracker.clone().recipient())),
            timeouts: crew.start("timeouts", InputTimeouts::new(tracker.recipient())),
            armed: None,
            pauses: Pauses::default(),
            output: crew.start("output", output),
        };
        crew.start_in(Context::with_receiver(mailbox), "tracker", actor);
    })?;
    Ok(ends)
}
