//! The scheduler and real trackers, on a simulated clock, with every message between them delayed at will.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, SystemTime},
};

use proptest::{collection::vec, prelude::*, sample::select};

use super::{PoolOptions, PoolStats, digest::Digest, scheduler::Scheduler};
use crate::{
    Event, EventKind, Outcome, Shutdown,
    messages::{
        Action, Basis, Command, Content, Ending, Observation, TaskKind, TaskRef, TaskStart, TaskStatus, Ticket, TurnId,
    },
    testkit,
    tracker::{Accepted, Config, PoolOrder, SessionStatus, Snapshot, Start, Stop, Tracker},
};

#[derive(Clone, Debug)]
enum Step {
    Open { credential: u8, is_spare: bool },
    Wait(Duration),
    On(prop::sample::Index, Move),
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Submit,
    Cancel,
    Close,
    Crash,
    ToggleTask,
    ToggleSchedule,
    AgentActs,
    ReportArrives,
    RulingArrives,
}

struct Session {
    tracker: Tracker,
    credential: u8,
    is_spare: bool,
    reported: Option<Option<SessionStatus>>,
    reports: VecDeque<Option<SessionStatus>>,
    orders: VecDeque<PoolOrder>,
    /// What its agent will say next, while it has one.
    agent: Option<VecDeque<Observation>>,
    has_task: bool,
    has_schedule: bool,
    ran: Vec<u64>,
    last_turn: u64,
    events: Vec<Event>,
    snapshot: Snapshot,
}

impl Session {
    fn observe(&mut self, fact: Observation, now: Instant) {
        self.tracker.handle_observations([fact].into_iter().collect(), now);
    }

    fn lose_agent(&mut self, now: Instant) {
        (self.agent, self.has_task, self.has_schedule) = (None, false, false);
        self.observe(Observation::Gone, now);
    }

    fn agent_acts(&mut self, now: Instant) {
        match self.agent.as_mut().map(VecDeque::pop_front) {
            Some(_) if self.tracker.stopping().is_some() => self.lose_agent(now),
            Some(Some(fact)) => self.observe(fact, now),
            _ => {}
        }
    }

    fn flush(&mut self, now: Instant) {
        if let Some(start) = self.tracker.take_launch() {
            assert!(self.agent.is_none(), "a second agent");
            let has_answered = self.events.iter().any(|event| matches!(event.kind, EventKind::Text { .. }));
            assert_eq!(
                matches!(start, Start::Resume { .. }),
                has_answered,
                "history is resumed exactly if there is some"
            );
            self.agent = Some([Observation::Ready { session_id: "s".into(), project_trusted: false }].into());
        }
        for action in self.tracker.take_actions() {
            if let Action::Deliver(Ticket(id), _) = action {
                assert!(self.ran.last() < Some(&id), "a prompt ran twice, or out of order");
                self.ran.push(id);
                self.agent.as_mut().expect("a prompt went to no agent").extend([
                    Observation::PromptAccepted(Ticket(id)),
                    Observation::Content(Content::Text("done".into())),
                    Observation::TurnEnded(Ending::success(Basis("marker:done"))),
                ]);
            }
        }
        if self.tracker.stopping() == Some(Stop::Parked) {
            assert!(!self.has_task && !self.has_schedule, "parked with work ahead");
        }
        let status = self.tracker.closed().is_none().then(|| self.tracker.status());
        if self.reported.replace(status) != Some(status) {
            self.reports.push_back(status);
        }
        let state = self.tracker.handle_command(Command::Status.into(), now);
        for event in self.tracker.take_events() {
            self.snapshot.note(&event);
            self.events.push(event);
        }
        if let (Ok(Accepted::State(state)), false) = (state, self.events.is_empty()) {
            assert_eq!(self.snapshot.as_event().kind, EventKind::State(state), "the snapshot differs from the tracker");
        }
    }
}

struct World {
    options: PoolOptions,
    scheduler: Scheduler,
    sessions: Vec<Session>,
    now: Instant,
}

impl World {
    fn new(options: PoolOptions) -> Self {
        Self { scheduler: Scheduler::new(options.clone()), options, sessions: Vec::new(), now: Instant::now() }
    }

