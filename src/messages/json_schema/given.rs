//! Reads the schema that a caller gave, and refuses one that would check less than it seems to.

use serde_json::{Map, Value, json};

/// Where the vendors' APIs hold a schema: in a response format, or in the definition of a tool.
const WRAPPER_HOLDERS: &str = "schema json_schema format response_format text function parameters input_schema";
const WRAPPER_LABELS: &str = "type name strict description";

const HOLDS_A_SCHEMA: &str = "items additionalItems contains additionalProperties propertyNames if then else not \
    allOf anyOf oneOf prefixItems unevaluatedItems unevaluatedProperties contentSchema";
const HOLDS_NAMED_SCHEMAS: &str = "properties patternProperties $defs definitions dependencies dependentSchemas";
const OTHER_KEYWORDS: &str = "$schema $id id $ref $anchor $dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor \
    $vocabulary type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength \
    pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required \
    dependentRequired";
/// These describe and check nothing, as everyone expects. So does a keyword that begins with `x-`.
const ANNOTATIONS: &str = "title description default examples example deprecated readOnly writeOnly $comment format \
    contentEncoding contentMediaType discriminator externalDocs markdownDescription enumNames enumDescriptions \
    errorMessage propertyOrdering";
/// A validator skips these in a schema that declares draft 7 or an earlier one.
const LATER_THAN_DRAFT_7: &str =
    "prefixItems dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties maxContains minContains";
/// Pydantic leaves its own names on a bound that it cannot translate, as on a date or a union.
const PYDANTIC_BOUNDS: [(&str, &str); 5] = [
    ("ge", "minimum"),
    ("gt", "exclusiveMinimum"),
    ("le", "maximum"),
    ("lt", "exclusiveMaximum"),
    ("multiple_of", "multipleOf"),
];
const DEEPEST_ROOT: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(r#"the schema must be a JSON object that describes an object: {{"type": "object", …}}"#)]
    NotOfAnObject,
    #[error(r#"the schema's root has no `type`; it must describe an object: {{"type": "object", …}}"#)]
    NoType,
    #[error(
        "the schema has `{keyword}` at '#{pointer}', which is no keyword of JSON Schema and would check nothing; \
         correct it, or write an annotation as `x-{keyword}`"
    )]
    UnknownKeyword { keyword: String, pointer: String },
    #[error("the schema has `{keyword}` at '#{pointer}', which checks nothing in the draft that its `$schema` names")]
    KeywordOfALaterDraft { keyword: String, pointer: String },
}

/// The schema itself, out of any wrapper, with `"type": "object"` at its root as both vendors want.
pub(super) fn read(given: &Value) -> Result<Value, Refusal> {
    let mut schema = unwrapped(given);
    if !schema.is_object() {
        return Err(Refusal::NotOfAnObject);
    }
    let draft = schema["$schema"].as_str().unwrap_or_default().to_owned();
    check_keywords(&mut schema, "", &draft)?;
    if !describes_an_object(&schema, &schema, 0) {
        return Err(if schema.get("type").is_some() { Refusal::NotOfAnObject } else { Refusal::NoType });
    }
    if schema.get("type").is_none() {
        inline_root_reference(&mut schema);
    }
    schema["type"] = json!("object");
    Ok(schema)
}

/// What a `$ref` that is a JSON pointer points to.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    root.pointer(&pointer)
}

pub(super) fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

fn unwrapped(given: &Value) -> Value {
    let Some(fields) = given.as_object().filter(|_| given["type"] != "object") else {
        return given.clone();
    };
    let contents = Vec::from_iter(fields.iter().filter(|(key, _)| !is_among(WRAPPER_LABELS, key)));
    match contents[..] {
        [(holder, inner)] if is_among(WRAPPER_HOLDERS, holder) && inner.is_object() => {
            let mut schema = unwrapped(inner);
            if let (Some(description), Some(keywords)) = (given["description"].as_str(), schema.as_object_mut()) {
                keywords.entry("description").or_insert(json!(description));
            }
            schema
        }
        _ => given.clone(),
    }
}

