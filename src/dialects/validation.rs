//! Our own check of a structured answer, whatever the agent claims.

use std::time::Instant;

use serde_json::Value;

use crate::{
    dialects::{Dialect, Effects, Input},
    messages::{Action, Ending, Failure, Observation, Outcome},
};

/// Gives an answer in the caller's own form, or says why it does not fit.
type ReadAnswer = Box<dyn Fn(&Value) -> Result<Value, String> + Send>;

/// Wraps a dialect so that a turn whose answer is missing or does not fit ends as `schema_unmet`.
pub(super) fn enforce(dialect: Box<dyn Dialect>, read_answer: ReadAnswer) -> Box<dyn Dialect> {
    Box::new(Validating { dialect, read_answer })
}

struct Validating {
    dialect: Box<dyn Dialect>,
    read_answer: ReadAnswer,
}

impl Validating {
    fn judge(&self, Ending(end): &mut Ending) {
        if end.outcome != Outcome::Success {
            return;
        }
        let given = end.structured.take();
        let read = match &given {
            Some(answer) => (self.read_answer)(answer),
            None => Err("the agent gave no structured answer".to_owned()),
        };
        match read {
            Ok(answer) => {
                if given.as_ref() != Some(&answer) {
                    // The text would still be in the agent's form.
                    end.answer = Some(answer.to_string());
                }
                end.structured = Some(answer);
            }
            Err(problem) => {
                end.outcome = Outcome::Error;
                end.failure = Some(Failure::SchemaUnmet);
                end.error = Some(problem);
            }
        }
    }

    fn step(&mut self, effects: &mut Effects, step: impl FnOnce(&mut dyn Dialect, &mut Effects)) {
        let earlier = effects.observations.facts.len();
        step(self.dialect.as_mut(), effects);
        for fact in &mut effects.observations.facts[earlier..] {
            if let Observation::TurnEnded(ending) = fact {
                self.judge(ending);
            }
        }
    }
}

impl Dialect for Validating {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        self.step(effects, |dialect, effects| dialect.handle_input(input, now, effects));
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        self.step(effects, |dialect, effects| dialect.handle_action(action, now, effects));
    }

    fn deadline(&self) -> Option<Instant> {
        self.dialect.deadline()
    }
}
