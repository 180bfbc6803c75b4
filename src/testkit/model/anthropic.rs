//! A step in the terms of the Anthropic Messages API.

use serde_json::{Value, json};

use super::Step;
use super::reply::{Part, new_id};

/// The reply to a request that did not ask for a stream.
pub(super) fn whole(step: &Step, model: &Value) -> Value {
    let text = step.whole_text().unwrap_or_else(|| "OK".into());
    message(step, model, json!([{"type": "text", "text": text}]), Some("end_turn"), Step::OUTPUT_TOKENS)
}

pub(super) fn streamed(step: &Step, model: &Value) -> Vec<Part> {
    let mut blocks = Vec::new();
    if let Some(thinking) = &step.think {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": thinking}),
            json!({"type": "signature_delta", "signature": "c2NyaXB0ZWQ="}),
        ];
        blocks.push((json!({"type": "thinking", "thinking": ""}), deltas));
    }
    if let Some(text) = &step.say {
        blocks.push((json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})]));
    }
    for call in step.calls() {
        let block = json!({"type": "tool_use", "id": new_id("toolu"), "name": call.tool, "input": {}});
        blocks.push((block, vec![json!({"type": "input_json_delta", "partial_json": call.input_text()})]));
    }

    let opening = message(step, model, json!([]), None, 1);
    let mut parts = vec![Part::Event(json!({"type": "message_start", "message": opening}))];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        let part = if block["type"] == "text" { Part::Text } else { Part::Event };
        parts.push(Part::Event(json!({"type": "content_block_start", "index": index, "content_block": block})));
        parts.extend(
            deltas.iter().map(|delta| part(json!({"type": "content_block_delta", "index": index, "delta": delta}))),
        );
        parts.push(Part::Event(json!({"type": "content_block_stop", "index": index})));
    }
    if let Some(error) = &step.fail {
        parts.push(Part::Event(json!({"type": "error", "error": error})));
        return parts;
    }
    let natural_stop = if step.calls().next().is_some() { "tool_use" } else { "end_turn" };
    parts.push(Part::Event(json!({
        "type": "message_delta",
        "delta": {"stop_reason": step.stop.as_deref().unwrap_or(natural_stop), "stop_sequence": null},
        "usage": {"output_tokens": Step::OUTPUT_TOKENS},
    })));
    parts.push(Part::Event(json!({"type": "message_stop"})));
    parts
}

fn message(step: &Step, model: &Value, content: Value, stop_reason: Option<&str>, output_tokens: u64) -> Value {
    json!({
        "id": new_id("msg"), "type": "message", "role": "assistant", "model": model, "content": content,
        "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {"input_tokens": step.reported_input_tokens(), "output_tokens": output_tokens},
    })
}
