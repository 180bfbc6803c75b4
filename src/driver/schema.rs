//! A schema for a Rust type, and the type from an answer.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Holds an answer whose type is not an object, since both vendors want one at the root.
#[derive(JsonSchema, serde::Deserialize)]
struct Wrapped<T> {
    value: T,
}

/// The schema of a `T`, with its fields in the order of their declaration.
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
    schema["type"] != "object" || schema.get("anyOf").is_some() || schema.get("oneOf").is_some()
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
