//! A schema for a Rust type, and the type from an answer.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::dialects::schema::PORTABLE_FORMATS;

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
        "format" => PORTABLE_FORMATS.iter().any(|format| value == format),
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