    fn open(&mut self, credential: u8, is_spare: bool) {
        self.scheduler.join(self.sessions.len() as u64, Digest([credential; 32]), is_spare);
        let config =
            Config { needs_slot: true, features: [crate::messages::Feature::Resume].into(), ..Config::default() };
        self.sessions.push(Session {
            tracker: Tracker::new(config, self.now, SystemTime::UNIX_EPOCH),
            credential,
            is_spare,
            reported: None,
            reports: VecDeque::new(),
            orders: VecDeque::new(),
            agent: None,
            has_task: false,
            has_schedule: false,
            ran: Vec::new(),
            last_turn: 0,
            events: Vec::new(),
            snapshot: Snapshot::default(),
        });
        self.flush(self.sessions.len() - 1);
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.scheduler.handle_timeout(self.now);
        assert!(self.scheduler.deadline().is_none_or(|next| next > self.now), "a passed deadline remains");
        (0..self.sessions.len()).for_each(|index| self.flush(index));
    }

    fn play(&mut self, index: usize, chosen: Move) {
        let (session, now) = (&mut self.sessions[index], self.now);
        let is_working = session.agent.is_some() && session.tracker.stopping().is_none();
        match chosen {
            Move::Submit => {
                session.is_spare = session.is_spare && !self.scheduler.claim(index as u64, now);
                let submit = (!session.is_spare).then(|| Command::Submit("go".into()));
                if let Some(Ok(Accepted::Turn(id))) = submit.map(|it| session.tracker.handle_command(it.into(), now)) {
                    session.last_turn = id.0;
                }
            }
            Move::Cancel => {
                _ = session.tracker.handle_command(Command::Cancel { turn: TurnId(session.last_turn) }.into(), now);
            }
            Move::Close => session.tracker.handle_shutdown(Shutdown::Now("closed".into()), now),
            Move::Crash if is_working => session.lose_agent(now),
            Move::ToggleTask if is_working => {
                session.has_task = !session.has_task;
                let task = TaskRef { id: format!("x{}", session.events.len()).as_str().into(), kind: TaskKind::Shell };
                let status = TaskStatus::Completed;
                let open = session.snapshot.as_event().kind;
                let fact = match open {
                    EventKind::State(state) if !state.tasks.is_empty() => {
                        let id = state.tasks[0].task.id.clone();
                        Observation::TaskEnded { id, status, exit_code: None, output: None, wakes: false }
                    }
                    _ if session.events.is_empty() => return session.has_task = false,
                    _ => Observation::TaskStarted(TaskStart::new(task)),
                };
                session.observe(fact, now);
            }
            Move::ToggleSchedule if is_working => {
                session.has_schedule = !session.has_schedule;
                session.observe(Observation::Scheduled(session.has_schedule), now);
            }
            Move::Crash | Move::ToggleTask | Move::ToggleSchedule => {}
            Move::AgentActs => session.agent_acts(now),
            Move::ReportArrives => {
                session
                    .reports
                    .pop_front()
                    .into_iter()
                    .for_each(|it| self.scheduler.handle_report(index as u64, it, now));
            }
            Move::RulingArrives => match session.orders.pop_front() {
                Some(PoolOrder::Evict) => return self.play(index, Move::Close),
                Some(order) => session.tracker.handle_order(order, now),
                None => {}
            },
        }
        self.flush(index);
    }

    fn flush(&mut self, index: usize) {
        self.sessions[index].flush(self.now);
        for (number, order) in self.scheduler.take_orders() {
            self.sessions[number as usize].orders.push_back(order);
        }
        let live = || self.sessions.iter().filter(|session| session.agent.is_some());
        assert!(live().count() <= self.options.max_agents, "over the cap");
        let same_credential = live().filter(|session| session.credential == self.sessions[index].credential);
        assert!(same_credential.count() <= self.options.max_agents_per_credential, "over a credential's limit");
        assert!(self.scheduler.stats().waiting <= self.options.max_waiting, "the queue is over its bound");
    }

    /// Lets every message arrive and every agent finish, while the clock stands still.
    fn settle(&mut self) {
        let is_active = |session: &Session| {
            let agent_has_more = |script: &VecDeque<_>| !script.is_empty() || session.tracker.stopping().is_some();
            session.reports.len() + session.orders.len() > 0 || session.agent.as_ref().is_some_and(agent_has_more)
        };
        for _ in 0..100_000 {
            let Some(index) = self.sessions.iter().position(is_active) else {
                return;
            };
            [Move::ReportArrives, Move::RulingArrives, Move::AgentActs].into_iter().for_each(|it| self.play(index, it));
        }
        panic!("the pool never comes to rest");
    }

    fn end_background_work(&mut self) {
        self.settle();
        for index in 0..self.sessions.len() {
            let Session { has_task, has_schedule, .. } = self.sessions[index];
            let toggles = [(has_task, Move::ToggleTask), (has_schedule, Move::ToggleSchedule)];
            toggles.into_iter().filter(|(is_on, _)| *is_on).for_each(|(_, toggle)| self.play(index, toggle));
        }
        self.settle();
    }
}

