//! Plays a saved conversation through a tracker, in the role of the client that once held it.

use std::{
    io,
    time::{Duration, Instant},
};

use super::{Dialect, Effect, Input, Replay};
use crate::{
    messages::{Command, Counts, Event, EventKind, Feature, Observation, TurnId},
    tracker::{Config, Shutdown},
};

/// Stands for a prompt that is an image alone. A submit needs some text, and this has no letter to tell it from none.
const NO_TEXT: &str = "…";

/// A [`Replay`] whose events carry the times of the record.
pub(super) struct Playback<Emit> {
    replay: Replay,
    now: Instant,
    /// How long the tracker waits for a task's ending to wake the agent.
    wake: Duration,
    /// The newest time that the record has stated, in milliseconds since the Unix epoch.
    recorded_at: Option<u64>,
    running_turn: Option<TurnId>,
    emit: Emit,
}

impl<Emit: FnMut(Vec<Event>) -> io::Result<()>> Playback<Emit> {
    pub(super) fn start(agent: &str, dialect: impl Dialect, emit: Emit) -> Self {
        let config = Config { agent: agent.to_owned(), features: [Feature::Steer].into(), ..Config::default() };
        let wake = config.timeouts.wake;
        let now = Instant::now();
        let mut replay = Replay::new(Box::new(dialect), config, now);
        replay.input(Input::Started { pid: 0 }, now);
        Self { replay, now, wake, recorded_at: None, running_turn: None, emit }
    }

    /// Dates the events that have not been emitted, and those to come. Time never goes back.
    pub(super) fn set_time(&mut self, recorded_at: Option<u64>) {
        self.recorded_at = self.recorded_at.max(recorded_at);
    }

    pub(super) fn input(&mut self, input: Input<'_>) {
        self.replay.input(input, self.now);
    }

    pub(super) fn observe(&mut self, fact: Observation) {
        self.replay.observe(fact, self.now);
    }

    /// Acts on the deadlines that have passed.
    pub(super) fn ring(&mut self) {
        self.replay.ring(self.now);
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        self.replay.take_effects()
    }

    /// Plays a prompt that began a turn. A wake that was expected before it did not come.
    pub(super) fn submit(&mut self, text: &str) {
        self.now += self.wake;
        _ = self.replay.command(Command::Submit(or_placeholder(text).into()), self.now);
    }

    /// Plays a message that joined the running turn.
    pub(super) fn steer(&mut self, text: &str) -> io::Result<()> {
        self.flush()?;
        if let Some(turn) = self.running_turn {
            _ = self.replay.command(Command::Steer { turn, text: or_placeholder(text).to_owned() }, self.now);
        }
        Ok(())
    }

    /// Emits the events so far.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        let mut events = self.replay.take_events();
        for event in &mut events {
            event.at = self.recorded_at.or(event.at);
            match event.kind {
                EventKind::TurnStart { .. } => self.running_turn = event.turn.map(|turn| turn.id),
                EventKind::TurnEnd(_) => self.running_turn = None,
                _ => {}
            }
        }
        if events.is_empty() { Ok(()) } else { (self.emit)(events) }
    }

    /// Emits the closing events. Returns the counts before them.
    pub(super) fn finish(mut self) -> io::Result<Counts> {
        self.now += self.wake;
        self.input(Input::Exited(&Default::default()));
        let counts = self.replay.tracker().counts();
        let left_open = || Shutdown::Now("the transcript ends with work still open".to_owned());
        self.replay.end(if counts.is_idle() { Shutdown::Finish } else { left_open() }, self.now);
        self.flush()?;
        Ok(counts)
    }
}

fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() { NO_TEXT } else { text }
}
