//! Hosts the tracker: gives it the time, and sends on what it decides.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::Span;

use super::{
    Planner,
    conversation::WriteGuard,
    output::{Output, Publish},
    permit::{Claim, PermitUpdate},
    pool_link::PoolLink,
    recorder::Recorder,
    spans::Spans,
    timeouts::{Arm, InputTimeouts, Ring},
};
use crate::{
    actors::{
        agent::{self, Agent, dialect::Actions, server::Server},
        message,
        pauses::Pauses,
    },
    dialects::{self, Provider},
    host::Runner,
    journal::{
        Interest,
        credits::{Credit, Credits},
    },
    messages::{Command, Envelope, ErrorCode, Event, Fault, Observation, Observations},
    sys::keeper::Order,
    tracker::{Accepted, PoolOrder, SessionStatus, Shutdown, Stop, Tracker},
};

/// The least time between SIGTERM and SIGKILL for an agent that has finished, and may be running its exit hooks.
const FINISHED_GRACE: Duration = Duration::from_secs(2);

/// A client's command.
pub(crate) struct ClientCommand {
    pub(crate) envelope: Envelope,
    pub(crate) reply: oneshot::Sender<Result<Accepted, Fault>>,
    pub(crate) interest: Interest,
    /// The span in which the command was given.
    pub(crate) caller: Span,
}
/// A spare has been adopted by a request that was made in this span.
pub(crate) struct ReplaceCaller(pub(crate) Span);
/// What a dialect saw, with the credit for the bytes that it came from.
pub(crate) struct Observed(pub(crate) Observations, pub(crate) Option<Credit>);

message!(ClientCommand, ReplaceCaller, Shutdown, Observed, PoolOrder);

impl Observed {
    /// The agent is gone, or never came, and no dialect is left to say so.
    pub(crate) fn lost(fault: Fault) -> Self {
        Self([Observation::Failed(fault), Observation::Gone].into_iter().collect(), None)
    }
}

impl Message for Command {
    type Result = Result<Accepted, Fault>;
}

pub(crate) struct TrackerActor {
    pub(crate) tracker: Tracker,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) host: Runner,
    pub(crate) keep_orphans: bool,
    pub(crate) grace: Duration,
    pub(crate) credits: Credits,
    pub(crate) spans: Spans,
    pub(crate) first_agent: Option<agent::AgentSpec>,
    pub(crate) planner: Option<Planner>,
    pub(crate) server: Option<Arc<Server>>,
    pub(crate) agent: Option<Agent>,
    pub(crate) conversation: Option<WriteGuard>,
    /// Whether an agent is being planned, or waits for its conversation.
    pub(crate) is_preparing: bool,
    pub(crate) pool_link: Option<PoolLink>,
    pub(crate) recorder: Option<Recorder>,
    pub(crate) claim: Option<Claim>,
    pub(crate) timeouts: Addr<InputTimeouts>,
    pub(crate) armed: Option<Instant>,
    pub(crate) pauses: Pauses,
    pub(crate) output: Addr<Output>,
}

impl TrackerActor {
    /// The time to give the tracker, which is first told the date, and of any pause that has just ended.
    pub(super) fn now(&mut self) -> Instant {
        let now = Instant::now();
        self.tracker.set_wall_clock(now, SystemTime::now());
        if let Some(pause) = self.pauses.look(now) {
            self.tracker.excuse_pause(pause, now);
        }
        now
    }

    fn set_alarm(&mut self) {
        let now = self.now();
        let alarm = match self.tracker.deadline() {
            Some(deadline) if self.tracker.is_timing_silence() => Some(self.pauses.watch(now, deadline)),
            deadline => {
                self.pauses.stop_watching();
                deadline
            }
        };
        if let Some(alarm) = alarm.filter(|at| self.armed.is_none_or(|armed| *at < armed)) {
            self.armed = Some(alarm);
            self.timeouts.do_send(Arm(alarm));
        }
    }

    pub(super) fn flush(&mut self, credit: Option<Credit>, ctx: &mut Context<Self>) {
        let events = self.tracker.take_events();
        self.publish(events, credit, ctx);
    }

    fn publish(&mut self, events: Vec<Event>, mut credit: Option<Credit>, ctx: &mut Context<Self>) {
        if let Some(planner) = self.planner.take_if(|_| self.tracker.closed().is_some()) {
            // Dropping the planner may remove a temporary home of any size, so another thread does it.
            // Nobody hears of the end before that, since a host that then exits would leave the home behind.
            let dropped = tokio::task::spawn_blocking(move || drop(planner));
            return ctx.wait(dropped.into_actor(self).map(|_, this, ctx| this.publish(events, credit, ctx)));
        }
        // This comes before the host's closures start, since they run under these spans.
        self.spans.note(&events);
        self.direct_agent(ctx);
        self.direct_host(ctx);
        if let Some(recorder) = &mut self.recorder {
            recorder.record(&events, credit.take(), &self.tracker, ctx);
        }
        if let Some(pool_link) = &self.pool_link {
            pool_link.register_ids(&events);
        }
        // The pool hears first, so that its numbers are never behind what a client has seen.
        match (&mut self.pool_link, self.tracker.closed()) {
            (Some(pool_link), None) => pool_link.report(self.tracker.status()),
            (pool_link, _) => *pool_link = None,
        }
        if !events.is_empty() {
            self.output.do_send(Publish::Events(events, credit));
        }
        self.set_alarm();
        if let Some(claim) = &mut self.claim {
            claim.want(self.tracker.wants_permit());
        }
        if let Some(result) = self.tracker.closed() {
            self.output.do_send(Publish::Closed(result.clone()));
        }
    }

