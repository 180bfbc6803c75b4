//! The entries that hold what the model says and does, and what its tools return.

use super::{Transcript, TuiTurn};
use crate::{
    dialects::{
        Effects,
        claude::{content::StopReason, tools::Caller, tui::entry::Entry},
    },
    messages::{Content, Observation, Resolution, ToolResult, ToolUse},
};

impl Transcript {
    pub(super) fn user(&mut self, mut entry: Entry<'_>, effects: &mut Effects) {
        let text = entry.message.content.first_text();
        if text.starts_with("[Request interrupted by user") && !entry.is_meta {
            return self.end_at_interruption(effects);
        }
        if let Some(turn) = &mut self.turn {
            if entry.is_meta {
                turn.answer.note_request(text, effects);
            }
            // A Stop hook has sent the model back to work.
            if text.starts_with("Stop hook feedback") {
                turn.answered = false;
            }
        }
        self.command_output(text, effects);
        for content in std::mem::take(&mut entry.message.content).into_content() {
            if let Content::ToolResult(result) = content {
                self.tool_returned(result, &entry, effects);
                // An entry's report is that of its first result.
                entry.tool_use_result = None;
            }
        }
    }

    fn tool_returned(&mut self, mut result: Box<ToolResult>, entry: &Entry<'_>, effects: &mut Effects) {
        let id = result.tool_use_id.clone();
        let is_interrupted = self.turn.as_ref().is_some_and(|turn| turn.interrupted);
        self.tools.describe_result(&mut result, &entry.evidence(is_interrupted), effects);
        let call = self.turn.as_mut().and_then(|turn| {
            turn.running_calls.retain(|call| call.tool_use_id != id);
            turn.open_calls.extract_if(.., |call| call.tool_use_id == id).next()
        });
        let (tool, input) = call.map(|call| (call.tool, call.input)).unwrap_or_default();
        // Headless Claude marks no turn's end, and a structured answer is the last thing in its turn.
        if let Some(turn) = self.turn.as_mut().filter(|_| self.is_recording && tool == "StructuredOutput") {
            turn.answered = !result.is_error;
        }
        self.schedule.tool_returned(&tool, &result, entry.tool_use_result, effects);
        let outcome = if result.is_error { Default::default() } else { entry.tool_outcome() };
        self.task_in_result(&tool, &input, &result, &outcome, effects);
        if entry.tool_denial_kind.is_some() && self.turn.is_some() && !is_interrupted {
            effects.observe(Observation::Denied(tool));
        }
        // A question is known by its call, and its result is the proof that the answer arrived.
        let reason = if result.is_error { Resolution::Error } else { Resolution::Answered };
        effects.observe(Observation::InputClosed { key: id.clone(), reason });
        effects.observe(Observation::Content(Content::ToolResult(result)));
        if let Some(subagent) = outcome.subagent().filter(|subagent| self.live_tasks.contains(subagent)) {
            self.subagent_went_on(&subagent, Some(id), effects);
        }
    }

    pub(super) fn assistant(&mut self, entry: Entry<'_>, effects: &mut Effects) {
        if entry.is_api_error_message {
            return self.end_at_api_error(&entry, effects);
        }
        let message = entry.message;
        if message.is_synthetic() || (self.turn.is_none() && self.drops_stragglers) {
            return;
        }
        let turn = self.turn.get_or_insert_with(|| {
            effects.observe(Observation::TurnOpened { caused_by: None });
            TuiTurn::default()
        });
        self.resets_at = None;
        turn.has_output = true;
        turn.halt = None;
        turn.stop_reason.clone_from(&message.stop_reason);
        turn.answered = match message.stop_reason.as_deref() {
            Some(reason) => matches!(reason.parse(), Ok(StopReason::EndTurn | StopReason::StopSequence)),
            // An older Claude records a block before it knows why the reply stops. Text that nothing follows is the answer.
            None => self.is_recording && !entry.is_aborted_mid_stream && message.content.ends_with_text(),
        };
        effects.observe(Observation::Used(turn.usage_counter.read(&message)));
        if let Some(context) = message.context_use() {
            effects.observe(Observation::Context(context));
        }
        if let Some(model) = message.model {
            effects.observe(Observation::Model(model));
        }
        for mut content in message.content.into_content() {
            match &mut content {
                Content::ToolUse(call) => {
                    self.tools.describe_call(call, Caller::Conversation);
                    turn.open_calls.push(ToolUse::clone(call));
                }
                Content::Text(block) if self.streams => turn.deltas.complete(block, effects),
                _ => {}
            }
            turn.answer.note(&content);
            effects.observe(Observation::Content(content));
        }
    }
}
