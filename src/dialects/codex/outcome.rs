//! What a turn comes to through either interface: its basis, its answer and its tokens.

use serde::Deserialize;

use super::enumerations::{Delivery, MessagePhase, Open};
use crate::messages::{Basis, Ending, Outcome, Usage};

pub(super) const COMPLETED: Basis = Basis("codex:completed");
pub(super) const INTERRUPTED: Basis = Basis("codex:interrupted");
pub(super) const FAILED: Basis = Basis("codex:failed");

/// Warnings that come at every start, about what works all the same or what `ready` states.
const ROUTINE_WARNINGS: [&str; 2] = ["will use the bundled bubblewrap", "until the project is trusted"];

pub(super) fn is_routine(warning: &str) -> bool {
    ROUTINE_WARNINGS.iter().any(|routine| warning.contains(routine))
}

/// A message of the model's.
#[derive(Deserialize)]
pub(super) struct AgentMessage {
    pub(super) text: String,
    /// Some model providers state none.
    phase: Option<Open<MessagePhase>>,
    delivery: Option<Open<Delivery>>,
}

/// The running turn's answer so far.
#[derive(Default)]
pub(super) struct AnswerDraft {
    has_schema: bool,
    /// The messages that the model has marked as parts of its answer.
    parts: Vec<String>,
    /// The newest other message that can be an answer.
    last: Option<String>,
}

impl AnswerDraft {
    pub(super) fn new(has_schema: bool) -> Self {
        Self { has_schema, ..Self::default() }
    }

    /// Commentary is no answer, nor is a question or a message that the model sends while it works.
    pub(super) fn note(&mut self, message: &AgentMessage) {
        if message.text.trim().is_empty() || message.delivery == Some(Open::Known(Delivery::Async)) {
            return;
        }
        match message.phase {
            Some(Open::Known(MessagePhase::Commentary)) => {}
            Some(Open::Known(MessagePhase::PartialAnswer)) => {
                self.parts.push(message.text.clone());
                self.last = None;
            }
            Some(Open::Known(MessagePhase::FinalAnswer) | Open::Unknown(_)) | None => {
                self.last = Some(message.text.clone())
            }
        }
    }

    /// Adds it to the ending of a turn that has succeeded, and begins anew.
    pub(super) fn conclude(&mut self, ending: Ending) -> Ending {
        let mut parts = std::mem::take(&mut self.parts);
        parts.extend(self.last.take());
        let Some(last) = parts.last().filter(|_| ending.0.outcome == Outcome::Success) else {
            return ending;
        };
        // Each message is held to the schema by itself, so the last one is the whole value.
        let structured = self.has_schema.then(|| serde_json::from_str(last).ok()).flatten();
        let text = if structured.is_some() { last.clone() } else { parts.join("\n\n") };
        ending.answer(Some(text)).structured(structured)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Tokens {
    /// This includes the tokens that were read from the cache or written to it.
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "cachedInputTokens")]
    cached_input_tokens: u64,
    #[serde(alias = "cacheWriteInputTokens")]
    cache_write_input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
    /// Only the app-server gives it. After a compaction it is the only figure that is not zero.
    #[serde(rename = "totalTokens")]
    total_tokens: u64,
}

impl Tokens {
    /// How much of the model's context one request and its reply fill.
    pub(super) fn in_context(self) -> u64 {
        self.total_tokens.max(self.input_tokens.saturating_add(self.output_tokens))
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_sub(earlier.cached_input_tokens),
            cache_write_input_tokens: self.cache_write_input_tokens.saturating_sub(earlier.cache_write_input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            total_tokens: self.total_tokens.saturating_sub(earlier.total_tokens),
        }
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let read = tokens.cached_input_tokens;
        let written = tokens.cache_write_input_tokens;
        Self {
            input_tokens: tokens.input_tokens.saturating_sub(read).saturating_sub(written),
            output_tokens: tokens.output_tokens,
            cache_read_tokens: read,
            cache_write_tokens: written,
            ..Self::default()
        }
    }
}
