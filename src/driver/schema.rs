//! Structured answers: a schema for a Rust type, and our own check of what the agent returns.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    dialects::{Dialect, codex::strict::FORMATS},
    messages::{ErrorCode, Fault},
};

/// Holds an answer whose type is not an object, since both vendors want one at the root.
#[derive(JsonSchema, serde::Deserialize)]
struct Wrapped<T> {
    value: T,
}

/// The schema of a `T`, within the rules of OpenAI's strict mode where the type allows. A map does not.
pub(super) fn of<T: JsonSchema>() -> Value {
    if is_wrapped::<T>() { generate::<Wrapped<T>>() } else { generate::<T>() }
}

/// Reads an answer that fits [`of`].
pub(super) fn read<T: JsonSchema + DeserializeOwned>(answer: &Value) -> serde_json::Result<T> {
    use serde::Deserialize;
    if is_wrapped::<T>() { Wrapped::deserialize(answer).map(|wrapped| wrapped.value) } else { T::deserialize(answer) }
}

fn is_wrapped<T: JsonSchema>() -> bool {
    let schema = generate::<T>();
    schema["type"] != "object" || schema.get("anyOf").is_some()
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    settings.with_transform(RecursiveTransform(strict)).into_generator().into_root_schema_for::<T>().to_value()
}

fn strict(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if keywords.contains_key("$ref") {
        keywords.retain(|keyword, _| keyword == "$ref" || keyword == "$defs");
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => FORMATS.iter().any(|format| value == format),
        other => !["default", "uniqueItems", "examples", "deprecated"].contains(&other),
    });
    if let Some(variants) = keywords.remove("oneOf") {
        keywords.insert("anyOf".to_owned(), variants);
    }
    // Every property is required; an optional one is already nullable.
    let is_struct = keywords.get("type").is_some_and(|kind| kind == "object")
        && !keywords.contains_key("anyOf")
        && keywords.get("additionalProperties").is_none_or(|others| others == false)
        && !keywords.contains_key("patternProperties");
    if is_struct {
        let names = Vec::from_iter(
            keywords.entry("properties").or_insert(json!({})).as_object().into_iter().flat_map(|it| it.keys().cloned()),
        );
        keywords.extend([("required".to_owned(), json!(names)), ("additionalProperties".to_owned(), json!(false))]);
    }
}

#[cfg(not(feature = "schema"))]
pub(super) fn validating(_: Box<dyn Dialect>, _: &Value) -> Result<Box<dyn Dialect>, Fault> {
    Err(Fault::new(ErrorCode::Unsupported, "a schema needs turnwise's `schema` feature"))
}

/// Wraps a dialect so that a turn whose answer is missing or does not fit ends as `schema_unmet`.
#[cfg(feature = "schema")]
pub(super) fn validating(dialect: Box<dyn Dialect>, schema: &Value) -> Result<Box<dyn Dialect>, Fault> {
    let validator = jsonschema::options().with_retriever(validation::NoRetriever).build(schema);
    let validator =
        validator.map_err(|error| Fault::new(ErrorCode::BadOptions, format!("the schema is not valid: {error}")))?;
    Ok(Box::new(validation::Validating { dialect, validator }))
}

#[cfg(feature = "schema")]
mod validation {
    use std::time::Instant;

    use serde_json::Value;

    use crate::{
        dialects::{Dialect, Effects, Input},
        messages::{Action, Ending, Failure, Observation, Outcome},
    };

    /// Another crate in the host's build can turn the validator's own retrievers on.
    pub(super) struct NoRetriever;

    impl jsonschema::Retrieve for NoRetriever {
        fn retrieve(&self, _: &jsonschema::Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
            Err("a `$ref` may only point into the schema itself".into())
        }
    }

    pub(super) struct Validating {
        pub(super) dialect: Box<dyn Dialect>,
        pub(super) validator: jsonschema::Validator,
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
}