fn check_keywords(schema: &mut Value, pointer: &str, draft: &str) -> Result<(), Refusal> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => {
            for (index, schema) in schemas.iter_mut().enumerate() {
                check_keywords(schema, &format!("{pointer}/{index}"), draft)?;
            }
            return Ok(());
        }
        _ => return Ok(()),
    };
    translate_pydantic_bounds(keywords);
    if !draft.contains("/draft-04") {
        translate_exclusive_flags(keywords);
    }
    for (keyword, value) in keywords {
        if draft.contains("/draft-0") && is_among(LATER_THAN_DRAFT_7, keyword) {
            return Err(Refusal::KeywordOfALaterDraft { keyword: keyword.clone(), pointer: pointer.to_owned() });
        }
        if is_among(HOLDS_A_SCHEMA, keyword) {
            check_keywords(value, &format!("{pointer}/{keyword}"), draft)?;
        } else if is_among(HOLDS_NAMED_SCHEMAS, keyword) {
            for (name, schema) in value.as_object_mut().into_iter().flatten() {
                check_keywords(schema, &format!("{pointer}/{keyword}/{name}"), draft)?;
            }
        } else if !is_among(OTHER_KEYWORDS, keyword) && !is_annotation(keyword) {
            return Err(Refusal::UnknownKeyword { keyword: keyword.clone(), pointer: pointer.to_owned() });
        }
    }
    Ok(())
}

fn is_annotation(keyword: &str) -> bool {
    is_among(ANNOTATIONS, keyword) || keyword.starts_with("x-")
}

/// JSON Schema can bound only numbers, so any other bound becomes an annotation.
fn translate_pydantic_bounds(keywords: &mut Map<String, Value>) {
    for (name, standard) in PYDANTIC_BOUNDS {
        match keywords.shift_remove(name) {
            Some(bound) if bound.is_number() => _ = keywords.insert(standard.to_owned(), bound),
            Some(bound) => _ = keywords.insert(format!("x-{standard}"), bound),
            None => {}
        }
    }
}

/// Zod's converter writes an exclusive bound as a flag, which only draft 4 allows.
fn translate_exclusive_flags(keywords: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag) == Some(&Value::Bool(true))
            && let Some(number) = keywords.shift_remove(bound)
        {
            keywords.insert(flag.to_owned(), number);
        }
    }
}

/// The root of a recursive model, or of a union of models, states its type only through its parts.
fn describes_an_object(root: &Value, schema: &Value, depth: usize) -> bool {
    if let Some(kind) = schema.get("type") {
        return kind == "object" || *kind == json!(["object"]);
    }
    let is_object = |part: &Value| depth < DEEPEST_ROOT && describes_an_object(root, part, depth + 1);
    let all_variants_are = |keyword: &str| schema[keyword].as_array().is_some_and(|parts| parts.iter().all(is_object));
    schema["$ref"].as_str().and_then(|reference| resolve(root, reference)).is_some_and(is_object)
        || schema["allOf"].as_array().is_some_and(|parts| parts.iter().any(is_object))
        || all_variants_are("anyOf")
        || all_variants_are("oneOf")
}

/// Replaces a root that is only a reference by its target, so that the model is shown the properties themselves.
fn inline_root_reference(schema: &mut Value) {
    let target = schema["$ref"].as_str().and_then(|reference| resolve(schema, reference));
    let (Some(Value::Object(target)), Some(root)) = (target.cloned(), schema.as_object_mut()) else {
        return;
    };
    let is_beside_a_reference = |keyword: &str| is_among("$ref $schema $id $defs definitions", keyword);
    let checks_nothing_else = root.keys().all(|keyword| is_beside_a_reference(keyword) || is_annotation(keyword));
    let is_movable = !target.keys().any(|keyword| keyword.starts_with('$') || keyword == "definitions");
    if checks_nothing_else && is_movable {
        root.shift_remove("$ref");
        for (keyword, value) in target {
            root.entry(keyword).or_insert(value);
        }
    }
}
