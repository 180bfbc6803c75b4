//! A tracker on a simulated clock, with every event kept and checked.

use std::{
    collections::HashSet,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use turnwise::{
    Event, EventKind, Fault, Feature, Outcome, Shutdown,
    messages::{
        Action, Clearance, Command, Counts, Handler, HostAnswer, HostCallId, HostReply, Observation, Observations,
        PolicyDecision, Reply, RequestId, TaskKind, ToolSpec, TurnKind, TurnState,
    },
    testkit,
    tracker::{Accepted, Config, Snapshot, Tracker},
};

#[derive(Clone, Debug)]
pub enum Step {
    Command(Command),
    /// One line of the agent's.
    Facts(Vec<Observation>),
    Wait(Duration),
    Shutdown(Shutdown),
    Permit(bool),
    /// One of the host's closures answers.
    Host(HostCallId, HostAnswer),
}

pub struct Session {
    pub tracker: Tracker,
    config: Config,
    pub events: Vec<Event>,
    pub actions: Vec<Action>,
    /// How many replies the tracker has accepted from the client or the policy that could allow an operation.
    consents: usize,
    now: Instant,
}

impl Session {
    pub fn new(takes_input: bool) -> Self {
        Self::with(|config| config.takes_input = takes_input)
    }

    pub fn with(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        config.sees_orphans = true;
        config.features = [Feature::StopTask, Feature::Steer, Feature::Configure].into();
        let tool = |name: &str| ToolSpec::new(name, "", json!({"type": "object", "required": ["n"]}));
        config.host.tools = vec![tool("x0"), tool("x1")];
        config.host.tools[1].handler = Handler::Closure;
        config.host.policy = Some(Handler::Closure);
        config.host.after_tool = Some(Handler::Closure);
        config.host.at_stop = Some(Handler::Client);
        config.host.max_continuations = 1;
        change(&mut config);
        let now = Instant::now();
        let tracker = Tracker::new(config.clone(), now, SystemTime::UNIX_EPOCH);
        Self { tracker, config, events: Vec::new(), actions: Vec::new(), consents: 0, now }
    }

    pub fn ready() -> Step {
        Step::Facts(vec![Observation::Ready { session_id: "s".to_owned(), project_trusted: false }])
    }

    pub fn step(&mut self, step: Step) {
        match step {
            Step::Command(command) => {
                let consents =
                    matches!(command, Command::Answer { request: _, reply: Reply::Allow | Reply::Answers(_) });
                let accepted = self.tracker.handle_command(command.into(), self.now).is_ok();
                self.consents += usize::from(consents && accepted);
            }
            Step::Facts(facts) => self.tracker.handle_observations(facts.into_iter().collect(), self.now),
            Step::Wait(time) => {
                self.now += time;
                self.tracker.handle_timeout(self.now);
                assert!(self.tracker.deadline().is_none_or(|next| next > self.now), "a passed deadline remains");
            }
            Step::Host(id, answer) => {
                self.consents += usize::from(answer == HostAnswer::Policy(PolicyDecision::Allow));
                self.tracker.handle_host_answer(id, answer, self.now);
            }
            Step::Permit(is_held) => self.tracker.handle_permit(is_held, self.now),
            Step::Shutdown(how) => self.tracker.handle_shutdown(how, self.now),
        }
        self.collect();
    }

    /// Replaces the tracker with one that knows only the events so far.
    pub fn resume(&mut self, reason: Fault) {
        let snapshot = Snapshot::from_iter(&self.events);
        self.tracker = Tracker::resume(self.config.clone(), &snapshot, reason, self.now, SystemTime::UNIX_EPOCH);
        // The new tracker has a new agent, whose tickets begin again.
        self.actions.clear();
        self.collect();
    }

    /// Moves the clock without ringing the timer.
    pub fn skip(&mut self, time: Duration) {
        self.now += time;
    }

    /// Several lines in one read.
    pub fn read(&mut self, lines: &[Vec<Observation>]) {
        let mut batch = Observations::default();
        for line in lines {
            line.iter().cloned().for_each(|fact| batch.push(fact));
            batch.end_group();
        }
        self.tracker.handle_observations(batch, self.now);
        self.collect();
    }

    /// Runs the clock to the next deadline. Returns whether there was one.
    pub fn wait_for_deadline(&mut self) -> bool {
        let wait = self.tracker.deadline().map(|at| at.saturating_duration_since(self.now));
        wait.map(|wait| self.step(Step::Wait(wait))).is_some()
    }

    fn collect(&mut self) {
        self.events.extend(self.tracker.take_events());
        self.actions.extend(self.tracker.take_actions());
        let grants = |action: &&Action| match action {
            Action::Resolve { decision, .. } => !decision.is_denial(),
            Action::Reply { reply: HostReply::Policy(clearance), .. } => !matches!(clearance, Clearance::Deny(_)),
            _ => false,
        };
        assert!(self.actions.iter().filter(grants).count() <= self.consents, "something was allowed unasked");
    }

    /// The counts must be the sizes of what `status` lists.
    pub fn assert_counts_match_state(&mut self) {
        let Ok(Accepted::State(state)) = self.tracker.handle_command(Command::Status.into(), self.now) else {
            return assert!(self.tracker.counts().is_idle(), "a closed session counts something");
        };
        let turns = |kind| state.turns.iter().filter(|open| open.turn.kind == kind).count() as u32;
        let tasks = |kind| state.tasks.iter().filter(|open| open.task.kind == kind).count() as u32;
        let mut listed = Counts::default();
        listed.user = turns(TurnKind::User);
        listed.unowned = turns(TurnKind::Unowned);
        listed.background = tasks(TaskKind::Shell) + tasks(TaskKind::Unknown);
        listed.monitor = tasks(TaskKind::Monitor);
        listed.agent = tasks(TaskKind::Agent);
        listed.orphan = state.orphans.as_ref().map(|orphans| orphans.len() as u32);
        listed.input = state.input_requests.as_ref().map(|requests| requests.len() as u32);
        listed.call = state.calls.len() as u32;
        listed.steer = state.steers.len() as u32;
        assert_eq!(self.tracker.counts(), listed);
        assert!(state.turns.iter().filter(|open| open.state == TurnState::Running).count() <= 1);
        self.collect();
    }

    pub fn last_request(&self) -> Option<RequestId> {
        self.events.iter().rev().find_map(|event| match &event.kind {
            EventKind::InputRequest { request, .. } => Some(request.id),
            _ => None,
        })
    }

    pub fn outcomes(&self, kind: TurnKind) -> Vec<Outcome> {
        let ends = self.events.iter().filter(|event| event.turn.is_some_and(|turn| turn.kind == kind));
        ends.filter_map(|event| if let EventKind::TurnEnd(end) = &event.kind { Some(end.outcome) } else { None })
            .collect()
    }

    pub fn assert_invariants(&self) {
        let wire: Vec<Value> = self.events.iter().map(|event| serde_json::to_value(event).unwrap()).collect();
        if let Err(breach) = testkit::check(&wire) {
            panic!("{breach}\n{}", wire.iter().map(|line| format!("{line}\n")).collect::<String>());
        }
        let mut delivered = HashSet::new();
        let mut steered = HashSet::new();
        for action in &self.actions {
            if let Action::Steer { ticket, .. } = action {
                assert!(steered.insert(ticket.0), "a steer was sent twice");
            }
            if let Action::Deliver(ticket, _) = action {
                assert!(delivered.insert(ticket.0), "a prompt was delivered twice");
            }
        }
    }
}
