//! The `result` line, and what it says that its turn has used.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::control_lines::PermissionRequest;
use crate::{dialects::claude::content::Tokens, messages::Usage};

/// The `result` line, which ends a turn.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ResultLine {
    pub(super) subtype: String,
    pub(super) is_error: bool,
    pub(super) terminal_reason: Option<String>,
    pub(super) stop_reason: Option<String>,
    pub(super) result: Option<String>,
    pub(super) errors: Vec<String>,
    pub(super) api_error_status: Option<u16>,
    pub(super) api_error: Option<String>,
    pub(super) deferred_tool_use: Value,
    pub(super) structured_output: Option<Value>,
    pub(super) permission_denials: Vec<PermissionRequest>,
    pub(super) local_command: Option<String>,
    duration_ms: Option<u64>,
    pub(super) num_turns: Option<u64>,
    usage: Tokens,
    /// A running total, over turns and resumes.
    pub(super) total_cost_usd: Option<f64>,
    /// A running total too.
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, ModelUsage>,
    /// It covers subagents and side requests too.
    model_usage_since_last_result: Option<BTreeMap<String, ModelUsage>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ModelUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
    context_window: Option<u64>,
}

impl ResultLine {
    /// The size of this model's context. Claude's name for a model may have a suffix, such as `[1m]`.
    pub(super) fn context_limit(&self, model: &str) -> Option<u64> {
        let by_model = self.model_usage_since_last_result.as_ref().unwrap_or(&self.model_usage);
        let named = by_model.iter().filter(|(name, _)| name.split('[').next() == Some(model));
        let only = by_model.values().next().filter(|_| by_model.len() == 1);
        named.map(|(_, usage)| usage).next_back().or(only)?.context_window
    }

    /// This turn's own use. `earlier_cost` is the running total before it, where that is known.
    pub(super) fn usage(&self, earlier_cost: Option<f64>) -> Usage {
        // In a turn that was cut short, Claude also counts steps that got no reply.
        let model_turns = self.num_turns.filter(|_| !self.is_error).unwrap_or(0);
        let mut total = Usage { duration_ms: self.duration_ms, model_turns, ..Usage::default() };
        let Some(by_model) = &self.model_usage_since_last_result else {
            total += self.usage.usage();
            total.cost_usd = self.total_cost_usd.zip(earlier_cost).map(|(now, earlier)| (now - earlier).max(0.0));
            return total;
        };
        for model in by_model.values() {
            total += Usage {
                input_tokens: model.input_tokens,
                output_tokens: model.output_tokens,
                cache_read_tokens: model.cache_read_input_tokens,
                cache_write_tokens: model.cache_creation_input_tokens,
                cost_usd: model.cost_usd,
                ..Usage::default()
            };
        }
        total
    }
}
