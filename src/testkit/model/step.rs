//! Scripts: what the model replies, written into the prompt.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SCRIPT: &str = "SCRIPT:";
const ECHOES: [&str; 2] = ["Reply with exactly:", "Reply with exactly the single word "];

/// A prompt that makes the model give these replies in order, and `OK` after them.
pub fn script(steps: impl IntoIterator<Item = Step>) -> String {
    format!("{SCRIPT} {}", json!(Vec::from_iter(steps)))
}

/// The script that a text carries, if any.
pub(super) fn parse(text: &str) -> Option<Vec<Step>> {
    if let Some((_, steps)) = text.split_once(SCRIPT) {
        // Only the first value is read, since other text may follow it.
        return Vec::deserialize(&mut serde_json::Deserializer::from_str(steps)).ok();
    }
    let (_, rest) = ECHOES.iter().find_map(|opening| text.split_once(opening))?;
    Some(vec![Step::say(rest.lines().next()?.trim())])
}

/// One reply of the model: reasoning, then text, then tool calls, or else a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) think: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) say: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) repeat: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pace: Option<f64>,
    /// Hand-written scripts give a single call inline.
    #[serde(flatten)]
    call: Option<Call>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) delay: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hold_mid_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) headers: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fail: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) phase: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub tool: String,
    #[serde(default = "no_input")]
    pub input: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl Call {
    /// The input as JSON text. A string stays as it is, so that a script can give broken JSON.
    pub(super) fn input_text(&self) -> String {
        self.input.as_str().map_or_else(|| self.input.to_string(), str::to_owned)
    }
}

fn no_input() -> Value {
    json!({})
}

impl Step {
    /// The input tokens that a reply reports, unless [told otherwise](Self::input_tokens).
    pub const INPUT_TOKENS: u64 = 100;
    /// The output tokens that every reply reports.
    pub const OUTPUT_TOKENS: u64 = 5;

    /// Replies with text.
    pub fn say(text: impl Into<String>) -> Self {
        Self { say: Some(text.into()), ..Self::default() }
    }

    /// Calls a tool. A string `input` is sent as it is: to Claude as the input's JSON, to Codex as a free-form call.
    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::default().and_tool(name, input)
    }

    /// Fails with an HTTP status and an error object of this `type` and `message`.
    pub fn http_error(status: u16, kind: &str, message: &str) -> Self {
        Self { status: Some(status), error: Some(json!({"type": kind, "message": message})), ..Self::default() }
    }

    /// Starts a response and then reports that it failed, with this error object.
    pub fn failed_response(error: Value) -> Self {
        Self { fail: Some(error), ..Self::default() }
    }

    /// Adds a tool call to the reply.
    pub fn and_tool(mut self, name: impl Into<String>, input: Value) -> Self {
        self.tools.push(Call { tool: name.into(), input, namespace: None });
        self
    }

    /// Codex only: adds a call to a tool in a namespace.
    pub fn and_namespaced_tool(mut self, namespace: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        self.tools.push(Call { tool: name.into(), input, namespace: Some(namespace.into()) });
        self
    }

    /// Reasons before anything else.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        Self { think: Some(text.into()), ..self }
    }

    /// Streams the text this many times, with a pause before each.
    pub fn repeated(self, times: usize, pace: Duration) -> Self {
        Self { repeat: Some(times), pace: Some(pace.as_secs_f64()), ..self }
    }

    /// Waits before replying, in place of the model's [default delay](super::ScriptedModel::set_delay).
    pub fn delayed(self, delay: Duration) -> Self {
        Self { delay: Some(delay.as_secs_f64()), ..self }
    }

    /// Sends nothing until the gate is [released](super::ScriptedModel::release), which may be never.
    pub fn held(self, gate: impl Into<String>) -> Self {
        Self { hold: Some(gate.into()), ..self }
    }

    /// Streams the text, but leaves it unfinished until the gate is [released](super::ScriptedModel::release).
    pub fn held_mid_text(self, gate: impl Into<String>) -> Self {
        Self { hold_mid_text: Some(gate.into()), ..self }
    }

    /// Adds a response header.
    pub fn header(mut self, name: impl Into<String>, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Reports this many input tokens. A large number makes the agent compact its history.
    pub fn input_tokens(self, tokens: u64) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    /// Fails after its text and calls have been streamed, before the end of the reply.
    pub fn cut_off(self) -> Self {
        Self { fail: Some(json!({"type": "overloaded_error", "message": "Overloaded"})), ..self }
    }

    /// Sets the stop reason, such as `max_tokens`.
    pub fn stop_reason(self, reason: impl Into<String>) -> Self {
        Self { stop: Some(reason.into()), ..self }
    }

    /// Codex only: sets the phase of the message.
    pub fn phase(self, phase: impl Into<String>) -> Self {
        Self { phase: Some(phase.into()), ..self }
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.call.iter().chain(&self.tools)
    }

    pub(super) fn whole_text(&self) -> Option<String> {
        Some(self.say.as_ref()?.repeat(self.repeat.unwrap_or(1)))
    }

    pub(super) fn reported_input_tokens(&self) -> u64 {
        self.input_tokens.unwrap_or(Self::INPUT_TOKENS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_script_is_found_amid_other_text() {
        let steps = vec![Step::say("a").and_tool("Bash", json!({"command": "ls"})).held("gate"), Step::say("b")];
        assert_eq!(parse(&format!("before {} after", script(steps.clone()))), Some(steps));
    }

    #[test]
    fn a_hand_written_script_may_give_its_call_inline() {
        let steps = parse(r#"SCRIPT: [{"tool":"Bash","input":{"command":"ls"}}, {"say":"x"}]"#).unwrap();
        assert_eq!(Vec::from_iter(steps[0].calls().map(|call| &call.input)), [&json!({"command": "ls"})]);
        assert_eq!(steps[1], Step::say("x"));
    }

    #[test]
    fn an_echo_runs_to_the_end_of_its_line() {
        assert_eq!(parse("Reply with exactly: A B \nC"), Some(vec![Step::say("A B")]));
        assert_eq!(parse("Reply with exactly the single word A"), Some(vec![Step::say("A")]));
        assert_eq!(parse("Hello"), None);
    }
}
