//! One process that serves many sessions. To each of their dialects it looks like a process of its own.

use std::{
    collections::HashMap,
    path::PathBuf,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use actix::prelude::*;
use tokio::sync::watch;

use super::{
    calls::{Calls, Reply},
    dialect::{FromAgent, Link},
    open_scratch::OpenScratch,
    process::{self, Process, ProcessSpec},
    writer::Write,
};
use crate::{
    actors::{
        group::{ActorGroup, GroupGuard},
        message,
        session::permit::Permit,
    },
    dialects::{GuestId, Provider, Route, Switchboard},
    journal::credits::Credits,
    messages::{ErrorCode, Fault, Observation},
    sys::{keeper::Order, lines, scratch::Scratch},
};

/// A server that has not closed a guest's conversation by then is stopped, since nothing may outlive its session.
const LEAVING_PATIENCE: Duration = Duration::from_secs(20);
const STOP: Order = Order::Stop { grace: Duration::from_secs(2), keep_orphans: false };

/// Its process starts with its first guest, and stops with its last.
pub(crate) struct Server {
    actor: Addr<ServerActor>,
    last_guest: AtomicU64,
    /// The process owns the login, so all its sessions hold the lock together.
    pub(crate) permit: Option<Addr<Permit>>,
}

impl Server {
    /// Call it on an arbiter.
    pub(crate) fn new(provider: Arc<dyn Provider>, mut process: ProcessSpec, lock: Option<PathBuf>) -> Self {
        // The calls and the files are the guests' own.
        process.launch.files.clear();
        process.launch.calls_back = false;
        let actor = ServerActor { provider, process, running: None, guests: HashMap::new(), early: Vec::new() };
        Self { actor: actor.start(), last_guest: AtomicU64::new(0), permit: lock.map(|path| Permit::new(path).start()) }
    }

    /// A guest has a socket of its own in `folder`, so its hooks reach no other session.
    pub(super) fn join(
        &self,
        dialect: Recipient<FromAgent>,
        folder: PathBuf,
        scratch: OpenScratch,
    ) -> impl Link + use<> {
        let id = GuestId(self.last_guest.fetch_add(1, Ordering::Relaxed));
        let exit = Err(Fault::new(ErrorCode::Internal, "the shared server's actor has stopped"));
        let OpenScratch { calls, helper_link } = scratch;
        let helper_link = helper_link.map(Into::into);
        let first_order = calls.is_some().then(|| Order::AddGuestFolder { folder: folder.into(), helper_link });
        self.actor.do_send(FromGuest::Join(id, Guest { dialect: dialect.clone(), exit, first_order }));
        GuestLink { id, server: self.actor.clone(), dialect, calls }
    }
}

enum FromGuest {
    Join(GuestId, Guest),
    Line(GuestId, Vec<u8>),
    /// For the server's keeper.
    Order(Order),
    Leave(GuestId),
}
/// One of the process's actors has panicked, so no exit will be heard.
struct Lost(Fault);
message!(FromGuest, Lost);

struct GuestLink {
    id: GuestId,
    server: Addr<ServerActor>,
    dialect: Recipient<FromAgent>,
    calls: Option<Addr<Calls>>,
}

impl Link for GuestLink {
    fn write(&self, write: Write) {
        if let Write::Bytes(line) = write {
            self.server.do_send(FromGuest::Line(self.id, line));
        }
    }

    fn order(&self, order: Order) {
        match order {
            // The server's orphans belong to no one session, so none waits for the keeper, which also tidies up then.
            Order::Scan => {
                self.dialect.do_send(FromAgent::Scanned);
                self.server.do_send(FromGuest::Order(order));
            }
            Order::AwaitChildren | Order::RemovePlaceholders { .. } | Order::AddGuestFolder { .. } => {
                self.server.do_send(FromGuest::Order(order))
            }
            // The conversation may move to another server, whose tools this one's keeper would then take for its own.
            Order::Mark(_) => {}
            // A server's processes belong to no one session.
            Order::Find(_) => self.dialect.do_send(FromAgent::Processes(Vec::new())),
            // It is for a wrapped agent, and no server is one.
            Order::ReadEnd { .. } => {}
            Order::Start(_) | Order::Stop { .. } => self.server.do_send(FromGuest::Leave(self.id)),
        }
    }

    fn reply(&self, reply: Reply) {
        if let Some(calls) = &self.calls {
            calls.do_send(reply);
        }
    }

    fn drain(&self) -> usize {
        0
    }
}

impl Drop for GuestLink {
    fn drop(&mut self) {
        self.server.do_send(FromGuest::Leave(self.id));
    }
}

/// Its dialect hears of an exit when this is dropped, so not even a panic here can leave a session waiting.
struct Guest {
    dialect: Recipient<FromAgent>,
    exit: Result<ExitStatus, Fault>,
    /// For the keeper of the process that admits the guest.
    first_order: Option<Order>,
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.dialect.do_send(FromAgent::Exited(self.exit.clone()));
    }
}

