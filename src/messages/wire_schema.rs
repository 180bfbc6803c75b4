//! The wire as a JSON Schema, generated from the types.

use schemars::{generate::SchemaSettings, json_schema};
use serde_json::Value;

use super::{Envelope, Event};

/// A schema that every line of the wire fits. `$defs/Command` and `$defs/Event` describe each direction.
pub fn wire_schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let lines = [generator.subschema_for::<Envelope>(), generator.subschema_for::<Event>()];
    let schema = json_schema!({
        "$schema": generator.settings().meta_schema,
        "title": "The Turnwise wire",
        "anyOf": lines,
        "$defs": generator.take_definitions(true),
    });
    schema.to_value()
}
