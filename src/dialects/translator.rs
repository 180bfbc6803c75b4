//! The rules that hold for every dialect, kept in one place for the dialect actor, replays and tests.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use super::{Dialect, Effect, Effects, Input};
use crate::messages::{Action, ErrorCode, Fault, Observation, Observations};

/// Runs a dialect: one group of observations for each input, no stale interrupts, and no panic beyond it.
pub(crate) struct Translator {
    /// It is `None` once the dialect has panicked.
    dialect: Option<Box<dyn Dialect>>,
    effects: Effects,
}

impl Translator {
    /// Hosts this dialect.
    pub(crate) fn new(dialect: Box<dyn Dialect>) -> Self {
        Self { dialect: Some(dialect), effects: Effects::default() }
    }

    /// Passes on something that the agent did.
    pub(crate) fn handle_input(&mut self, input: Input<'_>, now: Instant) {
        self.step(|dialect, effects| dialect.handle_input(input, now, effects));
    }

    /// Passes on something that the tracker wants.
    pub(crate) fn handle_action(&mut self, action: Action, now: Instant) {
        // An interrupt or a steer for a turn that has ended meanwhile would hit the next turn.
        match action {
            Action::Interrupt { ends_seen } if ends_seen != self.effects.turn_ends => {}
            Action::Steer { ticket, ends_seen, .. } if ends_seen != self.effects.turn_ends => {
                self.observe(Observation::SteerReturned(ticket));
            }
            action => self.step(|dialect, effects| dialect.handle_action(action, now, effects)),
        }
    }

    /// Adds a fact from another source, in order with the dialect's own.
    pub(crate) fn observe(&mut self, fact: Observation) {
        self.effects.observe(fact);
        self.effects.observations.end_group();
    }

    /// When the dialect next wants [`Input::Timeout`].
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.dialect.as_ref()?.deadline()
    }

    /// The observations that have yet to be taken.
    pub(crate) fn facts(&self) -> &[Observation] {
        &self.effects.observations.facts
    }

    /// The observations since the last call.
    pub(crate) fn take_observations(&mut self) -> Observations {
        std::mem::take(&mut self.effects.observations)
    }

    /// The effects since the last call.
    pub(crate) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects.wanted)
    }

    fn step(&mut self, step: impl FnOnce(&mut dyn Dialect, &mut Effects)) {
        let Some(dialect) = &mut self.dialect else {
            return;
        };
        if catch_unwind(AssertUnwindSafe(|| step(dialect.as_mut(), &mut self.effects))).is_err() {
            self.dialect = None;
            self.effects.observe(Observation::Failed(Fault::new(ErrorCode::Internal, "the dialect panicked")));
        }
        self.effects.observations.end_group();
    }
}
