//! The agent's updates. Its chunks are joined into whole blocks of text and reasoning.

use std::time::Instant;

use super::{Client, turn::LastStep};
use crate::{
    dialects::{
        Effects,
        acp::protocol::{Chunk, ContentBlock, PlanEntry, SessionNotification, SessionUpdate},
    },
    messages::{Content, ContextUse, NoticeKind, Observation, PlanItem, PlanStatus},
};

/// What Gemini puts before a thought that has no subject.
const EMPTY_HEADING: &str = "****\n";
/// How a remark begins that tells of a failed request to the model.
pub(super) const ERROR_REMARK: &str = "Error: ";

/// The chunks since the last whole block.
#[derive(Default)]
pub(super) struct Block {
    pub(super) text: String,
    pub(super) is_thought: bool,
    message_id: Option<String>,
}

impl Block {
    pub(super) fn close(&mut self, effects: &mut Effects) {
        let Self { text, is_thought, .. } = std::mem::take(self);
        if !text.is_empty() {
            let content = if is_thought { Content::Thinking(text) } else { Content::Text(text) };
            effects.observe(Observation::Content(content));
        }
    }
}

impl Client {
    pub(super) fn update(&mut self, notification: SessionNotification, now: Instant, effects: &mut Effects) {
        effects.observe(Observation::Activity);
        if let SessionUpdate::AvailableCommandsUpdate { available_commands } = notification.update {
            self.commands = available_commands.into_iter().map(|command| command.name).collect();
            return;
        }
        // Before the session is ready, the updates replay a conversation that is being loaded.
        if !self.is_ready || notification.session_id != self.session_id {
            return;
        }
        match notification.update {
            SessionUpdate::AgentMessageChunk(chunk) => self.chunk(chunk, false, now, effects),
            SessionUpdate::AgentThoughtChunk(chunk) => self.chunk(chunk, true, now, effects),
            SessionUpdate::ToolCall(call) => {
                self.notice_work(now, effects);
                self.release_cancel(now, effects);
                self.tool_reported(*call, effects);
            }
            SessionUpdate::ToolCallUpdate(call) => self.tool_reported(*call, effects),
            SessionUpdate::Plan { entries } => {
                effects.observe(Observation::Plan(entries.into_iter().map(plan_item).collect()));
            }
            SessionUpdate::UsageUpdate { used, size, cost } => {
                if used > 0 && !self.profile.reports_context_late {
                    effects.observe(Observation::Context(ContextUse::new(used, Some(size).filter(|size| *size > 0))));
                }
                self.totals.cost_reported(cost, effects);
            }
            _ => {}
        }
        self.heard(now);
    }

    fn chunk(&mut self, chunk: Chunk, is_thought: bool, now: Instant, effects: &mut Effects) {
        let meta = chunk.meta.unwrap_or_default();
        self.request_counted(&meta["usage"], effects);
        let ContentBlock::Text { mut text } = chunk.content else {
            let text = format!("{} sent a part of a reply that is not text, which is left out", self.profile.name);
            return effects.notice(NoticeKind::Warning, text);
        };
        if is_thought && text.starts_with(EMPTY_HEADING) {
            text.drain(..EMPTY_HEADING.len());
        }
        // Qwen marks a subagent's text and its own report of a task in these ways. Neither is a part of the answer.
        let reports_task = meta["source"] == "background_task_completed" || meta["source"] == "background_notification";
        if text.is_empty() || meta["parentToolCallId"].is_string() || reports_task {
            return;
        }
        self.notice_work(now, effects);
        self.release_cancel(now, effects);
        let Some(turn) = &mut self.turn else {
            return effects.notice(NoticeKind::Warning, format!("{} said outside a turn: {text}", self.profile.name));
        };
        if meta["retry"] == true && is_thought {
            // Gemini begins its reply again.
            turn.block = Block::default();
            return effects.notice(NoticeKind::Retry, text);
        }
        if let Some(remark) = turn.remark.take() {
            report_remark(remark, effects);
        }
        if !is_thought && self.profile.remark_prefixes.iter().any(|prefix| text.starts_with(prefix)) {
            turn.removed_remarks.push(text.clone());
            if !text.starts_with(ERROR_REMARK) && text.to_lowercase().contains("retrying") {
                // The reply begins again, so what has come of it is no part of the answer.
                turn.block.close(effects);
                return effects.notice(NoticeKind::Retry, text.trim());
            }
            turn.remark = Some(text);
            return;
        }

        if turn.block.is_thought != is_thought || turn.block.message_id != chunk.message_id {
            turn.block.close(effects);
            turn.block.is_thought = is_thought;
            turn.block.message_id = chunk.message_id;
        }
        turn.block.text += &text;
        turn.last_step = if is_thought { LastStep::Thought } else { LastStep::Text };
        if self.setup.deltas {
            let delta = if is_thought { Content::ThinkingDelta(text) } else { Content::TextDelta(text) };
            effects.observe(Observation::Content(delta));
        }
    }
}

/// Copilot also names each file that it writes, which the call's own events tell better.
pub(super) fn report_remark(remark: String, effects: &mut Effects) {
    if !remark.starts_with("Info: /") && remark != "Info: Operation cancelled by user" {
        effects.notice(NoticeKind::Warning, remark);
    }
}

fn plan_item(entry: PlanEntry) -> PlanItem {
    let status = match entry.status.as_str() {
        "in_progress" => PlanStatus::InProgress,
        "completed" => PlanStatus::Completed,
        _ => PlanStatus::Pending,
    };
    PlanItem::new(entry.content, status)
}
