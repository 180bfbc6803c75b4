//! The APIs that the model speaks.

use serde_json::{Value, json};

use super::reply::Part;
use super::{Step, anthropic, chat, gemini, openai};

#[derive(Clone, Copy)]
pub(super) enum Api {
    Messages,
    Responses,
    ChatCompletions,
    Gemini,
}

impl Api {
    pub(super) fn streamed(self, step: &Step, model: &Value) -> Vec<Part> {
        match self {
            Self::Messages => anthropic::streamed(step, model),
            Self::Responses => openai::streamed(step, model),
            Self::ChatCompletions => chat::streamed(step, model),
            Self::Gemini => gemini::streamed(step, model),
        }
    }

    /// The reply to a request that did not ask for a stream.
    pub(super) fn whole(self, step: &Step, model: &Value) -> Value {
        match self {
            // Codex always asks for a stream.
            Self::Messages | Self::Responses => anthropic::whole(step, model),
            Self::ChatCompletions => chat::whole(step, model),
            Self::Gemini => gemini::whole(step, model),
        }
    }

    /// The body that goes with a failing HTTP status.
    pub(super) fn failure(self, status: u16, error: Value) -> Value {
        match self {
            Self::Messages | Self::Responses => json!({"type": "error", "error": error}),
            Self::ChatCompletions => json!({"error": error}),
            Self::Gemini => gemini::failure(status, error),
        }
    }
}