    fn direct_agent(&mut self, ctx: &Context<Self>) {
        if let Some(start) = self.tracker.take_launch() {
            if let Some(recorder) = &mut self.recorder {
                recorder.forget_held();
            }
            self.launch(start, ctx);
        }
        if self.is_preparing {
            if self.tracker.stopping().is_some() {
                self.abandon_preparation(ctx);
            }
            // The tracker keeps its actions until there is an agent.
            return;
        }
        let actions = match &mut self.recorder {
            // Before `ready` no `ack` can be stored, so a successor would run a delivered prompt again.
            Some(_) if !self.tracker.has_opened() => Vec::new(),
            Some(recorder) => recorder.pass(self.tracker.take_actions()),
            None => self.tracker.take_actions(),
        };
        let Some(agent) = &mut self.agent else {
            return;
        };
        // This comes first, so that the private folder is back before a prompt needs it.
        agent.set_busy(!matches!(self.tracker.status(), SessionStatus::Idle { .. } | SessionStatus::Resident));
        if !actions.is_empty() {
            agent.dialect.do_send(Actions(actions));
        }
        if let Some(stop) = self.tracker.stopping().filter(|_| !std::mem::replace(&mut agent.is_stopping, true)) {
            let has_finished = matches!(stop, Stop::Finished | Stop::Parked);
            agent.dialect.do_send(Order::Stop {
                grace: if has_finished {
                    self.grace.max(FINISHED_GRACE.saturating_add(agent.exit_hooks_take))
                } else {
                    self.grace
                },
                keep_orphans: self.keep_orphans && matches!(stop, Stop::Finished | Stop::Closed),
            });
        }
    }

    fn command(
        &mut self,
        mut envelope: Envelope,
        interest: Interest,
        caller: Span,
        ctx: &mut Context<Self>,
    ) -> Result<Accepted, Fault> {
        if self.recorder.is_some() && self.tracker.is_ending() {
            return Err(Fault::new(ErrorCode::Closed, "the command is left for the session's next owner"));
        }
        envelope.command = envelope.command.and_then(|command| dialects::prepare_command(&*self.provider, command));
        let now = self.now();
        let result = self.tracker.handle_command(envelope, now);
        if let Ok(Accepted::Turn(turn)) = &result {
            self.spans.note_submitter(*turn, caller);
        }
        if let Some(accepted) = result.as_ref().ok().filter(|_| !interest.is_empty()) {
            self.output.do_send(Publish::Follow(accepted.clone(), interest));
        }
        let events = self.tracker.take_events();
        let credit = self.credits.charge(events.iter().map(Event::weight).sum());
        self.publish(events, Some(credit), ctx);
        result
    }
}

impl Actor for TrackerActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.flush(None, ctx);
    }
}

impl Handler<ClientCommand> for TrackerActor {
    type Result = ();

    fn handle(&mut self, ClientCommand { envelope, reply, interest, caller }: ClientCommand, ctx: &mut Context<Self>) {
        _ = reply.send(self.command(envelope, interest, caller, ctx));
    }
}

impl Handler<Command> for TrackerActor {
    type Result = Result<Accepted, Fault>;

    fn handle(&mut self, command: Command, ctx: &mut Context<Self>) -> Self::Result {
        self.command(command.into(), Interest::default(), Span::none(), ctx)
    }
}

impl Handler<ReplaceCaller> for TrackerActor {
    type Result = ();

    fn handle(&mut self, ReplaceCaller(caller): ReplaceCaller, _: &mut Context<Self>) {
        self.spans.move_under(caller);
    }
}

impl Handler<PoolOrder> for TrackerActor {
    type Result = ();

    fn handle(&mut self, order: PoolOrder, ctx: &mut Context<Self>) {
        let now = self.now();
        self.tracker.handle_order(order, now);
        self.flush(None, ctx);
    }
}

impl Handler<Observed> for TrackerActor {
    type Result = ();

    fn handle(&mut self, Observed(mut observations, credit): Observed, ctx: &mut Context<Self>) {
        self.follow_conversation(&mut observations);
        let now = self.now();
        self.tracker.handle_observations(observations, now);
        self.flush(credit, ctx);
    }
}

impl Handler<Shutdown> for TrackerActor {
    type Result = ();

    fn handle(&mut self, shutdown: Shutdown, ctx: &mut Context<Self>) {
        let now = self.now();
        self.tracker.handle_shutdown(shutdown, now);
        self.flush(None, ctx);
    }
}

impl Handler<Ring> for TrackerActor {
    type Result = ();

    fn handle(&mut self, _: Ring, ctx: &mut Context<Self>) {
        self.armed = None;
        if let Some(until) = self.credits.last_held_back() {
            self.tracker.excuse_silence(until);
        }
        let now = self.now();
        // Otherwise a turn could end as undelivered, and its prompt reach the agent afterwards.
        if self.recorder.as_ref().is_some_and(Recorder::is_holding) {
            self.tracker.excuse_silence(now);
        }
        self.tracker.handle_timeout(now);
        self.flush(None, ctx);
    }
}

impl Handler<PermitUpdate> for TrackerActor {
    type Result = ();

    fn handle(&mut self, news: PermitUpdate, ctx: &mut Context<Self>) {
        let now = self.now();
        let is_wanted = self.claim.as_ref().is_some_and(|claim| claim.is_wanted);
        match news {
            // Otherwise the order to release it has crossed this news.
            PermitUpdate::Held(is_held) => self.tracker.handle_permit(is_held && is_wanted, now),
            PermitUpdate::Waiting => self.tracker.handle_permit_wait(now),
            PermitUpdate::Failed(fault) => {
                self.tracker.handle_observations([Observation::Failed(fault)].into_iter().collect(), now)
            }
        }
        self.flush(None, ctx);
    }
}
