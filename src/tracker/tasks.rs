//! Background tasks.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use super::Tracker;
use crate::messages::{
    Ack, Action, CommandKind, Content, ErrorCode, EventKind, Fault, Feature, OpenTask, TaskContent, TaskEnd, TaskEvent,
    TaskId, TaskKind, TaskOutput, TaskRef, TaskStart, TaskStatus,
};

const OUTPUT_CHARS: usize = 256;
/// How many ended tasks can still be named as the cause of a turn.
const REMEMBERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Tasks {
    live: BTreeMap<TaskId, OpenTask>,
    /// The size of `live` by kind, kept up so that an event costs the same with any number of tasks.
    sizes: [u32; 4],
    /// Endings that will wake the agent. Their tasks stay in `live`, so the counts never touch zero in between.
    held: BTreeMap<TaskId, TaskEnd>,
    pub(super) last_held_at: Option<Instant>,
    /// The live tasks whose results the agent waits for.
    awaited: BTreeSet<TaskId>,
    recently_ended: VecDeque<TaskId>,
}

impl Tasks {
    pub(super) fn count(&self, kind: TaskKind) -> u32 {
        self.sizes[kind as usize]
    }

    pub(super) fn list(&self) -> Vec<OpenTask> {
        self.live.values().cloned().collect()
    }

    pub(super) fn get(&self, id: &TaskId) -> Option<&TaskRef> {
        self.live.get(id).map(|open| &open.task)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub(super) fn wake_expected(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn mark_awaited(&mut self, id: TaskId) {
        if self.live.contains_key(&id) {
            self.awaited.insert(id);
        }
    }

    pub(super) fn forget_awaited(&mut self) {
        self.awaited.clear();
    }

    pub(super) fn awaited(&self) -> Vec<TaskId> {
        self.awaited.iter().cloned().collect()
    }

    /// Whether a subagent is still at work.
    pub(super) fn has_running_agent(&self) -> bool {
        let ended = self.held.values().filter(|end| end.task.kind == TaskKind::Agent).count();
        self.count(TaskKind::Agent) as usize > ended
    }

    pub(super) fn was_announced(&self, id: &TaskId) -> bool {
        self.live.contains_key(id) || self.recently_ended.contains(id)
    }
}

fn last_chars(text: &str) -> String {
    let start = text.char_indices().rev().nth(OUTPUT_CHARS - 1).map_or(0, |(index, _)| index);
    text[start..].to_owned()
}

impl Tracker {
    pub(super) fn task_started(&mut self, start: TaskStart) {
        if !self.tasks.live.contains_key(&start.task.id) {
            let task = &start.task;
            self.tasks.sizes[task.kind as usize] += 1;
            self.tasks.live.insert(task.id.clone(), start.clone().into());
            self.out.emit(None, EventKind::TaskStart(start));
        }
    }

    pub(super) fn task_ended(
        &mut self,
        id: &TaskId,
        status: TaskStatus,
        exit_code: Option<i32>,
        output: Option<TaskOutput>,
        wakes: bool,
    ) {
        let Some(task) = self.tasks.get(id).cloned() else {
            return;
        };
        self.report_unseen_orphans();
        let output = match output {
            Some(TaskOutput::Text(text)) if task.kind != TaskKind::Agent => Some(last_chars(&text)),
            _ => None,
        };
        let end = TaskEnd { task, status, exit_code, output };
        if wakes {
            self.tasks.held.insert(id.clone(), end);
            self.tasks.last_held_at = Some(self.now);
        } else {
            self.end_task(end);
        }
    }

    /// A subagent that is no live task is one that the running turn waits for.
    pub(super) fn task_content(&mut self, id: TaskId, tool_use_id: Option<String>, content: Content) {
        if let Content::ToolResult(result) = &content {
            self.report_unseen_orphans();
            self.turns.with_running(|running| running.note_changes(result));
        }
        let (task, turn) = match (self.tasks.get(&id), self.turns.running_ref()) {
            (Some(task), _) => (task.clone(), None),
            (None, Some(turn)) => (TaskRef { id, kind: TaskKind::Agent }, Some(turn)),
            (None, None) => return,
        };
        if let Some(event) = TaskContent::of(content) {
            self.out.emit(turn, EventKind::TaskEvent(Box::new(TaskEvent { task, tool_use_id, event })));
        }
    }

    pub(super) fn stop_task(&mut self, id: TaskId) -> Result<(), Fault> {
        let task = self.tasks.get(&id).ok_or_else(|| Fault::new(ErrorCode::NotOpen, format!("no task '{id}'")))?;
        if !self.has(Feature::StopTask) {
            let message = format!("this agent cannot be told to stop task '{id}'; submit a prompt that asks it to");
            return Err(Fault::new(ErrorCode::Unsupported, message));
        }
        self.out.emit(None, Ack { task: Some(task.clone()), ..Ack::of(CommandKind::StopTask) }.into());
        if !self.tasks.held.contains_key(&id) {
            self.out.actions.push(Action::StopTask(id));
        }
        Ok(())
    }

    pub(super) fn release_held_tasks(&mut self) {
        for end in std::mem::take(&mut self.tasks.held).into_values() {
            self.end_task(end);
        }
    }

    pub(super) fn end_all_tasks(&mut self) {
        self.release_held_tasks();
        for OpenTask { task, .. } in self.tasks.list() {
            self.end_task(TaskEnd { task, status: TaskStatus::Failed, exit_code: None, output: None });
        }
    }

    fn end_task(&mut self, end: TaskEnd) {
        self.cancel_calls_of_task(&end.task.id);
        self.close_requests_of_task(&end.task);
        let tasks = &mut self.tasks;
        tasks.live.remove(&end.task.id);
        tasks.held.remove(&end.task.id);
        tasks.awaited.remove(&end.task.id);
        tasks.sizes[end.task.kind as usize] -= 1;
        tasks.recently_ended.truncate(REMEMBERED - 1);
        tasks.recently_ended.push_front(end.task.id.clone());
        self.out.emit(None, EventKind::TaskEnd(end));
    }
}
