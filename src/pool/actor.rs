//! Hosts the scheduler: starts sessions, gives it their reports and the time, and sends on its orders.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{
    PoolOptions, PoolStats, PooledSession, description::Description, digest::Digest, member::Registry,
    scheduler::Scheduler, spares::SpareSet, window::Window,
};
use crate::{
    Driver, Events, Session, Shutdown,
    actors::{
        agent::{process::ProcessSpec, server::Server},
        message,
        session::{
            SessionSpec,
            pool_link::{PoolLink, StatusReport},
            timeouts::Alarm,
            tracker::TrackerActor,
        },
    },
    dialects::{History, Options},
    driver::Hosting,
    messages::{ErrorCode, Fault},
    tracker::PoolOrder,
};

/// Something to do in the pool's actor.
pub(super) struct Job(pub(super) Box<Work>);
type Work = dyn FnOnce(&mut PoolActor, &mut Context<PoolActor>) + Send;
message!(Job);

pub(super) struct PoolActor {
    options: PoolOptions,
    scheduler: Scheduler,
    alarm: Alarm,
    registry: Arc<Registry>,
    last_number: u64,
    /// By number, spares included.
    members: HashMap<u64, Member>,
    spare_sets: Vec<SpareSet>,
    servers: HashMap<Digest, Weak<Server>>,
    /// Present once it is shutting down. They are dropped when the last session has ended.
    awaiting_end: Option<Vec<oneshot::Sender<()>>>,
}

struct Member {
    tracker: Addr<TrackerActor>,
    description: Description,
    /// Where its `seq` and its ids begin, less one.
    numbering_base: u64,
    /// What it continues. The registry knows nothing of runs.
    conversation: Option<String>,
    /// It ends by itself, once its subagents have.
    is_run: bool,
}

impl PoolActor {
    pub(super) fn new(options: PoolOptions, registry: Arc<Registry>) -> Self {
        Self {
            scheduler: Scheduler::new(options.clone()),
            options,
            alarm: Alarm::default(),
            registry,
            last_number: 0,
            members: HashMap::new(),
            spare_sets: Vec::new(),
            servers: HashMap::new(),
            awaiting_end: None,
        }
    }

    pub(super) fn stats(&self) -> PoolStats {
        self.scheduler.stats()
    }

    /// A session that the pool keeps, and whether it is a new one.
    pub(super) fn open(
        &mut self,
        driver: &Driver,
        options: Options,
        ctx: &Context<Self>,
    ) -> Result<(PooledSession, bool), Fault> {
        let id = continued(&options).map(str::to_owned);
        let resumed = id.as_ref().filter(|_| options.session_id.is_none());
        if let Some(open) = resumed.and_then(|id| self.registry.get(id)) {
            let planned = driver.spec(Options { history: History::New, ..options.clone() }, Hosting::Own)?;
            let ended = || Fault::new(ErrorCode::Closed, "that conversation's session has just ended");
            let member = self.member_of(&open).ok_or_else(ended)?;
            member.description.check(&Description::new(driver, &options, &planned.first_agent.process))?;
            return Ok((open, false));
        }
        let handles = self.admit(driver, options, ctx)?;
        let base = self.member_of(&handles.0).map_or(0, |member| member.numbering_base);
        Ok((self.registry.register(handles, id, Window::new(self.options.window_bytes, base)), true))
    }

    fn member_of(&self, session: &Session) -> Option<&Member> {
        let tracker = session.tracker();
        self.members.values().find(|member| member.tracker == tracker)
    }

    /// A session that its caller keeps: a spare, or else a new one.
    pub(super) fn admit(
        &mut self,
        driver: &Driver,
        options: Options,
        ctx: &Context<Self>,
    ) -> Result<(Session, Events), Fault> {
        self.check(&options)?;
        let is_run = options.single_prompt.is_some();
        let (number, handles) = match self.adopt_spare(driver, &options) {
            Some(spare) => spare,
            None => self.start_session(driver, options, false, ctx)?,
        };
        self.members.entry(number).and_modify(|member| member.is_run = is_run);
        Ok(handles)
    }