fn steps(moves: Vec<(u32, Move)>) -> impl Strategy<Value = Vec<Step>> {
    let moves = Vec::from_iter(moves.into_iter().flat_map(|(weight, it)| std::iter::repeat_n(it, weight as usize)));
    let step = prop_oneof![
        6 => (0..3_u8, prop::bool::weighted(0.2)).prop_map(|(credential, is_spare)| Step::Open { credential, is_spare }),
        3 => select(vec![1, 2, 400, 700, 90_000]).prop_map(|seconds| Step::Wait(Duration::from_secs(seconds))),
        150 => (any::<prop::sample::Index>(), select(moves)).prop_map(|(index, chosen)| Step::On(index, chosen)),
    ];
    vec(step, 0..600)
}

fn ordinary() -> Vec<(u32, Move)> {
    vec![(6, Move::Submit), (30, Move::AgentActs), (30, Move::ReportArrives), (20, Move::RulingArrives)]
}

fn anything() -> Vec<(u32, Move)> {
    let mishaps = [(4, Move::Cancel), (1, Move::Close), (1, Move::Crash), (2, Move::ToggleTask)];
    ordinary().into_iter().chain(mishaps).chain([(1, Move::ToggleSchedule)]).collect()
}

fn played(options: PoolOptions, steps: Vec<Step>) -> World {
    let mut world = World::new(options);
    world.open(0, false);
    for step in steps {
        match step {
            Step::Open { credential, is_spare } => world.open(credential, is_spare),
            Step::Wait(time) => world.wait(time),
            Step::On(index, chosen) => world.play(index.index(world.sessions.len()), chosen),
        }
    }
    world
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_is_never_over_a_limit_and_everything_drains(
        steps in steps(anything()),
        (max_agents, max_agents_per_credential, max_waiting) in (1..4_usize, 1..4_usize, 0..6_usize),
    ) {
        let options = PoolOptions { max_agents, max_agents_per_credential, max_waiting, ..PoolOptions::default() };
        let mut world = played(options, steps);
        world.end_background_work();
        while let Some(deadline) = world.scheduler.deadline() {
            world.wait(deadline - world.now);
            world.settle();
        }
        let PoolStats { busy, idle, waiting, parked, .. } = world.scheduler.stats();
        prop_assert_eq!([busy, idle, waiting, parked], [0; 4]);
        for session in world.sessions.iter().filter(|session| !session.is_spare) {
            prop_assert!(session.tracker.closed().is_some() && session.agent.is_none());
            let wire = Vec::from_iter(session.events.iter().map(|event| serde_json::to_value(event).unwrap()));
            testkit::check(&wire).unwrap();
        }
    }

    #[test]
    fn with_patience_every_prompt_runs_once(
        steps in steps(ordinary()),
        (max_agents, max_agents_per_credential) in (1..4_usize, 1..4_usize),
    ) {
        let (wait_timeout, expire_after, park_after) = (Duration::MAX, Duration::MAX, Duration::MAX);
        let limits = PoolOptions { max_agents, max_agents_per_credential, ..PoolOptions::default() };
        let mut world = played(PoolOptions { wait_timeout, expire_after, park_after, ..limits }, steps);
        world.settle();
        while let Some(deadline) = world.scheduler.deadline() {
            world.wait(deadline - world.now);
            world.settle();
        }
        for session in &world.sessions {
            let has_succeeded = |event: &&Event| matches!(&event.kind, EventKind::TurnEnd(end) if end.outcome == Outcome::Success);
            prop_assert_eq!(session.events.iter().filter(has_succeeded).count() as u64, session.last_turn);
            prop_assert_eq!(session.ran.len() as u64, session.last_turn);
        }
    }
}

#[test]
fn slots_go_in_order_of_arrival_and_a_credential_at_its_limit_holds_up_no_other() {
    let mut world = World::new(PoolOptions { max_agents: 2, max_agents_per_credential: 1, ..PoolOptions::default() });
    [0, 0, 1, 2, 1].into_iter().for_each(|credential| world.open(credential, false));
    let mut live_after_closing = |index: Option<usize>| {
        index.into_iter().for_each(|index| world.play(index, Move::Close));
        world.settle();
        Vec::from_iter((0..5).filter(|index| world.sessions[*index].agent.is_some()))
    };
    assert_eq!([None, Some(2), Some(0), Some(3)].map(&mut live_after_closing), [[0, 2], [0, 3], [1, 3], [1, 4]]);
}
