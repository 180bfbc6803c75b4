//! A schema checks what it seems to, on every agent and through every front.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use turnwise::{
    Failure,
    testkit::{Step, script},
};

use crate::{
    harness::{Proxy, agent_proxy},
    *,
};

fn number() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
}

fn answering(agent: Agent, answer: Value) -> String {
    match agent {
        // Claude asks again after an answer that does not fit.
        Agent::Claude => script(vec![Step::tool("StructuredOutput", answer); 6]),
        _ => script([Step::say(answer.to_string())]),
    }
}

/// The schema as the model was shown it.
fn shown(bed: &Testbed) -> Value {
    let body = last_request(bed);
    let tool = body["tools"].as_array().into_iter().flatten().find(|tool| tool["name"] == "StructuredOutput");
    tool.map_or(&body["text"]["format"]["schema"], |tool| &tool["input_schema"]).clone()
}

#[tokio::test]
async fn a_schema_that_would_check_less_than_it_says_is_refused() {
    let holding = |part| json!({"type": "object", "properties": {"a": {"type": "array", "items": part}}});
    let mut early = holding(json!({"prefixItems": [{"type": "string"}]}));
    early["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    for agent in Agent::HEADLESS {
        let (_bed, driver) = agent.start();
        for (schema, words) in [
            (json!({"severity": 3}), "`severity`"),
            (json!({}), "no `type`"),
            (json!({"properties": {"n": {"type": "integer"}}}), "no `type`"),
            (json!({"anyOf": [number(), {"type": "string"}]}), "no `type`"),
            (json!({"type": "object", "requried": ["n"]}), "`requried`"),
            (holding(json!({"type": "string", "maxlength": 3})), "`maxlength` at '#/properties/a/items'"),
            (holding(json!({"type": "string", "nullable": true})), "`nullable`"),
            (holding(json!({"type": "text"})), "not valid"),
            (early.clone(), "`prefixItems`"),
            (json!({"name": "x", "schema": {"severity": 3}}), "`severity`"),
        ] {
            assert_refused(driver.run("hi").schema(schema), words).await;
        }
    }
}

#[tokio::test]
async fn a_wrapped_schema_is_unwrapped_and_enforced() {
    let (bed, driver) = Agent::Codex.start();
    let named = json!({"name": "x", "strict": true, "schema": number()});
    for wrapped in [
        json!({"type": "json_schema", "json_schema": named}),
        json!({"format": {"type": "json_schema", "name": "x", "schema": number()}}),
        json!({"type": "function", "function": {"name": "x", "description": "Counts.", "parameters": number()}}),
        named,
    ] {
        let verdict = driver.run(answering(Agent::Codex, json!({"other": "no"}))).schema(wrapped).await.unwrap();
        assert_eq!(verdict.failure, Some(Failure::SchemaUnmet));
        assert_eq!(shown(&bed)["properties"], number()["properties"]);
    }
}

#[tokio::test]
async fn a_recursive_root_with_annotations_and_properties_named_like_keywords_is_taken() {
    let node = json!({"type": "object", "title": "Node", "x-order": 1, "required": ["schema"], "properties": {
        "schema": {"type": "string", "format": "uri", "examples": [{"any": 1}], "deprecated": true},
        "ge": {"type": "string", "format": "date", "ge": "2020-01-01", "default": "2021-01-01"},
        "next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}], "default": null},
    }});
    let schema = json!({"$defs": {"Node": node}, "$ref": "#/$defs/Node"});
    let answer = json!({"schema": "a:b", "ge": "2022-01-01", "next": null});
    for agent in Agent::HEADLESS {
        let (bed, driver) = agent.start();
        let verdict = driver.run(answering(agent, answer.clone())).schema(schema.clone()).await.unwrap();
        assert_eq!(verdict.structured.as_ref(), Some(&answer), "{:?}", verdict.error);
        assert!(shown(&bed)["type"] == "object" && shown(&bed)["properties"]["ge"].is_object());
    }
}

#[tokio::test]
async fn bounds_in_the_spellings_of_pydantic_and_zod_are_enforced() {
    let (_bed, driver) = Agent::Codex.start();
    for bound in
        [json!({"type": "integer", "gt": 0}), json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true})]
    {
        let schema = json!({"type": "object", "properties": {"n": bound}});
        for (n, failure) in [(0, Some(Failure::SchemaUnmet)), (1, None)] {
            let verdict = driver.run(answering(Agent::Codex, json!({"n": n}))).schema(schema.clone()).await.unwrap();
            assert_eq!(verdict.failure, failure, "{schema}");
        }
    }
}

#[tokio::test]
async fn the_model_sees_the_fields_in_their_own_order() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Solved {
        reasoning: String,
        doubts: Option<u32>,
        answer: String,
    }
    let text = json!({"type": "string"});
    let schema = json!({"type": "object", "properties": {"reasoning": text, "doubts": {}, "answer": text}});
    for agent in Agent::HEADLESS {
        let (bed, driver) = agent.start();
        let order = || Vec::from_iter(shown(&bed)["properties"].as_object().unwrap().keys().cloned());
        let run = || driver.run(answering(agent, json!({"reasoning": "r", "doubts": null, "answer": "a"})));
        let solved = run().typed::<Solved>().await.unwrap().structured;
        assert_eq!(solved, Some(Solved { reasoning: "r".into(), doubts: None, answer: "a".into() }));
        assert_eq!(order(), ["reasoning", "doubts", "answer"]);
        let answer = run().schema(schema.clone()).await.unwrap().structured.unwrap();
        assert_eq!(answer.to_string(), r#"{"reasoning":"r","doubts":null,"answer":"a"}"#);
        assert_eq!(order(), ["reasoning", "doubts", "answer"]);
    }
}

#[test]
fn the_proxy_enforces_a_schema_or_refuses_it() {
    let (bed, _) = Agent::Claude.start();
    let bed = bed.with_cli(Cli::Codex).unwrap();
    let schema = number().to_string();
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", "claude-headless", "--json-schema", &schema]));
    proxy.run("Reply with exactly: prose").assert_end(json!({"failure": "schema_unmet"}));
    proxy.run(&answering(Agent::Claude, json!({"n": 4}))).assert_end(json!({"structured": {"n": 4}}));
    proxy.finish_cleanly();
    for agent in ["claude", "codex"] {
        let error = Proxy::startup_error(agent_proxy(&bed).args(["--agent", agent, "--json-schema", &schema]));
        assert!(error.contains("schema"), "{error}");
    }
}
