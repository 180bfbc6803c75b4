//! What a pool's handles ask of its actor.

use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{PoolStats, PooledSession, actor::PoolActor, admission::PlannedRequest};
use crate::{
    actors::{message, session::pool_link::StatusReport},
    driver::{Events, Session},
    messages::Fault,
    tracker::Shutdown,
};

pub(super) type Reply<T> = oneshot::Sender<Result<T, Fault>>;

pub(super) enum PoolRequest {
    /// Open a session that the pool keeps, or give the one that is open on that conversation.
    Open(Box<PlannedRequest>, Reply<Opened>),
    /// Give the session that is open on the conversation with this id, if there is one.
    Find(String, Box<PlannedRequest>, Reply<Option<Opened>>),
    /// Start a session that its caller keeps.
    Run(Box<PlannedRequest>, Reply<(Session, Events)>),
    /// Keep this many spares. The reply has those that there are now.
    KeepWarm(Box<PlannedRequest>, usize, Reply<Vec<Session>>),
    Stats(Reply<PoolStats>),
    /// The sender is dropped when the last session has ended.
    ShutDown {
        grace: Duration,
        ended: oneshot::Sender<()>,
    },
}
message!(PoolRequest);

/// The reply to [`PoolRequest::Open`]. If it is dropped unclaimed, a session that nobody could know of is closed.
pub(super) struct Opened {
    pub(super) session: PooledSession,
    pub(super) closes_on_drop: bool,
}

impl Opened {
    pub(super) fn claim(mut self) -> PooledSession {
        self.closes_on_drop = false;
        self.session.clone()
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if self.closes_on_drop {
            self.session.shutdown(Shutdown::Now("nobody waited for it".to_owned()));
        }
    }
}

impl Handler<PoolRequest> for PoolActor {
    type Result = ();

    fn handle(&mut self, request: PoolRequest, ctx: &mut Context<Self>) {
        match request {
            PoolRequest::Open(request, reply) => _ = reply.send(self.open(*request, ctx)),
            PoolRequest::Find(id, asked, reply) => _ = reply.send(self.find(&id, &asked)),
            PoolRequest::Run(request, reply) => _ = reply.send(self.admit(*request, ctx)),
            PoolRequest::KeepWarm(request, count, reply) => _ = reply.send(self.keep_warm(*request, count, ctx)),
            PoolRequest::Stats(reply) => _ = reply.send(Ok(self.scheduler.stats())),
            PoolRequest::ShutDown { grace, ended } => self.shut_down(grace, ended, ctx),
        }
        self.flush(ctx);
    }
}

impl Handler<StatusReport> for PoolActor {
    type Result = ();

    fn handle(&mut self, StatusReport(number, status): StatusReport, ctx: &mut Context<Self>) {
        self.note_status(number, status);
        self.flush(ctx);
    }
}
