//! The rules that OpenAI documents for a schema in strict mode.
//!
//! They share no code with the rewriting that they judge, and allow only what is listed.

use serde_json::{Map, Value};

const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
const LOOKAROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

/// Says which rule is broken, and where. The limits on size are left out.
pub(super) fn check(root: &Value) -> Result<(), String> {
    if root["type"] != "object" || root.get("anyOf").is_some() {
        return Err("the root must be of type 'object', with no 'anyOf'".to_owned());
    }
    let mut unchecked = vec![("#".to_owned(), root)];
    while let Some((place, schema)) = unchecked.pop() {
        let keywords = schema.as_object().ok_or_else(|| format!("at {place}, a schema must be an object"))?;
        check_one(keywords, root).map_err(|rule| format!("at {place}, {rule}"))?;
        for holder in ["properties", "$defs", "definitions"] {
            let parts = schema[holder].as_object().into_iter().flatten();
            unchecked.extend(parts.map(|(name, part)| (format!("{place}/{holder}/{name}"), part)));
        }
        let variants = schema["anyOf"].as_array().into_iter().flatten().enumerate();
        unchecked.extend(variants.map(|(index, part)| (format!("{place}/anyOf/{index}"), part)));
        unchecked.extend(schema.get("items").map(|part| (format!("{place}/items"), part)));
    }
    Ok(())
}

fn check_one(keywords: &Map<String, Value>, root: &Value) -> Result<(), String> {
    if let Some((keyword, _)) = keywords.iter().find(|(keyword, value)| !is_permitted(keyword, value)) {
        return Err(format!("this '{keyword}' is not permitted"));
    }
    let demand = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
    if let Some(reference) = keywords.get("$ref") {
        let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
        demand(pointer.is_some_and(|pointer| root.pointer(pointer).is_some()), "'$ref' points to nothing")?;
        return demand(keywords.len() == 1, "'$ref' cannot have other keywords");
    }
    if keywords.contains_key("anyOf") {
        return demand(!keywords.contains_key("properties"), "'anyOf' cannot stand beside 'properties'");
    }
    let types = keywords.get("type").ok_or("a schema must have a 'type'")?;
    let has_type = |kind: &str| types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()));
    demand(!has_type("array") || keywords.contains_key("items"), "an array must have 'items'")?;
    if has_type("object") {
        demand(keywords.contains_key("additionalProperties"), "'additionalProperties' must be given, and false")?;
        let properties = keywords.get("properties").and_then(Value::as_object).ok_or("'properties' is missing")?;
        let required = keywords.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let lists_each = properties.keys().all(|name| required.contains(&name.as_str().into()));
        demand(lists_each && required.len() == properties.len(), "'required' must list exactly the properties")?;
    }
    Ok(())
}

fn is_permitted(keyword: &str, value: &Value) -> bool {
    match keyword {
        "$schema" | "$ref" | "$defs" | "definitions" | "title" | "description" => true,
        "type" | "enum" | "const" | "properties" | "required" | "items" => true,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
        "anyOf" => value.as_array().is_some_and(|variants| !variants.is_empty()),
        "additionalProperties" => value == false,
        "format" => FORMATS.iter().any(|format| value == format),
        "pattern" => value.as_str().is_some_and(|pattern| !LOOKAROUNDS.iter().any(|it| pattern.contains(it))),
        _ => false,
    }
}
