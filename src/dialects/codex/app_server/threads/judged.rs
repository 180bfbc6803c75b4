//! The calls that the policy has seen. Each is shown once: by its item, or from here if Codex gives it none.

use serde_json::Value;

use super::Threads;
use crate::{
    dialects::{
        Effects,
        codex::tools::{COMMAND, DYNAMIC_CALL, FILE_CHANGE, MCP_CALL, action_of},
    },
    messages::{ErrorCode, Fault, Observation, ToolAction, ToolResult, ToolStatus, ToolUse},
};

/// Who has said yes to a call that may run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::dialects::codex) enum Consent {
    None,
    OfPolicy,
    OfPerson,
}

pub(super) struct JudgedCall {
    thread: String,
    /// The call as the model made it.
    asked: ToolUse,
    /// The forms in which it may run. There is one more for each hook of the user's that rewrites it.
    cleared: Vec<(ToolUse, Consent)>,
    output: Option<String>,
    is_shown: bool,
}

impl JudgedCall {
    fn as_it_runs(&self) -> ToolUse {
        let rewritten = self.cleared.iter().map(|(call, _)| call).rfind(|call| **call != self.asked);
        rewritten.unwrap_or(&self.asked).clone()
    }

    /// Whether the item is the model's own form of a call that the policy has cleared only in another.
    fn has_lost_rewrite(&self, item: &Value) -> bool {
        let is_as_asked = match &self.asked.action {
            ToolAction::Run { .. } => action_of(item) == self.asked.action,
            ToolAction::Host => item["arguments"] == self.asked.input,
            _ => false,
        };
        let is_same = |call: &ToolUse| match call.action {
            ToolAction::Run { .. } => call.action == self.asked.action,
            _ => call.input == self.asked.input,
        };
        is_as_asked && !self.cleared.iter().any(|(call, _)| is_same(call))
    }
}

impl Threads {
    pub(in crate::dialects::codex) fn call_pending(&mut self, thread: &str, asked: ToolUse) {
        self.judged.entry(asked.tool_use_id.clone()).or_insert_with(|| JudgedCall {
            thread: thread.to_owned(),
            asked,
            cleared: Vec::new(),
            output: None,
            is_shown: false,
        });
    }

    pub(in crate::dialects::codex) fn call_cleared(&mut self, call: ToolUse, consent: Consent) {
        if let Some(judged) = self.judged.get_mut(&call.tool_use_id) {
            judged.cleared.push((call, consent));
        }
    }

    pub(in crate::dialects::codex) fn call_denied(&mut self, call: ToolUse, reason: &str, effects: &mut Effects) {
        self.show(call, ToolStatus::Denied, reason.to_owned(), effects);
    }

    pub(in crate::dialects::codex) fn call_returned(&mut self, id: &str, output: &str) {
        if let Some(judged) = self.judged.get_mut(id).filter(|judged| !judged.is_shown) {
            judged.output = Some(output.to_owned());
        }
    }

    /// Any of its forms may be the one that runs, so the weakest consent counts.
    pub(in crate::dialects::codex) fn consent_to(&self, id: &str) -> Consent {
        let consents = self.judged.get(id).into_iter().flat_map(|judged| &judged.cleared);
        consents.map(|(_, consent)| *consent).min().unwrap_or(Consent::None)
    }

    /// A hook has refused the call. Gives its tool, if the policy has seen it.
    pub(super) fn call_blocked(&mut self, id: &str, reason: String, effects: &mut Effects) -> Option<String> {
        let call = self.judged.get(id)?.asked.clone();
        let tool = call.tool.clone();
        self.show(call, ToolStatus::Denied, reason, effects);
        Some(tool)
    }

    /// Our hook after the tool has run, so any item of the call has come by now.
    pub(super) fn call_finished(&mut self, id: &str, effects: &mut Effects) {
        let Some(judged) = self.judged.get_mut(id) else {
            return;
        };
        let call = judged.as_it_runs();
        let output = judged.output.take().unwrap_or_default();
        // A command has no item only if the sandbox has stopped it at once.
        let status = if call.tool == COMMAND { ToolStatus::Failed } else { ToolStatus::Completed };
        self.show(call, status, output, effects);
        self.judged.remove(id);
    }

    /// Ends the session if a tool starts that the policy has not cleared, since Codex then does not obey our hook.
    pub(super) fn check_clearance(&mut self, id: &str, item: &Value, is_complete: bool, effects: &mut Effects) {
        let tool = item["type"].as_str().unwrap_or_default();
        let is_cleared = match self.judged.get_mut(id) {
            Some(judged) => {
                judged.is_shown = true;
                !judged.cleared.is_empty() && !judged.has_lost_rewrite(item)
            }
            None => {
                !matches!(tool, COMMAND | FILE_CHANGE | MCP_CALL | DYNAMIC_CALL) || self.tools.get_mut(id).is_some()
            }
        };
        if !is_cleared && !is_complete {
            let message = format!("codex began a {tool} that the policy had not allowed, so the session was stopped");
            effects.observe(Observation::Failed(Fault::new(ErrorCode::Unsupported, message)));
        }
    }

    /// Shows the calls of which Codex has said nothing, as it does when one fails before it begins.
    pub(super) fn end_judged_calls(&mut self, thread: &str, effects: &mut Effects) {
        self.judged.retain(|_, judged| judged.thread != thread || !judged.is_shown);
        let is_interrupted = self.is_interrupted(thread);
        // A script can outlast a turn while its call waits for the policy.
        let is_over = |judged: &&JudgedCall| judged.thread == thread && (is_interrupted || !judged.cleared.is_empty());
        let status = if is_interrupted { ToolStatus::Cancelled } else { ToolStatus::Failed };
        for call in Vec::from_iter(self.judged.values().filter(is_over).map(JudgedCall::as_it_runs)) {
            self.show(call, status, "Codex reported no result for this call.".to_owned(), effects);
        }
    }

    fn show(&mut self, call: ToolUse, status: ToolStatus, output: String, effects: &mut Effects) {
        let Some(judged) = self.judged.get_mut(&call.tool_use_id).filter(|judged| !judged.is_shown) else {
            return;
        };
        judged.is_shown = true;
        let thread = judged.thread.clone();
        if self.turns.contains_key(&thread) {
            let author = self.author_in(&thread);
            let result = ToolResult::new(&call.tool_use_id, status, output.into());
            author.report(call.into(), effects);
            author.report(result.into(), effects);
        }
    }
}
