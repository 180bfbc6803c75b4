//! The half of a session that comes and goes: a dialect, and the process that it talks to.

use std::time::Instant;

use actix::prelude::*;
use tracing::Span;

use super::{
    credits::Credits,
    crew::{Crew, Owned},
    dialect::{DialectActor, Link, Wiring},
    process::{self, Process, Recipe},
    server::Server,
    tracker::{Observed, TrackerActor},
};
use crate::{
    dialects::{Dialect, Translator},
    env::Redactor,
    messages::Fault,
    sys::scratch::Scratch,
};

/// An agent that is yet to be started.
pub(crate) struct Blueprint {
    pub(crate) dialect: Box<dyn Dialect>,
    pub(crate) redactor: Redactor,
    pub(crate) recipe: Recipe,
    pub(crate) scratch: Scratch,
    pub(crate) planned_at: Instant,
}

/// Dropping it stops the process.
pub(super) struct Agent {
    pub(super) dialect: Addr<DialectActor>,
    pub(super) is_stopping: bool,
    _crew: Owned,
}

impl Agent {
    /// Starts it on the server, or else in a process of its own.
    pub(super) fn start(
        Blueprint { dialect, redactor, mut recipe, scratch, .. }: Blueprint,
        server: Option<&Server>,
        tracker: Addr<TrackerActor>,
        credits: Credits,
        span: Span,
    ) -> Result<Self, Fault> {
        let mut translator = Translator::new(dialect);
        for finding in recipe.launch.findings.drain(..) {
            translator.observe(finding);
        }
        let mourner = tracker.clone();
        let owned = Owned(Crew::new(span, move |fault| mourner.do_send(Observed::lost(fault))));
        let (crew, ctx) = (&owned.0, Context::<DialectActor>::new());
        let hearer = ctx.address().recipient();
        let link: Box<dyn Link> = match server {
            Some(server) => Box::new(server.join(hearer)),
            None => Box::new(Process::start(recipe, scratch, crew, &credits, &hearer).map_err(process::cannot_start)?),
        };
        let wiring = Wiring { crew: crew.clone(), credits, tracker, link };
        let dialect = crew.start_in(ctx, "dialect", DialectActor::new(translator, redactor, wiring));
        Ok(Self { dialect, is_stopping: false, _crew: owned })
    }
}
