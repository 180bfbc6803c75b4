//! The bookkeeping of one session: turn ids, `seq`, counts, the prompt queue and deadlines.
//!
//! The tracker is pure. It does no I/O, reads no clock and knows no vendor, so it can be replayed and
//! property-tested. Feed it with `handle_*`, then drain it with `take_*` and look at [`Tracker::deadline`].

mod closing;
mod config;
mod configuration;
mod deadlines;
mod grants;
mod host_calls;
mod keys;
mod orphans;
mod outbox;
mod permit;
mod presence;
mod questions;
mod queue;
mod requests;
mod resume;
mod running;
mod snapshot;
mod steers;
mod structured;
mod succession;
mod tasks;
mod turns;

use std::time::{Duration, Instant, SystemTime};

pub use closing::Shutdown;
pub(crate) use closing::Stop;
#[cfg(feature = "cli")]
pub(crate) use closing::WORK_LEFT;
pub use config::Config;
pub use host_calls::HostOrder;
pub(crate) use presence::{PoolOrder, SessionStatus, Start};
pub use snapshot::Snapshot;
pub(crate) use succession::{Memo, Succession};

use self::{
    closing::Closing,
    configuration::Changes,
    host_calls::HostCalls,
    orphans::Orphans,
    outbox::Outbox,
    presence::{AgentState, Presence},
    requests::Requests,
    tasks::Tasks,
    turns::Turns,
};
use crate::messages::{
    Action, Capabilities, Command, Counts, Envelope, ErrorCode, Event, EventKind, Fault, Feature, HostAnswer,
    Observation, Observations, Ready, State, SteerId, TaskKind, TurnId,
};

/// The state of one session.
#[derive(Debug)]
pub struct Tracker {
    config: Config,
    now: Instant,
    /// One moment on both clocks, to state deadlines as dates.
    wall_clock: (Instant, SystemTime),
    /// Silence before this moment does not count against the agent.
    excused_until: Instant,
    /// Known once the agent is ready.
    session_id: Option<String>,
    began: Instant,
    /// The time spent waiting for a person, and since when that wait goes on.
    waited: (Duration, Option<Instant>),
    has_permit: bool,
    yields_permit: bool,
    /// Whether it begins no more turns, and leaves the queue to a successor.
    is_handing_over: bool,
    /// Whether a request or a call can still be answered.
    has_client: bool,
    phase: Phase,
    agent: AgentState,
    turns: Turns,
    tasks: Tasks,
    requests: Requests,
    calls: HostCalls,
    changes: Changes,
    orphans: Orphans,
    out: Outbox,
}

#[derive(Debug)]
enum Phase {
    Open,
    /// No more prompts will come. The session closes when its turns are done.
    Finishing,
    /// The agent is being stopped. The closing events wait until it is gone, so that they are true.
    Closing(Closing),
    Closed(Result<(), Fault>),
}

/// What an accepted command gives its caller, beside the events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Accepted {
    /// The turn that a prompt became.
    Turn(TurnId),
    /// The id of a steer.
    Steer(SteerId),
    /// What is open.
    State(Box<State>),
    /// Nothing to add.
    Done,
}

impl Tracker {
    /// A session whose agent is starting. `date` is what the wall clock shows at `now`.
    pub fn new(config: Config, now: Instant, date: SystemTime) -> Self {
        let mut tracker = Self::without_agent(config, now, date);
        tracker.seek_agent();
        tracker
    }

    fn without_agent(config: Config, now: Instant, date: SystemTime) -> Self {
        let base = config.numbering_base;
        let mut agent = AgentState::default();
        agent.is_late = config.starts_freely_for.is_zero();
        Self {
            config,
            now,
            wall_clock: (now, date),
            excused_until: now,
            session_id: None,
            began: now,
            waited: (Duration::ZERO, None),
            has_permit: false,
            yields_permit: false,
            is_handing_over: false,
            has_client: true,
            phase: Phase::Open,
            agent,
            turns: Turns::counting_from(base, base),
            tasks: Tasks::default(),
            requests: Requests::counting_from(base),
            calls: HostCalls::counting_from(base),
            changes: Changes::default(),
            orphans: Orphans::default(),
            out: Outbox::counting_from(base),
        }
    }

    /// Applies a client's command. A refusal is also an `error` event.
    pub fn handle_command(&mut self, envelope: Envelope, now: Instant) -> Result<Accepted, Fault> {
        self.now = now;
        if matches!(self.phase, Phase::Closed(_)) {
            return Err(Fault::new(ErrorCode::Closed, "the session has ended"));
        }
        self.out.reserve(1);
        self.out.reply_to(envelope.reference);
        let result = envelope.command.and_then(|command| self.run(command));
        if let Err(fault) = &result {
            self.emit_passing_error(fault.clone());
        }
        self.settle();
        result
    }

