//! A schema for a Rust type, and the type from an answer.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// Holds an answer whose type is not an object, since both vendors want one at the root.
#[derive(JsonSchema, Deserialize)]
struct Wrapped<T> {
    value: T,
}

/// The schema of a `T`, with its fields in the order of their declaration.
pub(super) fn of<T: JsonSchema>() -> Value {
    if is_wrapped::<T>() { generate::<Wrapped<T>>() } else { generate::<T>() }
}

/// Reads an answer that fits [`of`].
pub(super) fn read<T: JsonSchema + DeserializeOwned>(answer: &Value) -> serde_json::Result<T> {
    reader::<T>()(answer)
}

/// How a tool's arguments are described and read. It is worked out once, so that no call has to make a schema.
pub(super) struct Arguments<T> {
    pub(super) schema: Value,
    pub(super) read: fn(&Value) -> serde_json::Result<T>,
}

/// A type that holds nothing, such as `()`, makes a tool without arguments.
pub(super) fn arguments<T: JsonSchema + DeserializeOwned>() -> Arguments<T> {
    if generate::<T>()["type"] == "null" {
        let schema = json!({"type": "object", "properties": {}});
        return Arguments { schema, read: |_| T::deserialize(Value::Null) };
    }
    Arguments { schema: of::<T>(), read: reader::<T>() }
}

fn reader<T: JsonSchema + DeserializeOwned>() -> fn(&Value) -> serde_json::Result<T> {
    if is_wrapped::<T>() {
        |value| Wrapped::deserialize(value).map(|wrapped| wrapped.value)
    } else {
        |value| T::deserialize(value)
    }
}

fn is_wrapped<T: JsonSchema>() -> bool {
    let schema = generate::<T>();
    schema["type"] != "object" || schema.get("anyOf").is_some() || schema.get("oneOf").is_some()
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
