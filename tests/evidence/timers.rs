//! The silence timers: on the pure tracker with made-up times, and on a host that is really stopped.

use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde_json::json;
use turnwise::{
    EventKind, Failure, Outcome,
    messages::{Basis, Command, Ending, Observation, TaskKind, TaskRef, TaskStart, TaskStatus, Ticket, TurnEnd},
    testkit::{Step, script},
    tracker::{Config, Tracker},
};

use crate::harness::*;

/// A ready session, with the default timeouts.
struct Session {
    tracker: Tracker,
    now: Instant,
}

impl Session {
    fn new() -> Self {
        let now = Instant::now();
        let mut session = Self { tracker: Tracker::new(Config::default(), now, SystemTime::UNIX_EPOCH), now };
        session.observe(Observation::Ready { session_id: "s".to_owned(), project_trusted: false });
        session
    }

    fn observe(&mut self, fact: Observation) {
        self.tracker.handle_observations([fact].into_iter().collect(), self.now);
    }

    fn command(&mut self, command: Command) {
        self.tracker.handle_command(command.into(), self.now).unwrap();
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.tracker.handle_timeout(self.now);
    }

    fn ending(&mut self) -> Option<Box<TurnEnd>> {
        self.tracker.take_events().into_iter().find_map(|event| match event.kind {
            EventKind::TurnEnd(end) => Some(end),
            _ => None,
        })
    }

    fn end_a_task(&mut self) {
        let task = TaskRef { id: "t".into(), kind: TaskKind::Shell };
        self.observe(Observation::TaskStarted(TaskStart::new(task)));
        let status = TaskStatus::Completed;
        self.observe(Observation::TaskEnded { id: "t".into(), status, exit_code: None, output: None, wakes: true });
    }
}

#[test]
fn an_ended_task_is_counted_while_the_agent_shows_life() {
    let mut session = Session::new();
    session.end_a_task();
    for _ in 0..5 {
        session.pass(2);
        session.observe(Observation::Activity);
    }
    session.observe(Observation::Busy(true));
    session.pass(600);
    assert!(!session.tracker.counts().is_idle());
    session.observe(Observation::Busy(false));
    session.pass(3);
    assert!(session.tracker.counts().is_idle());
}

#[test]
fn a_prompt_is_undelivered_only_after_silence() {
    let mut session = Session::new();
    session.command(Command::Submit("go".into()));
    session.pass(59);
    session.observe(Observation::Activity);
    session.pass(59);
    assert_eq!(session.ending(), None);
    session.pass(1);
    assert_eq!(session.ending().unwrap().failure, Some(Failure::Undelivered));

    session.command(Command::Submit("go".into()));
    session.observe(Observation::Busy(true));
    session.pass(1799);
    assert_eq!(session.ending(), None);
    session.pass(1);
    assert_eq!(session.ending().unwrap().failure, Some(Failure::Stalled));
}

#[test]
fn a_turn_that_was_cancelled_does_not_succeed_by_taking_in_a_prompt() {
    let mut session = Session::new();
    session.command(Command::Submit("go".into()));
    session.observe(Observation::TurnOpened { caused_by: None });
    session.command(Command::Cancel { turn: "t-2".parse().unwrap() });
    session.observe(Observation::PromptAccepted(Ticket(1)));
    assert_eq!(session.ending().unwrap().outcome, Outcome::Cancelled);
}

#[test]
fn a_pause_moves_a_deadline_by_its_own_length_and_an_idle_session_times_nothing() {
    let mut session = Session::new();
    session.command(Command::Submit("go".into()));
    session.observe(Observation::PromptAccepted(Ticket(1)));
    let deadline = session.tracker.deadline().unwrap();
    let pause = Duration::from_secs(100);
    session.tracker.excuse_pause(pause, session.now + 3 * pause);
    assert_eq!(session.tracker.deadline(), Some(deadline + pause));

    session.observe(Observation::TurnEnded(Ending::success(Basis("marker:test"))));
    assert!(!session.tracker.is_timing_silence());
}

#[test]
fn a_frozen_session_goes_on_where_it_was() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut command = agent_proxy(&bed);
        command
            .args(["--agent", agent])
            .env("AGENTPROXY_FALLBACK_STALL_S", "4")
            .env("AGENTPROXY_FALLBACK_QUIET_S", "4");
        let mut proxy = Proxy::start(&mut command);
        let prompt = script([Step::say("thawed").held("reply")]);
        let turn = proxy.submit(&prompt);
        request_for(&bed, &prompt);
        let claude = proxy.agent();
        proxy.process.signal(Signal::STOP);
        claude.signal(Signal::STOP);
        // The pause is the input here, and must outlast both timeouts.
        std::thread::sleep(Duration::from_secs(5));
        proxy.process.signal(Signal::CONT);
        proxy.status();
        claude.signal(Signal::CONT);
        bed.model().release("reply");
        proxy.turn(&turn).assert_end(json!({"outcome": "success"}));
        proxy.finish_cleanly();
    }
}