struct ServerActor {
    provider: Arc<dyn Provider>,
    process: ProcessSpec,
    running: Option<Running>,
    guests: HashMap<GuestId, Guest>,
    /// Guests who wait for a process to start, or for the last one to end.
    early: Vec<(GuestId, Guest)>,
}

struct Running {
    process: Process,
    switchboard: Box<dyn Switchboard>,
    pid: Option<u32>,
    has_spoken: bool,
    is_stopping: bool,
    /// Why it is being stopped, which says more than its exit will.
    fault: Option<Fault>,
    /// With how many readers have yet to drain.
    exit: Option<(Result<ExitStatus, Fault>, usize)>,
    _group: GroupGuard,
}

impl ServerActor {
    fn launch(&self, ctx: &Context<Self>) -> Result<Running, Fault> {
        let sharer = self.provider.sharer().ok_or_else(|| Fault::unsupported(self.provider.name(), "sharing"))?;
        let listener = ctx.address().recipient();
        let observer = ctx.address();
        let span = tracing::info_span!("server", agent = self.provider.name());
        let group = GroupGuard(ActorGroup::new(span, move |fault| observer.do_send(Lost(fault))));
        // A server does not know when its guests are idle.
        let (_, is_busy) = watch::channel(true);
        let process =
            Process::start(self.process.clone(), Scratch::new(), &group.0, &Credits::default(), &listener, is_busy);
        let process = process.map_err(process::cannot_start)?;
        let switchboard = sharer.switchboard();
        Ok(Running {
            process,
            switchboard,
            pid: None,
            has_spoken: false,
            is_stopping: false,
            fault: None,
            exit: None,
            _group: group,
        })
    }

    fn admit(&mut self, ctx: &Context<Self>) {
        if self.running.is_none() && !self.early.is_empty() {
            match self.launch(ctx) {
                Ok(running) => self.running = Some(running),
                Err(fault) => return self.ended(&Err(fault)),
            }
        }
        if let Some(Running { pid: Some(pid), is_stopping: false, process, .. }) = &self.running {
            for (_, guest) in &mut self.early {
                if let Some(order) = guest.first_order.take() {
                    process.order(order);
                }
                guest.dialect.do_send(FromAgent::Started { pid: *pid });
            }
            self.guests.extend(self.early.drain(..));
        }
    }

    fn ended(&mut self, exit: &Result<ExitStatus, Fault>) {
        if self.running.take().is_none_or(|running| running.pid.is_none()) {
            self.guests.extend(self.early.drain(..));
        }
        for (_, mut guest) in self.guests.drain() {
            guest.exit.clone_from(exit);
        }
    }

    fn stop(&mut self) {
        if let Some(running) = self.running.as_mut().filter(|running| !running.is_stopping) {
            running.is_stopping = true;
            running.process.order(STOP);
        }
    }

