//! A step in the terms of the OpenAI Responses API.

use serde_json::{Value, json};

use super::Step;
use super::reply::{Part, new_id};
use super::step::Call;
use super::strict_mode;

/// The service's reply to a strict schema that breaks its rules.
pub(super) fn schema_refusal(body: &Value) -> Option<Step> {
    let format = body.pointer("/text/format").filter(|format| format["strict"] == true)?;
    let breach = strict_mode::check(&format["schema"]).err()?;
    let message = format!("Invalid schema for response_format {}: {breach}", format["name"]);
    Some(Step::http_error(400, "invalid_request_error", &message))
}

pub(super) fn streamed(step: &Step, model: &Value) -> Vec<Part> {
    let id = new_id("resp");
    let mut parts = vec![Part::Event(json!({"type": "response.created", "response": {"id": id, "model": model}}))];
    parts.extend(step.think.iter().flat_map(|text| reasoning(text)));
    parts.extend(step.say.iter().flat_map(|text| message(step, text)));
    parts.extend(step.calls().flat_map(tool_call));
    parts.push(Part::Event(ending(step, &id)));
    parts
}

fn reasoning(text: &str) -> [Part; 5] {
    let id = new_id("rs");
    let summary =
        |kind: &str, field: &str| Part::Event(json!({"type": kind, "item_id": id, "summary_index": 0, field: text}));
    [
        item("added", json!({"type": "reasoning", "id": id, "summary": []})),
        Part::Event(json!({"type": "response.reasoning_summary_part.added", "item_id": id, "summary_index": 0})),
        summary("response.reasoning_summary_text.delta", "delta"),
        summary("response.reasoning_summary_text.done", "text"),
        item("done", json!({"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": text}]})),
    ]
}

fn message(step: &Step, text: &str) -> [Part; 3] {
    let id = new_id("msg");
    let holding =
        |content| json!({"type": "message", "role": "assistant", "id": id, "phase": step.phase, "content": content});
    [
        item("added", holding(json!([]))),
        Part::Text(json!({"type": "response.output_text.delta", "item_id": id, "delta": text})),
        item("done", holding(json!([{"type": "output_text", "text": step.whole_text()}]))),
    ]
}

fn tool_call(call: &Call) -> Vec<Part> {
    if call.tool == "web_search" {
        return web_search(&call.input);
    }
    let (kind, field, input) = match &call.input {
        Value::String(text) => ("custom_tool_call", "input", text.clone()),
        arguments => ("function_call", "arguments", arguments.to_string()),
    };
    let id = new_id("fc");
    let call_id = new_id("call");
    vec![item(
        "done",
        json!({"type": kind, "id": id, "call_id": call_id, "name": call.tool, "namespace": call.namespace, field: input}),
    )]
}

/// The service searches by itself, and tells what it did only afterwards.
fn web_search(action: &Value) -> Vec<Part> {
    let id = new_id("ws");
    vec![
        item("added", json!({"type": "web_search_call", "id": id, "status": "in_progress"})),
        item("done", json!({"type": "web_search_call", "id": id, "status": "completed", "action": action})),
    ]
}

fn item(stage: &str, item: Value) -> Part {
    Part::Event(json!({"type": format!("response.output_item.{stage}"), "item": item}))
}

fn ending(step: &Step, id: &str) -> Value {
    if let Some(error) = &step.fail {
        return json!({"type": "response.failed", "response": {"id": id, "error": error}});
    }
    if step.stop.as_deref() == Some("max_tokens") {
        let details = json!({"reason": "max_output_tokens"});
        return json!({"type": "response.incomplete", "response": {"id": id, "incomplete_details": details}});
    }
    let input_tokens = step.reported_input_tokens();
    json!({"type": "response.completed", "response": {"id": id, "usage": {
        "input_tokens": input_tokens, "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": Step::OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + Step::OUTPUT_TOKENS,
    }}})
}
