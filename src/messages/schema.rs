//! The wire as a JSON Schema, generated from the types.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, json_schema};
use serde_json::Value;

use super::{Command, Event};

/// One line of a session's input.
#[derive(JsonSchema)]
#[schemars(rename = "Command")]
#[expect(dead_code, reason = "only its schema is used")]
struct CommandLine {
    #[schemars(flatten)]
    command: Command,
    /// Any token, which the direct reply repeats.
    #[schemars(skip_serializing_if = "Option::is_none")]
    r#ref: Option<Value>,
}

/// A schema that every line of the wire fits. `$defs/Command` and `$defs/Event` describe each direction.
pub fn wire_schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let lines = [generator.subschema_for::<CommandLine>(), generator.subschema_for::<Event>()];
    let schema = json_schema!({
        "$schema": generator.settings().meta_schema,
        "title": "The Turnwise wire",
        "anyOf": lines,
        "$defs": generator.take_definitions(true),
    });
    schema.to_value()
}

pub(super) fn only_true(_: &mut schemars::SchemaGenerator) -> Schema {
    json_schema!({ "const": true })
}
