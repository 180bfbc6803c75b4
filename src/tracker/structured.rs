//! Our own check of a structured answer, whatever the agent claims.

use crate::messages::{Failure, Outcome, Schema, TurnEnd};

/// Makes a turn whose answer is missing or does not fit end as `schema_unmet`.
pub(super) fn judge(end: &mut TurnEnd, schema: &Schema) {
    if end.outcome != Outcome::Success {
        return;
    }
    let Some(given) = end.structured.take() else {
        return end.fail(Failure::SchemaUnmet, "the agent gave no structured answer".to_owned());
    };
    match schema.read(&given) {
        Ok(answer) => {
            if answer != given {
                // The text would still be in the agent's form.
                end.answer = Some(answer.to_string());
            }
            end.structured = Some(answer);
        }
        Err(misfit) => end.fail(Failure::SchemaUnmet, format!("the answer {misfit}")),
    }
}
