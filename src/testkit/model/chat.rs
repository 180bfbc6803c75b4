//! A step in the terms of the OpenAI Chat Completions API.

use serde_json::{Value, json};

use super::Step;
use super::reply::{Part, new_id};

/// The reply to a request that did not ask for a stream.
pub(super) fn whole(step: &Step, model: &Value) -> Value {
    let text = step.whole_text().unwrap_or_else(|| "OK".into());
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
    json!({
        "id": new_id("chatcmpl"), "object": "chat.completion", "created": 0, "model": model,
        "choices": [choice], "usage": usage(step),
    })
}

pub(super) fn streamed(step: &Step, model: &Value) -> Vec<Part> {
    let id = new_id("chatcmpl");
    let chunk = |choices: Value| json!({"id": id, "object": "chat.completion.chunk", "created": 0, "model": model, "choices": choices});
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]));

    let mut parts = vec![Part::Event(delta(json!({"role": "assistant"})))];
    if let Some(thinking) = &step.think {
        parts.push(Part::Event(delta(json!({"reasoning_content": thinking}))));
    }
    if let Some(text) = &step.say {
        parts.push(Part::Text(delta(json!({"content": text}))));
    }
    for (index, call) in step.calls().enumerate() {
        let function = json!({"name": call.tool, "arguments": call.input_text()});
        let call = json!({"index": index, "id": new_id("call"), "type": "function", "function": function});
        parts.push(Part::Event(delta(json!({"tool_calls": [call]}))));
    }
    if let Some(error) = &step.fail {
        parts.push(Part::Event(json!({"error": error})));
        return parts;
    }
    parts.push(Part::Event(chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason(step)}]))));
    let mut totals = chunk(json!([]));
    totals["usage"] = usage(step);
    parts.push(Part::Event(totals));
    parts.push(Part::Done);
    parts
}

fn finish_reason(step: &Step) -> &str {
    match step.stop.as_deref() {
        Some("max_tokens") => "length",
        Some("refusal") => "content_filter",
        Some(other) => other,
        None if step.calls().next().is_some() => "tool_calls",
        None => "stop",
    }
}

fn usage(step: &Step) -> Value {
    let input_tokens = step.reported_input_tokens();
    json!({
        "prompt_tokens": input_tokens,
        "completion_tokens": Step::OUTPUT_TOKENS,
        "total_tokens": input_tokens + Step::OUTPUT_TOKENS,
    })
}
