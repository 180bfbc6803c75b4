//! An ordinary schema on Codex: it is sent in strict form, and the answer comes back in the caller's.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use turnwise::{
    Failure,
    testkit::{Step, script},
};

use crate::*;

struct Part {
    name: &'static str,
    schema: Value,
    /// What a model that keeps to strict form says.
    strict: Value,
    /// What the caller gets.
    restored: Value,
}

fn parts() -> Vec<Part> {
    let part = |name, schema, strict, restored| Part { name, schema, strict, restored };
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let object = |properties, required| json!({"type": "object", "properties": properties, "required": required});
    let cat = object(json!({"kind": {"const": "cat"}, "age": integer}), json!(["kind"]));
    let dog = object(json!({"kind": {"const": "dog"}, "age": {"type": ["integer", "null"]}}), json!(["kind", "age"]));
    let entry = |key, value| json!({"entries": [{"key": key, "value": value}]});
    vec![
        part(
            "optional",
            object(json!({"a": {"type": "string", "default": ""}, "b": {"type": ["string", "null"]}}), json!([])),
            json!({"a": null, "b": null}),
            json!({"b": null}),
        ),
        part("enum", json!({"enum": ["a", 1, null]}), json!(1), json!(1)),
        part(
            "union",
            json!({"type": "array", "items": {"oneOf": [cat, dog], "discriminator": {"propertyName": "kind"}}}),
            json!([{"kind": "cat", "age": null}, {"kind": "dog", "age": null}]),
            json!([{"kind": "cat"}, {"kind": "dog", "age": null}]),
        ),
        part(
            "recursive",
            json!({"$ref": "#/$defs/A%20tree", "description": "Beside a reference."}),
            json!({"kids": [{"kids": null}]}),
            json!({"kids": [{}]}),
        ),
        part("map", json!({"type": "object", "additionalProperties": integer}), entry("a", json!(1)), json!({"a": 1})),
        part(
            "struct and map",
            json!({"type": "object", "properties": {"entries": text}, "patternProperties": {"^x": integer}}),
            json!({"entries": "mine", "entries_": [{"key": "x1", "value": 1}]}),
            json!({"entries": "mine", "x1": 1}),
        ),
        part("any", json!({}), entry("a", json!([entry("b", json!(null))])), json!({"a": [{"b": null}]})),
        part(
            "tuple",
            json!({"type": "array", "prefixItems": [text, integer], "items": text, "minItems": 2}),
            json!({"item_1": "a", "item_2": 2, "more_items": ["c"]}),
            json!(["a", 2, "c"]),
        ),
        part("set", json!({"type": "array", "items": integer, "uniqueItems": true}), json!([1, 2]), json!([1, 2])),
        part("lookahead", json!({"type": "string", "format": "uri", "pattern": "^(?!x)"}), json!("a:b"), json!("a:b")),
        part(
            "intersection",
            json!({"allOf": [{"$ref": "#/$defs/A%20tree"}, object(json!({"name": text}), json!(["name"]))]}),
            json!({"kids": null, "name": "n"}),
            json!({"name": "n"}),
        ),
        part(
            "condition",
            json!({"properties": {"a": text}, "if": {"required": ["a"]}, "then": object(json!({"b": text}), json!(["b"]))}),
            json!({"a": "1", "b": "2"}),
            json!({"a": "1", "b": "2"}),
        ),
    ]
}

fn gathered(pick: fn(Part) -> Value) -> Value {
    parts().into_iter().map(|part| (part.name, pick(part))).collect()
}

fn schema() -> Value {
    let kids = json!({"type": "array", "items": {"$ref": "#/$defs/A%20tree"}});
    let tree = json!({"type": "object", "properties": {"kids": kids}});
    json!({"type": "object", "properties": gathered(|part| part.schema), "$defs": {"A tree": tree}})
}

fn saying(answer: &Value) -> String {
    script([Step::say(answer.to_string())])
}

/// A real model could have given this answer.
#[track_caller]
fn assert_fits_what_was_sent(bed: &Testbed, answer: &Value) {
    let sent = &last_request(bed)["text"]["format"]["schema"];
    jsonschema::validate(sent, answer).unwrap_or_else(|error| panic!("{error} in {sent:#}"));
}

