//! Background tasks, as tool results and Claude's notifications tell of them.

use serde_json::Value;

use super::Transcript;
use crate::{
    dialects::{
        Effects,
        claude::{
            notification::Notification,
            tui::{
                entry::Entry,
                tool_outcome::{ToolOutcome, backgrounded_call},
            },
        },
    },
    messages::{NoticeKind, Observation, TaskKind, TaskRef, TaskStart, TaskStatus, ToolResult},
};

impl Transcript {
    /// Reports the task that a call has started or ended.
    pub(super) fn task_in_result(
        &mut self,
        tool: &str,
        input: &Value,
        result: &ToolResult,
        outcome: &ToolOutcome,
        effects: &mut Effects,
    ) {
        let moved_call = backgrounded_call(&result.content);
        if let Some(task) = outcome.launched(tool).or(moved_call.clone()) {
            // The model was waiting for it, and Claude moved it to the background.
            let awaited = (moved_call.is_some() || outcome.has_timed_out()).then(|| task.id.clone());
            self.live_tasks.insert(task.id.clone());
            let field = |name| input.get(name).and_then(Value::as_str).map(str::to_owned);
            let start =
                TaskStart { summary: field("description"), ..TaskStart::new(task).with_command(field("command")) };
            effects.observe(Observation::TaskStarted(start));
            if let Some(id) = awaited {
                effects.observe(Observation::TaskAwaited(id));
            }
        } else if let Some(id) = outcome.stopped(tool) {
            self.live_tasks.remove(&id);
            let wakes = outcome.stopped_an_agent();
            if wakes {
                self.stopped.insert(id.clone());
            }
            let status = TaskStatus::Stopped;
            effects.observe(Observation::TaskEnded { id, status, exit_code: None, output: None, wakes });
        } else if let Some(ended) = outcome.found_ended(tool) {
            effects.observe(ended);
        }
    }

    /// Claude puts off the check of a goal while tasks run, so the work is not done until they are.
    pub(super) fn await_tasks_of_goal(&self, effects: &mut Effects) {
        for id in self.live_tasks.iter().filter(|_| self.has_open_goal) {
            effects.observe(Observation::TaskAwaited(id.clone()));
        }
    }

    pub(super) fn notification(&self, text: &str) -> Option<Notification> {
        let mut notification = Notification::parse(text)?;
        if notification.status == Some(TaskStatus::Killed) && self.stopped.contains(&notification.task) {
            notification.status = Some(TaskStatus::Stopped);
        }
        Some(notification)
    }

    /// A notification is queued when its task ends, and removed if the running turn takes it in.
    pub(super) fn queue_operation(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        let text = entry.content.first_text();
        let Some(notification) = self.notification(text).filter(|_| !self.is_expected(text)) else {
            return;
        };
        let wakes = entry.operation == "enqueue";
        let Some(ended) = notification.ending(wakes) else {
            return;
        };
        self.live_tasks.remove(&notification.task);
        if wakes {
            if let Some(word) = Notification::unknown_status(text) {
                let task = &notification.task;
                effects.notice(NoticeKind::Warning, format!("task '{task}' ended with the unknown status \"{word}\""));
            }
            // The tracker ignores this if the launch was seen.
            let kind = if self.subagents.knows(&notification.task) { TaskKind::Agent } else { TaskKind::Unknown };
            let task = TaskRef { id: notification.task, kind };
            effects.observe(Observation::TaskStarted(TaskStart::new(task)));
        }
        effects.observe(ended);
    }
}