    fn switch(&mut self, step: impl FnOnce(&mut dyn Switchboard, &mut Vec<Route>)) {
        let Some(running) = &mut self.running else {
            return;
        };
        let mut routes = Vec::new();
        step(running.switchboard.as_mut(), &mut routes);
        let mut batches = HashMap::<GuestId, Vec<u8>>::new();
        let mut left = Vec::new();
        for route in routes {
            match route {
                Route::ToServer(line) => running.process.write(Write::Bytes([&line[..], b"\n"].concat())),
                Route::ToGuest(id, line) => batches.entry(id).or_default().extend(line.into_iter().chain(*b"\n")),
                Route::Left(id) => left.push(id),
            }
        }
        for (guest, lines) in batches.into_iter().filter_map(|(id, lines)| Some((self.guests.get(&id)?, lines))) {
            guest.dialect.do_send(FromAgent::Lines(lines, None));
        }
        if !left.is_empty() {
            // Its commands have just been killed, so there may be something to tidy up.
            running.process.order(Order::Scan);
        }
        for id in left {
            match self.guests.len() {
                // The last guest's session ends only when the process has.
                1 if self.guests.contains_key(&id) => self.stop(),
                _ => {
                    if let Some(mut guest) = self.guests.remove(&id) {
                        guest.exit = Ok(ExitStatus::default());
                    }
                }
            }
        }
    }

    fn leave(&mut self, id: GuestId, ctx: &mut Context<Self>) {
        if self.guests.is_empty() && matches!(self.early[..], [(only, _)] if only == id) {
            // It is the last guest of a process that is still starting.
            self.guests.extend(self.early.drain(..));
        }
        self.early.retain(|(early, _)| *early != id);
        match (self.guests.contains_key(&id), self.guests.len()) {
            (false, _) => {}
            (true, 1) => self.stop(),
            (true, _) => {
                self.switch(|switchboard, routes| switchboard.leave(id, routes));
                ctx.run_later(LEAVING_PATIENCE, move |this, _| {
                    if this.guests.contains_key(&id) {
                        this.stop();
                    }
                });
            }
        }
    }
}

impl Actor for ServerActor {
    type Context = Context<Self>;
}

impl Handler<FromGuest> for ServerActor {
    type Result = ();

    fn handle(&mut self, message: FromGuest, ctx: &mut Context<Self>) {
        match message {
            FromGuest::Join(id, guest) => self.early.push((id, guest)),
            FromGuest::Line(id, line) if self.guests.contains_key(&id) => {
                self.switch(|switchboard, routes| switchboard.guest_said(id, line.trim_ascii(), routes));
            }
            FromGuest::Line(..) => {}
            FromGuest::Order(order) => {
                if let Some(running) = &self.running {
                    running.process.order(order);
                }
            }
            FromGuest::Leave(id) => self.leave(id, ctx),
        }
        self.admit(ctx);
    }
}

impl Handler<Lost> for ServerActor {
    type Result = ();

    fn handle(&mut self, Lost(fault): Lost, ctx: &mut Context<Self>) {
        self.ended(&Err(fault));
        self.admit(ctx);
    }
}

impl Handler<FromAgent> for ServerActor {
    type Result = ();

    fn handle(&mut self, heard: FromAgent, ctx: &mut Context<Self>) {
        let Some(running) = &mut self.running else {
            return;
        };
        match heard {
            FromAgent::Started { pid } => running.pid = Some(pid),
            FromAgent::Lines(read, _credit) => {
                running.has_spoken = true;
                self.switch(|board, routes| lines::split(&read).for_each(|line| board.server_said(line, routes)));
            }
            // Later it may tell of another session's work.
            FromAgent::Stderr(bytes) if !running.has_spoken => {
                let everyone = self.guests.values().chain(self.early.iter().map(|(_, guest)| guest));
                for guest in everyone {
                    guest.dialect.do_send(FromAgent::Stderr(bytes.clone()));
                }
            }
            FromAgent::Fact(Observation::Failed(fault)) => {
                running.fault.get_or_insert(fault);
                self.stop();
            }
            FromAgent::Fact(notice @ Observation::Notice(_)) => {
                for guest in self.guests.values() {
                    guest.dialect.do_send(FromAgent::Fact(notice.clone()));
                }
            }
            FromAgent::Exited(exit) => {
                running.is_stopping = true;
                running.exit = Some((exit, running.process.drain()));
            }
            FromAgent::Drained => match running.exit.take() {
                Some((exit, 1)) => {
                    let exit = running.fault.take().map_or(exit, Err);
                    self.ended(&exit);
                }
                other => running.exit = other.map(|(exit, readers)| (exit, readers - 1)),
            },
            _ => {}
        }
        self.admit(ctx);
    }
}