    /// Applies what a dialect saw.
    pub fn handle_observations(&mut self, mut observations: Observations, now: Instant) {
        self.now = now;
        observations.end_group();
        self.out.reserve(observations.facts.len());
        let at = self.unix_time();
        let mut group_ends = observations.group_ends.into_iter().peekable();
        for (index, fact) in observations.facts.into_iter().enumerate() {
            match self.phase {
                // Nothing was open, so what a parking agent says is only an effect of being stopped.
                Phase::Open | Phase::Finishing if self.agent.presence == Presence::Parking => {
                    if fact == Observation::Gone {
                        self.agent_parked();
                    }
                }
                Phase::Open | Phase::Finishing => self.apply(fact),
                Phase::Closing(_) => self.apply_while_closing(fact),
                Phase::Closed(_) => break,
            }
            if group_ends.next_if_eq(&(index + 1)).is_some() {
                self.out.stamp(self.counts(), at);
            }
        }
        // Only now: the rest of the batch may show that the agent has begun a turn of its own.
        self.settle();
    }

    /// Follows a wall clock that was set, or that ran on while the machine slept.
    pub(crate) fn set_wall_clock(&mut self, now: Instant, date: SystemTime) {
        self.wall_clock = (now, date);
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.out.take_events()
    }

    /// The actions for the dialect since the last call.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.out.actions)
    }

    /// What is open now.
    pub fn counts(&self) -> Counts {
        let (user, unowned) = self.turns.counts();
        Counts {
            user,
            unowned,
            background: self.tasks.count(TaskKind::Shell) + self.tasks.count(TaskKind::Unknown),
            monitor: self.tasks.count(TaskKind::Monitor),
            agent: self.tasks.count(TaskKind::Agent),
            orphan: self.config.sees_orphans.then_some(self.orphans.live.len() as u32),
            input: self.config.takes_input.then_some(self.requests.len() as u32),
            call: self.calls.listed().count() as u32,
            steer: self.turns.steers.len() as u32,
        }
    }

    fn run(&mut self, command: Command) -> Result<Accepted, Fault> {
        match (command, &self.phase) {
            (Command::Status, _) => {
                let state = Box::new(self.state());
                self.out.emit(None, EventKind::State(state.clone()));
                Ok(Accepted::State(state))
            }
            (Command::Submit(_) | Command::Steer { .. }, Phase::Finishing) | (_, Phase::Closing(_)) => {
                Err(Fault::new(ErrorCode::Closed, "the session is ending"))
            }
            (Command::Submit(prompt), _) => self.submit(prompt).map(Accepted::Turn),
            (Command::Cancel { turn }, _) => self.cancel(turn).map(|()| Accepted::Done),
            (Command::Answer { request, reply }, _) => self.answer(request, reply).map(|()| Accepted::Done),
            (Command::StopTask { task }, _) => self.stop_task(task).map(|()| Accepted::Done),
            (Command::Steer { turn, text }, _) => self.steer(turn, text).map(Accepted::Steer),
            (Command::Configure(change), _) => self.configure(change).map(|()| Accepted::Done),
            (Command::ToolReply { call, output }, _) => {
                self.reply_to_call(call, HostAnswer::Tool(output)).map(|()| Accepted::Done)
            }
            (Command::HookReply { call, text }, _) => {
                self.reply_to_call(call, HostAnswer::Hook(text)).map(|()| Accepted::Done)
            }
        }
    }

    fn apply(&mut self, fact: Observation) {
        // A notice is no sign of life, or endless retries would never stall.
        if !matches!(fact, Observation::Notice(_) | Observation::OrphanStarted(_) | Observation::OrphanEnded(_)) {
            self.turns.heard(self.now);
            self.agent.heard_at = Some(self.now);
        }
        self.agent.is_saved |= presence::proves_history(&fact);
        match fact {
            Observation::Ready { session_id, project_trusted } => self.ready(session_id, project_trusted),
            Observation::Permissions(permissions) => self.config.permissions = permissions,
            Observation::Lacks(feature) => self.withdraw_feature(feature),
            Observation::SessionChanged(id) => self.rename(id),
            Observation::PromptAccepted(ticket) => self.prompt_accepted(ticket),
            Observation::PromptRefused(ticket, ending) => self.prompt_refused(ticket, ending),
            Observation::TurnOpened { caused_by } => self.open_unowned(caused_by),
            Observation::Content(content) => self.content(content),
            Observation::Used(usage) => {
                self.agent.spent_usd += usage.cost_usd.unwrap_or(0.0);
                self.turns.with_running(|turn| turn.usage += usage);
            }
            Observation::TaskContent { task, tool_use_id, content } => self.task_content(task, tool_use_id, content),
            Observation::Plan(items) => self.out.emit(self.turns.running_ref(), EventKind::Plan { items }),
            Observation::Context(context) => self.turns.with_running(|turn| turn.context = Some(context)),
            Observation::Model(model) => self.turns.with_running(|turn| turn.model = Some(model)),
            Observation::Denied(tool) => self.turns.with_running(|turn| turn.deny(tool)),
            Observation::Activity => {}
            Observation::Busy(is_busy) => self.agent.is_busy = is_busy,
            Observation::Stuck(ending) => self.give_up_on_running(ending),
            Observation::TurnEnded(ending) => {
                self.turn_ended(ending);
                // The same batch of facts may go on with a turn that the agent has begun by itself.
                self.send_wanted_change();
            }
            Observation::TaskStarted(start) => self.task_started(start),
            Observation::TaskAwaited(id) => self.tasks.mark_awaited(id),
            Observation::TaskEnded { id, status, exit_code, output, wakes } => {
                self.task_ended(&id, status, exit_code, output, wakes);
            }
            Observation::Scheduled(has_schedule) => self.agent.has_schedule = has_schedule,
            Observation::PermissionMode(mode) => self.agent.permission_mode = Some(mode),
            Observation::InputAsked(asked) => self.input_asked(*asked),
            Observation::InputClosed { key, reason } => self.input_closed(key, reason),
            Observation::HostCalled(call) => self.host_called(*call),
            Observation::HostCallWithdrawn(key) => self.call_withdrawn(&key),
            Observation::SteerTaken(ticket) => self.steer_taken(ticket),
            Observation::SteerReturned(ticket) => self.steer_returned(ticket),
            Observation::Configured(result) => self.configured(result),
            Observation::Catalog(catalog) => self.out.emit(None, EventKind::Catalog(catalog)),
            Observation::OrphanStarted(process) => self.orphan_started(process),
            Observation::OrphanEnded(end) => self.orphan_ended(end),
            Observation::Notice(notice) => self.out.emit(self.turns.running_ref(), EventKind::Notice(notice)),
            Observation::Error(fault) => self.emit_passing_error(fault),
            Observation::Finished => self.handle_shutdown(Shutdown::Finish, self.now),
            Observation::Failed(fault) => self.fail(fault),
            Observation::Gone => {
                self.fail(Fault::new(ErrorCode::AgentExited, "the agent exited"));
                self.apply_while_closing(Observation::Gone);
            }
        }
    }

    /// The session goes on, so the error is not fatal, even if the fault once ended another session.
    fn emit_passing_error(&mut self, mut fault: Fault) {
        fault.fatal = false;
        fault.ends_work = false;
        self.out.emit(None, EventKind::Error(fault));
    }

    fn ready(&mut self, session_id: String, project_trusted: bool) {
        if self.agent.presence != Presence::Starting {
            return;
        }
        self.agent.presence = Presence::Up;
        self.excused_until = self.now;
        if self.session_id.is_some() {
            self.restate_permissions();
            return self.rename(session_id);
        }
        self.session_id = Some(session_id.clone());
        let Config { ref key, ref agent, ref features, ref permissions, takes_input, sees_orphans, .. } = self.config;
        let ready = Ready {
            key: key.clone(),
            session_id,
            agent: agent.clone(),
            features: features.clone(),
            capabilities: takes_input
                .then_some(Capabilities { user_input: true, permission_approvals: !permissions.bypass }),
            permissions: permissions.clone(),
            project_trusted,
        };
        let zero = Counts { orphan: sees_orphans.then_some(0), input: takes_input.then_some(0), ..Counts::default() };
        self.out.open(EventKind::Ready(Box::new(ready)), zero, self.unix_time());
    }

    fn has(&self, feature: Feature) -> bool {
        self.config.features.contains(feature)
    }

    fn require(&self, feature: Feature) -> Result<(), Fault> {
        if self.has(feature) { Ok(()) } else { Err(Fault::unsupported(&self.config.agent, feature.description())) }
    }

    /// Only a handshake narrows the features, since the client relies on what `ready` has listed.
    fn withdraw_feature(&mut self, feature: Feature) {
        if self.agent.presence == Presence::Starting {
            self.config.features.remove(feature);
        }
    }

    fn rename(&mut self, session_id: String) {
        if let Some(known) = self.session_id.as_mut().filter(|known| **known != session_id) {
            known.clone_from(&session_id);
            self.out.emit(None, EventKind::Session { session_id });
        }
    }

    fn state(&self) -> State {
        State {
            turns: self.turns.list(),
            tasks: self.tasks.list(),
            input_requests: self.config.takes_input.then(|| self.requests.list()),
            orphans: self.config.sees_orphans.then(|| self.orphans.live.values().cloned().collect()),
            calls: self.calls.listed().cloned().collect(),
            steers: self.turns.steers.list(),
        }
    }

    /// Ends every input: moves the queue on, and gives the new events their counts.
    fn settle(&mut self) {
        if matches!(self.phase, Phase::Open | Phase::Finishing) {
            self.send_held_steers();
            self.send_wanted_change();
        }
        if matches!(self.phase, Phase::Open | Phase::Finishing) && !self.tasks.wake_expected() {
            if self.is_handing_over {
                self.leave_when_at_rest();
            } else {
                self.seek_agent();
                self.deliver_next();
            }
            if matches!(self.phase, Phase::Finishing) && self.session_id.is_some() && self.turns.is_empty() {
                self.begin_closing(None, Stop::Finished);
            }
        }
        // The permit is being released. A prompt that comes before that is done must wait to acquire it again.
        self.yields_permit |= self.has_permit && !self.wants_permit();
        self.time_waits_for_people();
        self.out.stamp(self.counts(), self.unix_time());
    }
}
