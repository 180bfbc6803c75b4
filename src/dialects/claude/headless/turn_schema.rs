//! A schema for one turn. The model is told it with the prompt, and our hook at the stop holds its last message to it.
//!
//! Claude's own schema binds every turn of a process. A tool cannot carry one either: for the sake of its prompt cache,
//! Claude goes on showing the model each tool that a conversation has had, with its first schema.

use serde_json::Value;

use crate::messages::{Ending, Outcome, Schema, json};

/// How often the model may give a wrong answer, and be asked again.
const MOST_RETRIES: u32 = 4;

/// The structured answer that a turn owes.
#[derive(Debug)]
pub(super) struct OwedAnswer {
    schema: Box<Schema>,
    retries: u32,
}

impl OwedAnswer {
    pub(super) fn new(schema: Box<Schema>) -> Self {
        Self { schema, retries: 0 }
    }

    /// What the model is told beside the prompt.
    pub(super) fn instruction(&self) -> String {
        let schema: &Value = &self.schema;
        format!(
            "<system-reminder>\nA program reads your answer to the request that follows. Do the work as usual. Then make your \
             final message one JSON object that fits this JSON Schema, with no other text. This does not hold for later \
             requests.\n{schema}\n</system-reminder>"
        )
    }

    /// Takes the model's last message before a stop. Says what is wrong with it, if the model is to try again.
    pub(super) fn objection_to(&mut self, message: &str) -> Option<String> {
        let misfit = match json_in(message) {
            Some(answer) => self.schema.read(&answer).err()?,
            None => "is not JSON".to_owned(),
        };
        self.retries += 1;
        let cure = "Send it again as one JSON object that fits the schema, with no other text.";
        (self.retries <= MOST_RETRIES).then(|| format!("Your answer {misfit}. {cure}"))
    }
}

/// Gives a success the structured answer that its text holds. The tracker judges whether that fits.
pub(super) fn with_structured_answer(ending: Ending) -> Ending {
    match ending.0.answer.as_deref().filter(|_| ending.0.outcome == Outcome::Success).and_then(json_in) {
        Some(answer) => ending.answer(Some(answer.to_string())).structured(Some(answer)),
        None => ending,
    }
}

/// Models like to put JSON in a block of code.
fn json_in(message: &str) -> Option<Value> {
    let message = message.trim();
    let fenced = message.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    json::parse(fenced.map_or(message, |code| code.trim_start_matches("json")).as_bytes()).ok()
}
