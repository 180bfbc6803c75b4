//! A dialect and a tracker, joined without actors, processes or a clock.

use std::time::{Instant, SystemTime};

use crate::{
    dialects::{Dialect, Effect, Input, Translator},
    messages::{Envelope, Event, Fault, Observation},
    tracker::{Accepted, Config, Shutdown, Tracker},
};

/// Plays recorded or made-up input through a dialect and a tracker, with no agent. The caller supplies the time.
///
/// ```
/// use std::time::Instant;
/// use turnwise::{Event, Replay, dialects::{Dialect, Input}, tracker::Config};
///
/// fn play(dialect: Box<dyn Dialect>, recorded: &str) -> Vec<Event> {
///     let now = Instant::now();
///     let mut replay = Replay::new(dialect, Config::default(), now);
///     replay.input(Input::Started { pid: 1 }, now);
///     for line in recorded.lines() {
///         replay.input(Input::Line(line.as_bytes()), now);
///     }
///     replay.take_events()
/// }
/// ```
pub struct Replay {
    translator: Translator,
    tracker: Tracker,
}

impl Replay {
    /// A session that starts at `now`.
    pub fn new(dialect: Box<dyn Dialect>, config: Config, now: Instant) -> Self {
        Self { translator: Translator::new(dialect), tracker: Tracker::new(config, now, SystemTime::UNIX_EPOCH) }
    }

    /// Plays something that the agent did.
    pub fn input(&mut self, input: Input<'_>, now: Instant) {
        self.translator.handle_input(input, now);
        self.settle(now);
    }

    /// Acts on the deadlines that have passed. Returns whether one of them was the dialect's.
    pub fn ring(&mut self, now: Instant) -> bool {
        let is_due = self.tracker.stopping().is_none() && self.translator.deadline().is_some_and(|at| at <= now);
        if is_due {
            self.translator.handle_input(Input::Timeout, now);
        }
        self.settle(now);
        is_due
    }

    /// Plays a fact from a source other than the dialect.
    pub fn observe(&mut self, fact: Observation, now: Instant) {
        self.translator.observe(fact);
        self.settle(now);
    }

    /// Plays a command of the client's.
    pub fn command(&mut self, command: impl Into<Envelope>, now: Instant) -> Result<Accepted, Fault> {
        let accepted = self.tracker.handle_command(command.into(), now);
        self.settle(now);
        accepted
    }

    /// Ends the session as if the agent stopped at once when told to.
    pub fn end(&mut self, how: Shutdown, now: Instant) {
        self.tracker.handle_shutdown(how, now);
        self.observe(Observation::Gone, now);
    }

    /// The tracker, for its counts.
    pub fn tracker(&self) -> &Tracker {
        &self.tracker
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.tracker.take_events()
    }

    /// What the dialect has asked for since the last call.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.translator.take_effects()
    }

    /// Passes observations and actions back and forth until neither side has more.
    fn settle(&mut self, now: Instant) {
        loop {
            self.tracker.handle_observations(self.translator.take_observations(), now);
            self.tracker.handle_timeout(now);
            let actions = self.tracker.take_actions();
            if actions.is_empty() {
                return;
            }
            for action in actions {
                self.translator.handle_action(action, now);
            }
        }
    }
}
