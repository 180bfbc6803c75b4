//! Hosts the scheduler: starts sessions, gives it their reports and the time, and sends on its rulings.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{
    PoolOptions, PoolStats, PooledSession, description::Description, digest::Digest, member::Registry,
    scheduler::Scheduler, spares::Stock, window::Window,
};
use crate::{
    Driver, Events, Session, Shutdown,
    actors::{
        message,
        process::Recipe,
        seat::{Seat, SeatNews},
        server::Server,
        session::Blueprint,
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
    /// By seat, spares included.
    tenants: HashMap<u64, Tenant>,
    stocks: Vec<Stock>,
    servers: HashMap<Digest, Weak<Server>>,
    /// Present once it is shutting down. They are dropped when the last session has ended.
    awaiting_end: Option<Vec<oneshot::Sender<()>>>,
}

struct Tenant {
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
            last_seat: 0,
            tenants: HashMap::new(),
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
        let resumed = id.as_ref().filter(|_| options.session_id.is_none());
        if let Some(open) = resumed.and_then(|id| self.registry.get(id)) {
            let planned = driver.blueprint(Options { history: History::New, ..options.clone() }, Tenancy::Own)?;
            let ended = || Fault::new(ErrorCode::Closed, "that conversation's session has just ended");
            let tenant = self.tenant_of(&open).ok_or_else(ended)?;
            tenant.description.check(&Description::new(driver, &options, &planned.first_agent.recipe))?;
            return Ok((open, false));
        }
        let handles = self.admit(driver, options, ctx)?;
        let base = self.tenant_of(&handles.0).map_or(0, |tenant| tenant.numbering_base);
        Ok((self.registry.register(handles, id, Window::new(self.options.window_bytes, base)), true))
    }

    fn tenant_of(&self, session: &Session) -> Option<&Tenant> {
        let tracker = session.tracker();
        self.tenants.values().find(|tenant| tenant.tracker == tracker)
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
        self.tenants.entry(number).and_modify(|tenant| tenant.is_run = is_run);
        Ok(handles)
    }

    fn adopt_spare(&mut self, driver: &Driver, options: &Options) -> Option<(u64, (Session, Events))> {
        let stock = self.stocks.iter_mut().find(|stock| stock.serves(driver, options))?;
        stock.has_failed = false;
        let number = stock.spares.keys().copied().find(|number| self.scheduler.claim(*number, Instant::now()))?;
        let (session, events) = stock.spares.remove(&number)?;
        session.tracker().do_send(Ruling::Adopt(options.timeouts.session));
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
        let others: usize = self.stocks.iter().filter(|it| !it.serves(&driver, options)).map(|it| it.wanted).sum();
        let room = self.options.max_agents.saturating_sub(others).min(self.options.max_agents_per_credential);
        if count > room {
            return Err(Fault::new(ErrorCode::BadOptions, format!("the pool has room for {room} such spares at most")));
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
        self.tenants.values().filter(|it| !it.is_run).for_each(|tenant| tenant.tracker.do_send(Shutdown::Finish));
        ctx.run_later(grace, |this, _| {
            let now = Shutdown::Now("the pool was shut down".to_owned());
            this.tenants.values().for_each(|tenant| tenant.tracker.do_send(now.clone()));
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
        if self.awaiting_end.is_some() {
            return Err(Fault::new(ErrorCode::Closed, "the pool is shutting down"));
        }
        let conversation = continued(&options).map(str::to_owned);
        let tenancy = if self.options.share_servers { Tenancy::Shared } else { Tenancy::Own };
        let mut blueprint = driver.blueprint(options.clone(), tenancy)?;
        let description = Description::new(driver, &options, &blueprint.first_agent.recipe);
        let is_reopened = options.history != History::New && !options.fork && options.single_prompt.is_none();
        let numbering_base = if is_reopened { microseconds_since_1970() } else { 0 };
        blueprint.config.numbering_base = numbering_base;
        let credential = Digest::of_credential(driver, &blueprint.first_agent.recipe);
        self.last_seat += 1;
        self.scheduler.join(self.last_seat, credential, is_spare);
        blueprint.server = driver.is_guest(tenancy).then(|| self.server_for(driver, &blueprint));
        blueprint.seat = Some(Seat::new(self.last_seat, ctx.address().recipient()));
        blueprint.config.needs_slot = true;
        let (session, events) = driver.build(blueprint)?;
        self.tenants.insert(
            self.last_seat,
            Tenant { tracker: session.tracker(), description, numbering_base, conversation, is_run: false },
        );
        Ok((self.last_seat, (session, events)))
    }

    fn server_for(
        &mut self,
        driver: &Driver,
        Blueprint { provider, first_agent, lock, .. }: &Blueprint,
    ) -> Arc<Server> {
        self.servers.retain(|_, server| server.strong_count() > 0);
        let known = self.servers.entry(Digest::of_server(driver, &first_agent.recipe, lock.as_deref())).or_default();
        let server = known.upgrade().unwrap_or_else(|| {
            // It must read no project's settings for itself.
            let recipe = Recipe { cwd: "/".into(), ..first_agent.recipe.clone() };
            Arc::new(Server::new(provider.clone(), recipe, lock.clone()))
        });
        *known = Arc::downgrade(&server);
        server
    }

    fn check(&self, options: &Options) -> Result<(), Fault> {
        let spares: usize = self.stocks.iter().map(|stock| stock.spares.len()).sum();
        let (code, message) = if continued(options).is_some_and(|id| self.is_open(id)) {
            (ErrorCode::BadOptions, "that conversation is open in this pool already".to_owned())
        } else if self.tenants.len() - spares >= self.options.max_sessions {
            (ErrorCode::Busy, format!("the pool is full: it holds {} sessions already", self.options.max_sessions))
        } else if options.history == History::Latest {
            (ErrorCode::BadOptions, "in a pool the newest conversation may be another session's; name an id".to_owned())
        } else {
            return Ok(());
        };
        Err(Fault::new(code, message))
    }

    fn is_open(&self, id: &str) -> bool {
        self.registry.get(id).is_some() || self.tenants.values().any(|it| it.conversation.as_deref() == Some(id))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) {
        for (number, ruling) in self.scheduler.take_rulings() {
            if ruling == Ruling::Evict {
                self.stocks.iter_mut().for_each(|stock| _ = stock.spares.remove(&number));
            }
            if let Some(tenant) = self.tenants.get(&number) {
                tenant.tracker.do_send(ruling);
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
        if self.awaiting_end.is_some() && self.tenants.is_empty() {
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

impl Handler<SeatNews> for PoolActor {
    type Result = ();

    fn handle(&mut self, SeatNews(number, standing): SeatNews, ctx: &mut Context<Self>) {
        if standing.is_none() {
            self.tenants.remove(&number);
            self.stocks.iter_mut().for_each(|stock| stock.has_failed |= stock.spares.remove(&number).is_some());
        }
        self.scheduler.handle_report(number, standing, Instant::now());
        self.flush(ctx);
    }
}
