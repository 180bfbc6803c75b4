//! The half of a session that comes and goes: a dialect, and the process that it talks to.

mod calls;
pub(crate) mod dialect;
mod keeper_socket;
mod open_scratch;
pub(crate) mod process;
mod reader;
mod scratch_guard;
pub(crate) mod server;
mod supervisor;
mod tailer;
mod wrapped;
mod writer;

use std::time::{Duration, Instant};

use actix::prelude::*;
use tokio::sync::watch;
use tracing::Span;

use self::{
    dialect::{DialectActor, Link, Wiring},
    open_scratch::OpenScratch,
    process::{Process, ProcessSpec, cannot_start},
    server::Server,
};
use crate::{
    actors::{
        group::{ActorGroup, GroupGuard},
        session::tracker::{Observed, TrackerActor},
    },
    dialects::{Dialect, Translator},
    env::Redactor,
    journal::credits::Credits,
    messages::Fault,
    sys::{fence::Fence, scratch::Scratch},
};

/// An agent that is yet to be started.
pub(crate) struct AgentSpec {
    pub(crate) dialect: Box<dyn Dialect>,
    pub(crate) redactor: Redactor,
    pub(crate) process: ProcessSpec,
    pub(crate) scratch: Scratch,
    pub(crate) fence: Fence,
    pub(crate) planned_at: Instant,
}

/// Dropping it stops the process.
pub(crate) struct Agent {
    pub(crate) dialect: Addr<DialectActor>,
    pub(crate) is_stopping: bool,
    pub(crate) exit_hooks_take: Duration,
    is_busy: watch::Sender<bool>,
    _group: GroupGuard,
}

impl Agent {
    /// Starts it on the server, or else in a process of its own.
    pub(crate) fn start(
        AgentSpec { dialect, redactor, mut process, scratch, fence, .. }: AgentSpec,
        server: Option<&Server>,
        tracker: Addr<TrackerActor>,
        credits: Credits,
        span: Span,
    ) -> Result<Self, Fault> {
        let mut translator = Translator::new(dialect);
        for finding in process.launch.findings.drain(..) {
            translator.observe(finding);
        }
        let exit_hooks_take = process.launch.exit_hooks_take;
        let observer = tracker.clone();
        let owned = GroupGuard(ActorGroup::new(span, move |fault| observer.do_send(Observed::lost(fault))));
        let group = &owned.0;
        let ctx = Context::<DialectActor>::new();
        let listener = ctx.address().recipient();
        let is_busy = watch::Sender::new(true);
        let link: Box<dyn Link> = match server {
            Some(server) => {
                let folder = scratch.path().to_owned();
                let ProcessSpec { launch, helper_program, .. } = &process;
                let opened = OpenScratch::open(scratch, launch, helper_program, group, &listener, is_busy.subscribe());
                Box::new(server.join(listener, folder, opened.map_err(cannot_start)?))
            }
            None => Box::new(
                Process::start(process, scratch, group, &credits, &listener, is_busy.subscribe())
                    .map_err(cannot_start)?,
            ),
        };
        let wiring = Wiring { group: group.clone(), credits, tracker, link, fence };
        let dialect = group.start_in(ctx, "dialect", DialectActor::new(translator, redactor, wiring));
        Ok(Self { dialect, is_stopping: false, exit_hooks_take, is_busy, _group: owned })
    }

    /// An agent is busy while it starts, works or stops. Its private folder is looked after only then.
    pub(crate) fn set_busy(&self, is_busy: bool) {
        self.is_busy.send_if_modified(|was_busy| std::mem::replace(was_busy, is_busy) != is_busy);
    }
}
