//! A session's events as `session/update` notifications.

mod content;
mod text;
mod tool_calls;

use std::collections::HashMap;

use serde::Serialize;

use self::{
    text::{Text, Voice},
    tool_calls::{OpenCall, Owner},
};
use super::{handshake::Editor, output::Output};
use crate::{
    dialects::acp::protocol::{Chunk, Cost, PlanEntry, SessionUpdate},
    messages::{ContextUse, Event, EventKind, Outcome, PlanItem, PlanStatus, TurnEnd},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a> {
    session_id: &'a str,
    update: &'a SessionUpdate,
}

pub(super) struct Updates {
    pub(super) session_id: String,
    output: Output,
    editor: Editor,
    text: Text,
    /// The calls that the editor shows as unfinished, by their ids.
    open_calls: HashMap<String, OpenCall>,
    cost_usd: Option<f64>,
    deferred_warnings: Vec<String>,
}

impl Updates {
    pub(super) fn new(output: Output, editor: Editor) -> Self {
        Self {
            session_id: String::new(),
            output,
            editor,
            text: Text::default(),
            open_calls: HashMap::new(),
            cost_usd: None,
            deferred_warnings: Vec::new(),
        }
    }

    /// Shows an event. Text is held until [`flush_text`](Self::flush_text), or the next update of another kind.
    pub(super) fn show(&mut self, event: Event) {
        match event.kind {
            EventKind::TextDelta { text } => self.add_delta(Voice::Answer, &text),
            EventKind::ThinkingDelta { text } => self.add_delta(Voice::Thought, &text),
            EventKind::Text { text } => self.add_block(Voice::Answer, &text),
            EventKind::Thinking { text } => self.add_block(Voice::Thought, &text),
            EventKind::ToolUse(call) => self.call_began(*call, Owner::Turn),
            EventKind::ToolResult(result) => self.call_ended(&result),
            EventKind::TaskStart(start) => self.task_began(start),
            EventKind::TaskEvent(inner) => self.subagent_worked(*inner, event.turn.is_some()),
            EventKind::TaskEnd(end) => self.task_ended(end),
            EventKind::Plan { items } => {
                self.send(SessionUpdate::Plan { entries: items.into_iter().map(plan_entry).collect() });
            }
            EventKind::TurnEnd(end) => self.turn_ended(&end),
            EventKind::Notice(notice) => self.warn(notice.text),
            EventKind::Error(fault) => self.warn(fault.message),
            EventKind::Ack(ack) if !ack.altered.is_empty() => {
                self.warn(format!("left out of the prompt: {}", ack.altered.join(", ")));
            }
            _ => {}
        }
    }

    /// Shows an event of a saved conversation.
    pub(super) fn replay(&mut self, event: Event) {
        match event.kind {
            EventKind::Ack(ack) => {
                if let Some(prompt) = ack.prompt {
                    self.begin_answer();
                    self.send(SessionUpdate::UserMessageChunk(Chunk::text(prompt)));
                }
            }
            // It says only that the last turn has no saved end.
            EventKind::Error(_) => {}
            _ => self.show(event),
        }
        self.flush_text();
    }

    pub(super) fn send(&mut self, update: SessionUpdate) {
        self.flush_text();
        self.write(&update);
    }

    fn write(&self, update: &SessionUpdate) {
        self.output.notify("session/update", &Notification { session_id: &self.session_id, update });
    }

    /// Tells the person something that is not the agent's answer. An editor without notices shows it as a thought.
    pub(super) fn warn(&mut self, text: String) {
        if self.editor.has_notices {
            self.send(SessionUpdate::Notice { severity: "warning".to_owned(), title: text });
        } else {
            self.add_remark(&text);
        }
    }

    /// Keeps a warning until the editor is sure to know the session.
    pub(super) fn defer_warning(&mut self, text: String) {
        self.deferred_warnings.push(text);
    }

    pub(super) fn show_deferred_warnings(&mut self) {
        for text in std::mem::take(&mut self.deferred_warnings) {
            self.warn(text);
        }
    }

    fn turn_ended(&mut self, end: &TurnEnd) {
        self.text.forget_streamed();
        if end.outcome != Outcome::Success {
            self.fail_calls_of(&Owner::Turn);
        }
        if let Some(cost) = end.usage.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
        if let Some(ContextUse { used, limit: Some(size) }) = end.context {
            let cost = self.cost_usd.map(|amount| Cost { amount, currency: "USD".to_owned() });
            self.send(SessionUpdate::UsageUpdate { used, size, cost });
        }
    }
}

fn plan_entry(item: PlanItem) -> PlanEntry {
    let status = match item.status {
        PlanStatus::InProgress => "in_progress",
        PlanStatus::Completed => "completed",
        PlanStatus::Pending | PlanStatus::Unknown => "pending",
    };
    PlanEntry { content: item.text, priority: "medium".to_owned(), status: status.to_owned() }
}
