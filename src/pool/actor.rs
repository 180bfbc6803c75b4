//! Hosts the scheduler: gives it the sessions' reports and the time, and sends on its orders.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{
    PoolOptions, description::Description, digest::Digest, registry::Registry, scheduler::Scheduler, spares::SpareSet,
};
use crate::{
    actors::{
        agent::server::Server,
        session::{inbox::Inbox, timeouts::Alarm},
    },
    tracker::{PoolOrder, SessionStatus, Shutdown},
};

pub(super) struct PoolActor {
    pub(super) options: PoolOptions,
    pub(super) scheduler: Scheduler,
    pub(super) registry: Arc<Registry>,
    pub(super) last_number: u64,
    /// By number, spares included.
    pub(super) members: HashMap<u64, Member>,
    pub(super) spare_sets: Vec<SpareSet>,
    pub(super) servers: HashMap<Digest, Weak<Server>>,
    /// Present once it is shutting down. They are dropped when the last session has ended.
    pub(super) awaiting_end: Option<Vec<oneshot::Sender<()>>>,
    alarm: Alarm,
}

/// A session, a run or a spare.
pub(super) struct Member {
    pub(super) key: String,
    pub(super) inbox: Inbox,
    pub(super) description: Description,
    /// The conversation that it was asked to write to.
    pub(super) conversation: Option<String>,
    /// It ends by itself, once its subagents have.
    pub(super) is_run: bool,
}

impl PoolActor {
    pub(super) fn new(options: PoolOptions, registry: Arc<Registry>) -> Self {
        Self {
            scheduler: Scheduler::new(options.clone()),
            options,
            registry,
            last_number: 0,
            members: HashMap::new(),
            spare_sets: Vec::new(),
            servers: HashMap::new(),
            awaiting_end: None,
            alarm: Alarm::default(),
        }
    }

    pub(super) fn shut_down(&mut self, grace: Duration, ended: oneshot::Sender<()>, ctx: &mut Context<Self>) {
        self.awaiting_end.get_or_insert_default().push(ended);
        self.spare_sets.clear();
        for member in self.members.values().filter(|member| !member.is_run) {
            member.inbox.tell(Shutdown::Finish);
        }
        ctx.run_later(grace, |this, _| {
            for member in this.members.values() {
                member.inbox.tell(Shutdown::Now("the pool was shut down".to_owned()));
            }
        });
    }

    /// A session with no status has ended.
    pub(super) fn note_status(&mut self, number: u64, status: Option<SessionStatus>) {
        if status.is_none() {
            if let Some(member) = self.members.remove(&number) {
                self.registry.remove(&member.key);
            }
            for spare_set in &mut self.spare_sets {
                spare_set.has_failed |= spare_set.spares.remove(&number).is_some();
            }
        }
        self.scheduler.handle_report(number, status, Instant::now());
    }

    pub(super) fn flush(&mut self, ctx: &mut Context<Self>) {
        for (number, order) in self.scheduler.take_orders() {
            if order == PoolOrder::Evict {
                for spare_set in &mut self.spare_sets {
                    spare_set.spares.remove(&number);
                }
            }
            if let Some(member) = self.members.get(&number) {
                member.inbox.tell(order);
            }
        }
        self.refill_spares(ctx);
        if let Some(deadline) = self.scheduler.deadline() {
            self.alarm.set(deadline, ctx, |this, ctx| {
                this.alarm.clear();
                this.scheduler.handle_timeout(Instant::now());
                this.flush(ctx);
            });
        }
        if self.awaiting_end.is_some() && self.members.is_empty() {
            ctx.stop();
        }
    }
}

impl Actor for PoolActor {
    type Context = Context<Self>;
}
