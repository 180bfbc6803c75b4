//! Hosts the scheduler: starts sessions, gives it their reports and the time, and sends on its rulings.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{
    PoolOptions, PoolStats, PooledSession, digest::Digest, member::Registry, scheduler::Scheduler, spares::Stock,
};
use crate::{
    Driver, Events, Session, Shutdown,
    actors::{
        message,
        process::Recipe,
        seat::{Report, Seat},
        server::Server,
        timeouts::Alarm,
        tracker::TrackerActor,
    },
    dialects::{History, Options},
    driver::Tenancy,
    messages::{ErrorCode, Fault},
    tracker::Ruling,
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
    last_seat: u64,
    trackers: HashMap<u64, Addr<TrackerActor>>,
    stocks: Vec<Stock>,
    servers: HashMap<Digest, Weak<Server>>,
    /// Present once it is shutting down. They are dropped when the last session has ended.
    awaiting_end: Option<Vec<oneshot::Sender<()>>>,
}

impl PoolActor {
    pub(super) fn new(options: PoolOptions, registry: Arc<Registry>) -> Self {
        Self {
            scheduler: Scheduler::new(options.clone()),
            options,
            alarm: Alarm::default(),
            registry,
            last_seat: 0,
            trackers: HashMap::new(),
            stocks: Vec::new(),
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
        if let Some(open) = id.as_ref().and_then(|id| self.registry.get(id)) {
            return Ok((open, false));
        }
        let handles = self.admit(driver, options, ctx)?;
        Ok((self.registry.enrol(handles, id, self.options.window_bytes), true))
    }

    /// A session that its caller keeps: a spare, or else a new one.
    pub(super) fn admit(
        &mut self,
        driver: &Driver,
        options: Options,
        ctx: &Context<Self>,
    ) -> Result<(Session, Events), Fault> {
        if continued(&options).is_some_and(|id| self.registry.get(id).is_some()) {
            return Err(Fault::new(ErrorCode::BadOptions, "that conversation is open in this pool; submit to it"));
        }
        if let Some(stock) = self.stocks.iter_mut().find(|stock| stock.serves(driver, &options)) {
            stock.has_failed = false;
            let number = stock.spares.keys().copied().find(|number| self.scheduler.claim(*number, Instant::now()));
            if let Some((session, events)) = number.and_then(|number| stock.spares.remove(&number)) {
                session.tracker().do_send(Ruling::Adopt(options.timeouts.session));
                return Ok((session, events));
            }
        }
        self.start_session(driver, options, false, ctx).map(|(_, handles)| handles)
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
        let earlier = self.stocks.extract_if(.., |stock| stock.serves(&driver, options)).last();
        let mut stock = earlier.unwrap_or_else(|| Stock::new(driver, options));
        (stock.wanted, stock.has_failed) = (count, false);
        stock.spares = stock.spares.into_iter().take(count).collect();
        self.restock(&mut stock, ctx)?;
        let spares = stock.spares.values().map(|(session, _)| session.clone()).collect();
        self.stocks.extend((count > 0).then_some(stock));
        Ok(spares)
    }

    pub(super) fn shut_down(&mut self, grace: Duration, ended: oneshot::Sender<()>, ctx: &mut Context<Self>) {
        self.awaiting_end.get_or_insert_default().push(ended);
        self.stocks.clear();
        self.trackers.values().for_each(|tracker| tracker.do_send(Shutdown::Finish));
        ctx.run_later(grace, |this, _| {
            let now = Shutdown::Now("the pool was shut down".to_owned());
            this.trackers.values().for_each(|tracker| tracker.do_send(now.clone()));
        });
    }

    fn restock(&mut self, stock: &mut Stock, ctx: &Context<Self>) -> Result<(), Fault> {
        while stock.is_short() {
            let (number, handles) = self.start_session(&stock.driver, stock.options.clone(), true, ctx)?;
            stock.spares.insert(number, handles);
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
        self.check(&options)?;
        let tenancy = if self.options.share_servers { Tenancy::Shared } else { Tenancy::Own };
        let mut blueprint = driver.blueprint(options, tenancy)?;
        let recipe = &blueprint.first_agent.recipe;
        if driver.is_guest(tenancy) {
            self.servers.retain(|_, server| server.strong_count() > 0);
            let known = self.servers.entry(Digest::of_server(driver, recipe)).or_default();
            let server = known.upgrade().unwrap_or_else(|| {
                // It must read no project's settings for itself.
                let recipe = Recipe { cwd: "/".into(), ..recipe.clone() };
                Arc::new(Server::new(blueprint.provider.clone(), recipe, blueprint.lock.clone()))
            });
            *known = Arc::downgrade(&server);
            blueprint.server = Some(server);
        }
        self.last_seat += 1;
        self.scheduler.join(self.last_seat, Digest::of_credential(driver, recipe), is_spare);
        blueprint.config.needs_slot = true;
        blueprint.seat = Some(Seat::new(self.last_seat, ctx.address().recipient()));
        let (session, events) = driver.build(blueprint)?;
        self.trackers.insert(self.last_seat, session.tracker());
        Ok((self.last_seat, (session, events)))
    }

    fn check(&self, options: &Options) -> Result<(), Fault> {
        let (code, message) = if self.awaiting_end.is_some() {
            (ErrorCode::Closed, "the pool is shutting down".to_owned())
        } else if self.trackers.len() >= self.options.max_sessions {
            (ErrorCode::Busy, format!("the pool is full: it holds {} sessions already", self.options.max_sessions))
        } else if options.history == History::Latest {
            (ErrorCode::BadOptions, "in a pool the newest conversation may be another session's; name an id".to_owned())
        } else {
            return Ok(());
        };
        Err(Fault::new(code, message))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) {
        for (number, ruling) in self.scheduler.take_rulings() {
            let is_evicted =
                ruling == Ruling::Park && self.stocks.iter_mut().any(|it| it.spares.remove(&number).is_some());
            if let Some(tracker) = self.trackers.get(&number) {
                match is_evicted {
                    true => tracker.do_send(Shutdown::Now("the spare gave way to a session".to_owned())),
                    false => tracker.do_send(ruling),
                }
            }
        }
        let mut stocks = std::mem::take(&mut self.stocks);
        for stock in &mut stocks {
            if let Err(fault) = self.restock(stock, ctx) {
                tracing::warn!(%fault, "no spare can be started");
                stock.has_failed = true;
            }
        }
        self.stocks = stocks;
        if let Some(deadline) = self.scheduler.deadline() {
            self.alarm.set(deadline, ctx, |this, ctx| {
                this.alarm.clear();
                this.scheduler.handle_timeout(Instant::now());
                this.flush(ctx);
            });
        }
        if self.awaiting_end.is_some() && self.trackers.is_empty() {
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

impl Handler<Report> for PoolActor {
    type Result = ();

    fn handle(&mut self, Report(number, standing): Report, ctx: &mut Context<Self>) {
        if standing.is_none() {
            self.trackers.remove(&number);
            self.stocks.iter_mut().for_each(|stock| stock.has_failed |= stock.spares.remove(&number).is_some());
        }
        self.scheduler.handle_report(number, standing, Instant::now());
        self.flush(ctx);
    }
}