#[tokio::test]
async fn a_run_gets_its_answer_in_its_own_form() {
    for agent in Agent::CODEXES {
        let (bed, driver) = agent.start();
        let strict = gathered(|part| part.strict);
        let verdict = driver.run(saying(&strict)).schema(schema()).await.unwrap();
        let restored = gathered(|part| part.restored);
        assert_eq!(verdict.structured.as_ref(), Some(&restored), "{:?}", verdict.error);
        assert_eq!(verdict.text, restored.to_string());
        assert_fits_what_was_sent(&bed, &strict);
    }
}

#[tokio::test]
async fn a_session_holds_each_turn_to_the_constraints_that_strict_form_lacks() {
    let (bed, driver) = Agent::Codex.start();
    let (session, _) = driver.session().schema(schema()).open().await.unwrap();
    let twice = json!({"entries": [{"key": "a", "value": 1}, {"key": "a", "value": 2}]});
    for (name, wrong) in [
        ("set", json!([1, 1])),
        ("lookahead", json!("x:b")),
        ("condition", json!({"a": "1", "b": null})),
        ("map", twice),
    ] {
        let mut answer = gathered(|part| part.strict);
        answer[name] = wrong;
        let end = session.submit(saying(&answer)).await.unwrap().await.unwrap();
        assert_eq!(end.failure, Some(Failure::SchemaUnmet), "{name}");
        assert_fits_what_was_sent(&bed, &answer);
    }
    assert!(last_request(&bed)["text"].to_string().contains("uniqueItems"), "the model is not told");
    let end = session.submit(saying(&gathered(|part| part.strict))).await.unwrap().await.unwrap();
    assert_eq!(end.structured, Some(gathered(|part| part.restored)));
}

#[tokio::test]
async fn a_union_at_the_root_is_held_in_an_object() {
    let (bed, driver) = Agent::Codex.start();
    let variant = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]});
    let strict = json!({"value": {"b": "x"}});
    let verdict = driver.run(saying(&strict)).schema(json!({"anyOf": [variant("a"), variant("b")]})).await.unwrap();
    assert_eq!(verdict.structured, Some(json!({"b": "x"})));
    assert_fits_what_was_sent(&bed, &strict);
}

#[tokio::test]
async fn a_schema_in_strict_form_is_sent_as_it_is() {
    let (bed, driver) = Agent::Codex.start();
    let schema = json!({"type": "object", "title": "T", "required": ["a"], "additionalProperties": false,
        "properties": {"a": {"type": ["string", "null"], "description": "A.", "pattern": "^a"}}});
    driver.run(saying(&json!({"a": null}))).schema(schema.clone()).await.unwrap();
    assert_eq!(last_request(&bed)["text"]["format"]["schema"], schema);
}

#[tokio::test]
async fn a_schema_with_no_end_is_refused() {
    let (_bed, driver) = Agent::Codex.start();
    let own = json!({"$ref": "#/$defs/A"});
    for (definition, words) in [
        (json!({"anyOf": [own, {"type": "null"}]}), "defined as itself"),
        (json!({"properties": {"a": {"allOf": [own, {"required": ["b"]}]}}}), "nest too far"),
    ] {
        let schema = json!({"type": "object", "properties": {"a": own}, "$defs": {"A": definition}});
        assert_refused(driver.run("hi").schema(schema), words).await;
    }
}

#[tokio::test]
async fn a_type_may_have_maps_tuples_defaults_and_a_flattened_enum() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Report {
        by_line: BTreeMap<u32, String>,
        span: (u8, bool),
        #[serde(default)]
        tags: BTreeSet<String>,
        #[serde(flatten)]
        state: State,
    }
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(tag = "state")]
    enum State {
        Open,
        Closed { why: String },
    }
    let strict = json!({"value": {
        "by_line": {"entries": [{"key": "7", "value": "bug"}]}, "span": {"item_1": 1, "item_2": true}, "tags": null,
        "state": "Closed", "why": "done",
    }});
    for agent in Agent::CODEXES {
        let (bed, driver) = agent.start();
        let verdict = driver.run(saying(&strict)).typed::<Report>().await.unwrap();
        let state = State::Closed { why: "done".into() };
        let report = Report { by_line: [(7, "bug".into())].into(), span: (1, true), tags: BTreeSet::new(), state };
        assert_eq!(verdict.structured, Some(report), "{:?}", verdict.error);
        assert_fits_what_was_sent(&bed, &strict);
    }
}