    fn adopt_spare(&mut self, driver: &Driver, options: &Options) -> Option<(u64, (Session, Events))> {
        let spare_set = self.spare_sets.iter_mut().find(|spare_set| spare_set.serves(driver, options))?;
        spare_set.has_failed = false;
        let number = spare_set.spares.keys().copied().find(|number| self.scheduler.claim(*number, Instant::now()))?;
        let (session, events) = spare_set.spares.remove(&number)?;
        session.tracker().do_send(PoolOrder::Adopt(options.timeouts.session));
        Some((number, (session, events)))
    }

    /// Gives the spares that there are now.
    pub(super) fn keep_warm(
        &mut self,
        driver: Driver,
        options: &Options,
        count: usize,
        ctx: &Context<Self>,
    ) -> Result<Vec<Session>, Fault> {
        if options.history != History::New || options.session_id.is_some() {
            return Err(Fault::new(ErrorCode::BadOptions, "a spare begins a new conversation, under an id of its own"));
        }
        let others: usize = self.spare_sets.iter().filter(|it| !it.serves(&driver, options)).map(|it| it.wanted).sum();
        let room = self.options.max_agents.saturating_sub(others).min(self.options.max_agents_per_credential);
        if count > room {
            return Err(Fault::new(ErrorCode::BadOptions, format!("the pool has room for {room} such spares at most")));
        }
        let earlier = self.spare_sets.extract_if(.., |spare_set| spare_set.serves(&driver, options)).last();
        let mut spare_set = earlier.unwrap_or_else(|| SpareSet::new(driver, options));
        (spare_set.wanted, spare_set.has_failed) = (count, false);
        spare_set.spares = spare_set.spares.into_iter().take(count).collect();
        self.refill(&mut spare_set, ctx)?;
        let spares = spare_set.spares.values().map(|(session, _)| session.clone()).collect();
        self.spare_sets.extend((count > 0).then_some(spare_set));
        Ok(spares)
    }

    pub(super) fn shut_down(&mut self, grace: Duration, ended: oneshot::Sender<()>, ctx: &mut Context<Self>) {
        self.awaiting_end.get_or_insert_default().push(ended);
        self.spare_sets.clear();
        self.members.values().filter(|it| !it.is_run).for_each(|member| member.tracker.do_send(Shutdown::Finish));
        ctx.run_later(grace, |this, _| {
            let now = Shutdown::Now("the pool was shut down".to_owned());
            this.members.values().for_each(|member| member.tracker.do_send(now.clone()));
        });
    }

    fn refill(&mut self, spare_set: &mut SpareSet, ctx: &Context<Self>) -> Result<(), Fault> {
        while spare_set.is_short() {
            let (number, handles) = self.start_session(&spare_set.driver, spare_set.options.clone(), true, ctx)?;
            spare_set.spares.insert(number, handles);
        }
        Ok(())
    }

    fn start_session(
        &mut self,
        driver: &Driver,
        options: Options,
        is_spare: bool,
        ctx: &Context<Self>,
    ) -> Result<(u64, (Session, Events)), Fault> {
        if self.awaiting_end.is_some() {
            return Err(Fault::new(ErrorCode::Closed, "the pool is shutting down"));
        }
        let conversation = continued(&options).map(str::to_owned);
        let hosting = if self.options.share_servers { Hosting::Shared } else { Hosting::Own };
        let mut spec = driver.spec(options.clone(), hosting)?;
        let description = Description::new(driver, &options, &spec.first_agent.process);
        let is_reopened = options.history != History::New && !options.fork && options.single_prompt.is_none();
        let numbering_base = if is_reopened { microseconds_since_1970() } else { 0 };
        spec.config.numbering_base = numbering_base;
        let credential = Digest::of_credential(driver, &spec.first_agent.process);
        self.last_number += 1;
        self.scheduler.join(self.last_number, credential, is_spare);
        spec.server = driver.is_guest(hosting).then(|| self.server_for(driver, &spec));
        spec.pool_link = Some(PoolLink::new(self.last_number, ctx.address().recipient()));
        spec.config.needs_slot = true;
        let (session, events) = driver.build(spec)?;
        self.members.insert(
            self.last_number,
            Member { tracker: session.tracker(), description, numbering_base, conversation, is_run: false },
        );
        Ok((self.last_number, (session, events)))
    }

