//! Our own check of a structured answer, whatever the agent claims.

use std::time::Instant;

use serde_json::Value;

use crate::{
    dialects::{Dialect, Effects, Input},
    messages::{Action, Ending, ErrorCode, Failure, Fault, Observation, Outcome},
};

/// Wraps a dialect so that a turn whose answer is missing or does not fit ends as `schema_unmet`.
pub(super) fn enforce(dialect: Box<dyn Dialect>, schema: &Value) -> Result<Box<dyn Dialect>, Fault> {
    let refusal = |error| Fault::new(ErrorCode::BadOptions, format!("the schema is not valid: {error}"));
    let validator = jsonschema::options().with_retriever(NoRetriever).build(schema).map_err(refusal)?;
    Ok(Box::new(Validating { dialect, validator }))
}

/// Another crate in the host's build can turn the validator's own retrievers on.
struct NoRetriever;

impl jsonschema::Retrieve for NoRetriever {
    fn retrieve(&self, _: &jsonschema::Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("a `$ref` may only point into the schema itself".into())
    }
}

struct Validating {
    dialect: Box<dyn Dialect>,
    validator: jsonschema::Validator,
}

impl Validating {
    fn judge(&self, Ending(end): &mut Ending) {
        let problem = match end.structured.as_ref().map(|answer| self.validator.validate(answer)) {
            _ if end.outcome != Outcome::Success => return,
            Some(Ok(())) => return,
            Some(Err(error)) => {
                format!("the answer does not fit the schema at '{}': {}", error.instance_path(), error.masked())
            }
            None => "the agent gave no structured answer".to_owned(),
        };
        (end.outcome, end.structured) = (Outcome::Error, None);
        (end.failure, end.error) = (Some(Failure::SchemaUnmet), Some(problem));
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
