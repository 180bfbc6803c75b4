//! A step in the terms of the Gemini API.

use serde_json::{Value, json};

use super::Step;
use super::reply::Part;

/// The reply to a request that did not ask for a stream.
pub(super) fn whole(step: &Step, model: &Value) -> Value {
    let text = step.whole_text().unwrap_or_else(|| "OK".into());
    last_chunk(step, model, vec![json!({"text": text})])
}

pub(super) fn streamed(step: &Step, model: &Value) -> Vec<Part> {
    let mut parts = Vec::new();
    if let Some(thinking) = &step.think {
        parts.push(Part::Event(chunk(model, vec![json!({"text": thinking, "thought": true})])));
    }
    if let Some(text) = &step.say {
        parts.push(Part::Text(chunk(model, vec![json!({"text": text})])));
    }
    let calls = step.calls().map(|call| json!({"functionCall": {"name": call.tool, "args": call.input}}));
    let mut content = Vec::from_iter(calls);
    if let Some(error) = &step.fail {
        if !content.is_empty() {
            parts.push(Part::Event(chunk(model, content)));
        }
        parts.push(Part::Event(failure(503, error.clone())));
        return parts;
    }
    if content.is_empty() {
        content.push(json!({"text": ""}));
    }
    parts.push(Part::Event(last_chunk(step, model, content)));
    parts
}

/// This API repeats the HTTP status in the error.
pub(super) fn failure(status: u16, mut error: Value) -> Value {
    if let Some(fields) = error.as_object_mut() {
        fields.entry("code").or_insert(status.into());
    }
    json!({"error": error})
}

fn chunk(model: &Value, content: Vec<Value>) -> Value {
    json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": content}}], "modelVersion": model})
}

fn last_chunk(step: &Step, model: &Value, content: Vec<Value>) -> Value {
    let reason = match step.stop.as_deref() {
        Some("refusal") => "SAFETY".to_owned(),
        Some(other) => other.to_uppercase(),
        None => "STOP".to_owned(),
    };
    let input_tokens = step.reported_input_tokens();
    let mut last = chunk(model, content);
    last["candidates"][0]["finishReason"] = reason.into();
    last["usageMetadata"] = json!({
        "promptTokenCount": input_tokens,
        "candidatesTokenCount": Step::OUTPUT_TOKENS,
        "totalTokenCount": input_tokens + Step::OUTPUT_TOKENS,
    });
    last
}