    fn server_for(
        &mut self,
        driver: &Driver,
        SessionSpec { provider, first_agent, lock, .. }: &SessionSpec,
    ) -> Arc<Server> {
        self.servers.retain(|_, server| server.strong_count() > 0);
        let known = self.servers.entry(Digest::of_server(driver, &first_agent.process, lock.as_deref())).or_default();
        let server = known.upgrade().unwrap_or_else(|| {
            // It must read no project's settings for itself.
            let process = ProcessSpec { cwd: "/".into(), ..first_agent.process.clone() };
            Arc::new(Server::new(provider.clone(), process, lock.clone()))
        });
        *known = Arc::downgrade(&server);
        server
    }

    fn check(&self, options: &Options) -> Result<(), Fault> {
        let spares: usize = self.spare_sets.iter().map(|spare_set| spare_set.spares.len()).sum();
        let (code, message) = if continued(options).is_some_and(|id| self.is_open(id)) {
            (ErrorCode::BadOptions, "that conversation is open in this pool already".to_owned())
        } else if self.members.len() - spares >= self.options.max_sessions {
            (ErrorCode::Busy, format!("the pool is full: it holds {} sessions already", self.options.max_sessions))
        } else if options.history == History::Latest {
            (ErrorCode::BadOptions, "in a pool the newest conversation may be another session's; name an id".to_owned())
        } else {
            return Ok(());
        };
        Err(Fault::new(code, message))
    }

    fn is_open(&self, id: &str) -> bool {
        self.registry.get(id).is_some() || self.members.values().any(|it| it.conversation.as_deref() == Some(id))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) {
        for (number, order) in self.scheduler.take_orders() {
            if order == PoolOrder::Evict {
                self.spare_sets.iter_mut().for_each(|spare_set| _ = spare_set.spares.remove(&number));
            }
            if let Some(member) = self.members.get(&number) {
                member.tracker.do_send(order);
            }
        }
        let mut spare_sets = std::mem::take(&mut self.spare_sets);
        for spare_set in &mut spare_sets {
            if let Err(fault) = self.refill(spare_set, ctx) {
                tracing::warn!(%fault, "no spare can be started");
                spare_set.has_failed = true;
            }
        }
        self.spare_sets = spare_sets;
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

/// The id of the conversation that a session with these options would write to, if that is known ahead.
fn continued(options: &Options) -> Option<&str> {
    match &options.history {
        History::Resume(id) if !options.fork => Some(id),
        _ => options.session_id.as_deref(),
    }
}

/// The pool stores nothing, so the clock keeps a reopened session's numbers above all that its readers may still hold.
/// A JavaScript number holds it exactly.
fn microseconds_since_1970() -> u64 {
    jiff::Timestamp::now().as_microsecond().unsigned_abs()
}

impl Actor for PoolActor {
    type Context = Context<Self>;
}

impl Handler<Job> for PoolActor {
    type Result = ();

    fn handle(&mut self, Job(job): Job, ctx: &mut Context<Self>) {
        job(self, ctx);
        self.flush(ctx);
    }
}

impl Handler<StatusReport> for PoolActor {
    type Result = ();

    fn handle(&mut self, StatusReport(number, status): StatusReport, ctx: &mut Context<Self>) {
        if status.is_none() {
            self.members.remove(&number);
            self.spare_sets
                .iter_mut()
                .for_each(|spare_set| spare_set.has_failed |= spare_set.spares.remove(&number).is_some());
        }
        self.scheduler.handle_report(number, status, Instant::now());
        self.flush(ctx);
    }
}
