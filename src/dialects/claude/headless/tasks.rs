//! Background tasks, and which of their endings Claude has yet to react to.

use std::collections::{HashMap, VecDeque};

use super::line::TaskNews;
use crate::{
    dialects::{
        Effects,
        claude::{content::exit_code_in, notification::Notification},
    },
    messages::{Observation, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus, ToolUse},
};

#[derive(Debug, Default)]
pub(super) struct Tasks {
    /// The calls that could still become tasks, by their ids: the tool, and its command.
    calls: HashMap<String, (String, Option<String>)>,
    live: HashMap<String, Task>,
    /// Oldest first. Each wakes a turn, unless the running one takes it in.
    unheard: VecDeque<Notification>,
}

#[derive(Debug)]
struct Task {
    start: TaskStart,
    /// A long call is a task to Claude from its third second, and to us only once the turn stops waiting for it.
    is_in_background: bool,
    parent: Option<String>,
    /// A subagent that has stopped only until its own tasks end.
    is_paused: bool,
}

impl Tasks {
    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty() && self.unheard.is_empty()
    }

    pub(super) fn called(&mut self, call: &ToolUse) {
        let command = call.input["command"].as_str().map(str::to_owned);
        self.calls.insert(call.tool_use_id.clone(), (call.tool.clone(), command));
    }

    /// Gives the call's tool, unless it has become a task.
    pub(super) fn returned(&mut self, tool_use_id: &str) -> Option<String> {
        self.calls.remove(tool_use_id).map(|(tool, _)| tool)
    }

    pub(super) fn started(&mut self, news: TaskNews, effects: &mut Effects) {
        // A subagent can be sent back to work before its last ending has been heard.
        self.heard(&TaskId(news.task_id.clone()), effects);
        let (tool, command) = news.tool_use_id.and_then(|id| self.calls.remove(&id)).unwrap_or_default();
        let kind = match news.task_type.as_str() {
            _ if tool == "Monitor" => TaskKind::Monitor,
            "local_bash" => TaskKind::Shell,
            other if other.ends_with("_agent") || other.ends_with("_workflow") => TaskKind::Agent,
            _ => TaskKind::Unknown,
        };
        let start =
            TaskStart { task: TaskRef { id: TaskId(news.task_id.clone()), kind }, summary: news.description, command };
        let task = Task { start, is_in_background: false, parent: news.parent_task_id, is_paused: false };
        self.live.insert(news.task_id.clone(), task);
        if news.is_backgrounded != Some(false) {
            self.backgrounded(&news.task_id, effects);
        }
    }

    pub(super) fn backgrounded(&mut self, id: &str, effects: &mut Effects) {
        if let Some(task) = self.live.get_mut(id).filter(|task| !task.is_in_background) {
            task.is_in_background = true;
            effects.observe(Observation::TaskStarted(task.start.clone()));
        }
    }

    pub(super) fn ended(&mut self, news: TaskNews, effects: &mut Effects) {
        let has_children = self.live.values().any(|task| task.parent.as_ref() == Some(&news.task_id));
        let Some(task) = self.live.get_mut(&news.task_id) else {
            return;
        };
        let status = Notification::status(&news.status).unwrap_or(TaskStatus::Failed);
        task.is_paused = has_children && status == TaskStatus::Completed && !news.summary_is_report;
        let notification = Notification {
            task: TaskId(news.task_id.clone()),
            status: Some(status).filter(|_| !task.is_paused),
            exit_code: exit_code_in(&news.summary).filter(|_| task.start.task.kind != TaskKind::Agent),
            output_file: news.output_file.map(Into::into),
        };
        // A subagent's own task wakes that subagent, which is still counted.
        let is_told = status != TaskStatus::Stopped || task.start.task.kind == TaskKind::Agent;
        let wakes = task.is_in_background && task.parent.is_none() && is_told;
        if let Some(ending) = notification.ending(wakes) {
            self.live.remove(&news.task_id);
            effects.observe(ending);
        }
        self.unheard.extend(wakes.then_some(notification));
    }

    /// A paused subagent that Claude no longer lists will not report again.
    pub(super) fn listed(&mut self, is_listed: impl Fn(&str) -> bool, effects: &mut Effects) {
        for (id, _) in self.live.extract_if(|id, task| task.is_paused && !is_listed(id)) {
            let status = TaskStatus::Completed;
            effects.observe(Observation::TaskEnded {
                id: TaskId(id),
                status,
                exit_code: None,
                output: None,
                wakes: false,
            });
        }
    }

    pub(super) fn heard(&mut self, id: &TaskId, effects: &mut Effects) {
        let place = self.unheard.iter().position(|notification| notification.task == *id);
        if let Some(ending) = place.and_then(|place| self.unheard.remove(place)?.ending(false)) {
            effects.observe(ending);
        }
    }

    /// Claude has nothing queued, so no turn will follow any of them.
    pub(super) fn all_heard(&mut self, effects: &mut Effects) {
        self.unheard
            .drain(..)
            .filter_map(|notification| notification.ending(false))
            .for_each(|ending| effects.observe(ending));
    }

    /// The task behind a turn that Claude begins by itself. A monitor's event is not announced, so it is named
    /// only when there is one monitor.
    pub(super) fn take_cause(&mut self, effects: &mut Effects) -> Option<TaskId> {
        if let Some(id) = self.unheard.front().map(|notification| notification.task.clone()) {
            self.heard(&id, effects);
            return Some(id);
        }
        let mut monitors =
            self.live.values().map(|task| &task.start.task).filter(|task| task.kind == TaskKind::Monitor);
        monitors.next().filter(|_| monitors.next().is_none()).map(|task| task.id.clone())
    }
}
