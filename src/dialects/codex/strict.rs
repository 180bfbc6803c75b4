//! The rules that OpenAI documents for a schema in strict mode, which Codex always asks for.

use serde_json::Value;

use crate::dialects::schema::PORTABLE_FORMATS;

const UNSUPPORTED: [&str; 10] = [
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "uniqueItems",
];
const TYPING: [&str; 5] = ["type", "anyOf", "$ref", "enum", "const"];

/// A broken rule, and where.
#[derive(Debug, thiserror::Error)]
#[error("{rule} (at '#{pointer}')")]
pub(crate) struct Breach {
    rule: String,
    pointer: String,
}

/// Checks the rules on shape. The limits on size are left to the service.
pub(crate) fn check(schema: &Value) -> Result<(), Breach> {
    if schema["type"] != "object" || schema.get("anyOf").is_some() {
        return Err(Breach { rule: "the root must be of type `object`, with no `anyOf`".into(), pointer: "".into() });
    }
    check_from(schema, String::new())
}

fn check_from(schema: &Value, pointer: String) -> Result<(), Breach> {
    if let Some(rule) = broken_rule(schema) {
        return Err(Breach { rule, pointer });
    }
    for keyword in ["properties", "$defs", "definitions"] {
        for (name, part) in schema[keyword].as_object().into_iter().flatten() {
            check_from(part, format!("{pointer}/{keyword}/{name}"))?;
        }
    }
    for (index, variant) in schema["anyOf"].as_array().into_iter().flatten().enumerate() {
        check_from(variant, format!("{pointer}/anyOf/{index}"))?;
    }
    schema.get("items").map_or(Ok(()), |items| check_from(items, format!("{pointer}/items")))
}

fn broken_rule(schema: &Value) -> Option<String> {
    let has = |keyword: &&str| schema.get(keyword).is_some();
    let lists = |keyword: &str, name: &str| {
        schema[keyword] == name || schema[keyword].as_array().is_some_and(|names| names.iter().any(|it| it == name))
    };
    if let Some(keyword) = UNSUPPORTED.into_iter().find(has) {
        return Some(format!("`{keyword}` is not permitted"));
    }
    if !TYPING.iter().any(has) {
        return Some("every schema needs a `type`".into());
    }
    if let Some(format) = schema["format"].as_str().filter(|format| !PORTABLE_FORMATS.contains(format)) {
        return Some(format!("'{format}' is not a known format"));
    }
    if lists("type", "array") && !has(&"items") {
        return Some("an array needs `items`".into());
    }
    if lists("type", "object") && schema["additionalProperties"] != false {
        return Some("an object needs `\"additionalProperties\": false`".into());
    }
    let optional = schema["properties"].as_object()?.keys().find(|name| !lists("required", name))?;
    Some(format!("`required` must list every property, '{optional}' too"))
}
