//! Usage. It is reported only where it is known to be the running turn's own.

use serde::Deserialize;
use serde_json::Value;

use super::Client;
use crate::{
    dialects::{
        Effects,
        acp::{
            profile::UsageReport,
            protocol::{Cost, TokenUsage},
        },
    },
    messages::{Observation, Usage},
};

/// The last readings of the counters that run through the whole session.
pub(super) struct Totals {
    tokens: Usage,
    /// What a resumed conversation has cost is unknown until its first reading.
    cost_usd: Option<f64>,
}

impl Totals {
    pub(super) fn new(is_new_conversation: bool) -> Self {
        Self { tokens: Usage::default(), cost_usd: is_new_conversation.then_some(0.0) }
    }

    pub(super) fn cost_reported(&mut self, cost: Option<Cost>, effects: &mut Effects) {
        let Some(Cost { amount, .. }) = cost.filter(|cost| cost.currency == "USD") else {
            return;
        };
        if let Some(before) = self.cost_usd.replace(amount).filter(|before| *before < amount) {
            effects.observe(Observation::Used(Usage { cost_usd: Some(amount - before), ..Usage::default() }));
        }
    }
}

impl Client {
    pub(super) fn request_counted(&self, tokens: &Value, effects: &mut Effects) {
        if self.profile.usage == UsageReport::EachRequest
            && tokens.is_object()
            && let Ok(tokens) = TokenUsage::deserialize(tokens)
        {
            effects.observe(Observation::Used(Usage { model_turns: 1, ..self.in_our_terms(tokens) }));
        }
    }

    pub(super) fn reply_counted(&mut self, tokens: TokenUsage, effects: &mut Effects) {
        let usage = self.in_our_terms(tokens);
        let made_one_request = self.turn.as_ref().is_some_and(|turn| turn.calls.is_empty());
        let own = match self.profile.usage {
            UsageReport::Turn => usage,
            UsageReport::LastRequest if made_one_request => usage,
            UsageReport::RunningTotal => usage.beyond(std::mem::replace(&mut self.totals.tokens, usage)),
            UsageReport::LastRequest | UsageReport::EachRequest | UsageReport::Unknown => return,
        };
        effects.observe(Observation::Used(own));
    }

    /// OpenCode counts the cached tokens apart from the input. It and Gemini count reasoning apart from the output.
    fn in_our_terms(&self, tokens: TokenUsage) -> Usage {
        let cache_read_tokens = tokens.cached_read_tokens.unwrap_or(0);
        let cache_write_tokens = tokens.cached_write_tokens.unwrap_or(0);
        let mut usage = Usage { cache_read_tokens, cache_write_tokens, ..Usage::default() };
        usage.input_tokens = match self.profile.usage {
            UsageReport::LastRequest => tokens.input_tokens,
            _ => tokens.input_tokens.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens),
        };
        usage.output_tokens = match self.profile.usage {
            UsageReport::LastRequest | UsageReport::Turn => {
                tokens.output_tokens.saturating_add(tokens.thought_tokens.unwrap_or(0))
            }
            _ => tokens.output_tokens,
        };
        usage
    }
}
