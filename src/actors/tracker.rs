//! Hosts the tracker: gives it the time, and sends on what it decides.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::{
    credits::{Credit, Credits},
    dialect::{Act, DialectActor},
    message,
    output::{Emit, Output, Publish},
    permit::{Permit, PermitNews, Want},
    supervisor::Supervisor,
    timeouts::{Arm, InputTimeouts, Ring},
};
use crate::{
    dialects::{self, Provider},
    messages::{Command, Envelope, Fault, Observation, Observations, TurnEnd},
    sys::keeper::{Order, Spawn},
    tracker::{Accepted, Shutdown, Stop, Tracker},
};

/// The least time between SIGTERM and SIGKILL for an agent that has finished, and may be running its exit hooks.
const FINISHED_GRACE: Duration = Duration::from_secs(2);

/// A client's command.
pub(crate) struct Do {
    pub(crate) envelope: Envelope,
    pub(crate) reply: oneshot::Sender<Result<Accepted, Fault>>,
    /// Gets the ending of the turn that a prompt becomes.
    pub(crate) ended: Option<oneshot::Sender<TurnEnd>>,
}
/// What a dialect saw, with the credit for the bytes that it came from.
pub(super) struct Observed(pub(super) Observations, pub(super) Option<Credit>);
message!(Do, Shutdown, Observed);

pub(crate) struct TrackerActor {
    pub(super) tracker: Tracker,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) keep_orphans: bool,
    pub(super) grace: Duration,
    /// With whether it was last told to be held.
    pub(super) permit: Option<(Addr<Permit>, bool)>,
    /// Taken when the agent may start.
    pub(super) spawn: Option<Box<Spawn>>,
    pub(super) credits: Credits,
    pub(super) dialect: Addr<DialectActor>,
    /// Taken when it is told to stop the agent.
    pub(super) supervisor: Option<Addr<Supervisor>>,
    pub(super) timeouts: Addr<InputTimeouts>,
    pub(super) armed: Option<Instant>,
    pub(super) output: Addr<Output>,
}

impl TrackerActor {
    fn flush(&mut self, credit: Option<Credit>) {
        let actions = self.tracker.take_actions();
        if !actions.is_empty() {
            self.dialect.do_send(Act(actions));
        }
        let events = self.tracker.take_events();
        if !events.is_empty() {
            self.output.do_send(Publish::Events(Emit { events, credit }));
        }
        if let Some(deadline) = self.tracker.deadline().filter(|at| self.armed.is_none_or(|armed| *at < armed)) {
            self.armed = Some(deadline);
            self.timeouts.do_send(Arm(deadline));
        }
        if let Some((permit, is_wanted)) =
            self.permit.as_mut().filter(|(_, is_wanted)| *is_wanted != self.tracker.wants_permit())
        {
            *is_wanted = !*is_wanted;
            permit.do_send(Want(*is_wanted));
        }
        if let Some(supervisor) = &self.supervisor
            && let Some(spawn) = self.spawn.take_if(|_| !self.tracker.delays_startup())
        {
            supervisor.do_send(Order::Start(spawn));
        }
        if let Some(stop) = self.tracker.stopping()
            && let Some(supervisor) = self.supervisor.take()
        {
            supervisor.do_send(match stop {
                Stop::Finished => {
                    Order::Stop { grace: self.grace.max(FINISHED_GRACE), keep_orphans: self.keep_orphans }
                }
                Stop::Closed => Order::Stop { grace: self.grace, keep_orphans: self.keep_orphans },
                Stop::Failed => Order::Stop { grace: self.grace, keep_orphans: false },
            });
        }
        if let Some(result) = self.tracker.closed() {
            self.output.do_send(Publish::Closed(result.clone()));
        }
    }
}

impl Actor for TrackerActor {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.flush(None);
    }
}

impl Handler<Do> for TrackerActor {
    type Result = ();

    fn handle(&mut self, Do { mut envelope, reply, ended }: Do, _: &mut Context<Self>) {
        envelope.command = match envelope.command {
            Ok(Command::Submit(prompt)) => dialects::prepare(&*self.provider, prompt).map(Command::Submit),
            other => other,
        };
        let result = self.tracker.handle_command(envelope, Instant::now());
        if let (Ok(Accepted::Turn(turn)), Some(ended)) = (&result, ended) {
            self.output.do_send(Publish::Await(*turn, ended));
        }
        _ = reply.send(result);
        self.flush(None);
    }
}

impl Handler<Observed> for TrackerActor {
    type Result = ();

    fn handle(&mut self, Observed(observations, credit): Observed, _: &mut Context<Self>) {
        let now = Instant::now();
        self.tracker.set_wall_clock(now, SystemTime::now());
        self.tracker.handle_observations(observations, now);
        self.flush(credit);
    }
}

impl Handler<Shutdown> for TrackerActor {
    type Result = ();

    fn handle(&mut self, shutdown: Shutdown, _: &mut Context<Self>) {
        self.tracker.handle_shutdown(shutdown, Instant::now());
        self.flush(None);
    }
}

impl Handler<Ring> for TrackerActor {
    type Result = ();

    fn handle(&mut self, _: Ring, _: &mut Context<Self>) {
        self.armed = None;
        if let Some(until) = self.credits.last_held_back() {
            self.tracker.excuse_silence(until);
        }
        self.tracker.handle_timeout(Instant::now());
        self.flush(None);
    }
}

impl Handler<PermitNews> for TrackerActor {
    type Result = ();

    fn handle(&mut self, news: PermitNews, _: &mut Context<Self>) {
        let (now, is_wanted) = (Instant::now(), self.permit.as_ref().is_some_and(|(_, is_wanted)| *is_wanted));
        match news {
            // Otherwise the order to release it has crossed this news.
            PermitNews::Held(is_held) => self.tracker.handle_permit(is_held && is_wanted, now),
            PermitNews::Waiting => self.tracker.handle_permit_wait(now),
            PermitNews::Failed(fault) => {
                self.tracker.handle_observations([Observation::Failed(fault)].into_iter().collect(), now)
            }
        }
        self.flush(None);
    }
}
