//! Background tasks, and which of their endings Claude has yet to react to.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    line::TaskLine,
    values::{TaskState, TaskType},
};
use crate::{
    dialects::{
        Effects,
        claude::{content::exit_code_in, notification::Notification},
    },
    messages::{Observation, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus, ToolUse},
};

#[derive(Debug, Default)]
pub(super) struct Tasks {
    /// The calls that could still become tasks, by their ids.
    calls: HashMap<String, Call>,
    live: HashMap<String, Task>,
    /// Oldest first. Each wakes a turn, unless the running one takes it in.
    unheard: VecDeque<Notification>,
    /// The ids in Claude's last list of background tasks.
    listed: HashSet<String>,
}

#[derive(Debug, Default)]
struct Call {
    tool: String,
    command: Option<String>,
    /// The model waits for its result, rather than having asked for the background.
    is_awaited: bool,
}

#[derive(Debug)]
struct Task {
    start: TaskStart,
    /// A long call is a task to Claude from its third second, and to us only once the turn stops waiting for it.
    is_in_background: bool,
    parent: Option<String>,
    /// The call that launched it.
    tool_use_id: Option<String>,
    /// A subagent that has stopped only until its own tasks end.
    is_paused: bool,
    /// Claude's own housekeeping, which is not counted.
    is_ambient: bool,
    /// Claude has suspended it, and lists it again when it goes on.
    is_suspended: bool,
    is_awaited: bool,
    /// The client or the model has asked for it to be stopped.
    is_stop_requested: bool,
    /// Whether the tracker knows of it.
    is_announced: bool,
    /// Its last state that Claude has told, if that is an ending.
    ended_as: Option<TaskStatus>,
}

impl Task {
    fn new(start: TaskStart) -> Self {
        Self {
            start,
            is_in_background: false,
            parent: None,
            tool_use_id: None,
            is_paused: false,
            is_ambient: false,
            is_suspended: false,
            is_awaited: false,
            is_stop_requested: false,
            is_announced: false,
            ended_as: None,
        }
    }

    /// Tells the tracker of it, once it is work in the background.
    fn announce(&mut self, effects: &mut Effects) {
        if self.is_in_background && !self.is_ambient && !self.is_announced {
            self.is_announced = true;
            effects.observe(Observation::TaskStarted(self.start.clone()));
            if self.is_awaited {
                effects.observe(Observation::TaskAwaited(self.start.task.id.clone()));
            }
        }
    }
}

fn kind_of(task_type: &str) -> TaskKind {
    match task_type.parse() {
        Ok(TaskType::LocalBash) => TaskKind::Shell,
        Ok(TaskType::LocalAgent | TaskType::RemoteAgent | TaskType::LocalWorkflow) => TaskKind::Agent,
        Ok(TaskType::MonitorMcp | TaskType::MonitorWs) => TaskKind::Monitor,
        // A teammate lives on when it is idle, so it must not hold a run as a subagent does.
        Ok(TaskType::InProcessTeammate | TaskType::McpTask | TaskType::Dream) | Err(_) => TaskKind::Unknown,
    }
}

/// `None` for a state that is no ending.
fn ending_status(state: &str) -> Option<TaskStatus> {
    match state.parse().ok()? {
        TaskState::Pending | TaskState::Running | TaskState::Paused => None,
        TaskState::Completed => Some(TaskStatus::Completed),
        TaskState::Failed => Some(TaskStatus::Failed),
        TaskState::Killed => Some(TaskStatus::Killed),
        TaskState::Stopped => Some(TaskStatus::Stopped),
    }
}

impl Tasks {
    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty() && self.unheard.is_empty()
    }

    /// Whether a task is live that may keep Claude in its running state.
    pub(super) fn has_subagent(&self) -> bool {
        self.live.values().any(|task| matches!(task.start.task.kind, TaskKind::Agent | TaskKind::Unknown))
    }

    /// The task that a subagent's work belongs to: the nearest in the background, from that subagent upwards.
    /// With none in the background, it is the subagent itself.
    pub(super) fn task_of(&self, agent_id: Option<String>, launching_call: &str) -> TaskId {
        let launched = || self.live.iter().find(|(_, task)| task.tool_use_id.as_deref() == Some(launching_call));
        let id = agent_id.or_else(|| launched().map(|(id, _)| id.clone())).unwrap_or_else(|| launching_call.to_owned());
        let lineage = std::iter::successors(self.live.get(&id), |task| self.live.get(task.parent.as_ref()?));
        let in_background = lineage.take(self.live.len()).find(|task| task.is_announced);
        in_background.map_or(TaskId(id), |task| task.start.task.id.clone())
    }

    pub(super) fn stop_requested(&mut self, id: &str) {
        if let Some(task) = self.live.get_mut(id) {
            task.is_stop_requested = true;
        }
    }

    pub(super) fn called(&mut self, call: &ToolUse) {
        if call.tool == "TaskStop"
            && let Some(id) = call.input["task_id"].as_str().or(call.input["shell_id"].as_str())
        {
            self.stop_requested(id);
        }
        let command = call.input["command"].as_str().map(str::to_owned);
        let background = &call.input["run_in_background"];
        let is_awaited = *background != true && *background != "true";
        self.calls.insert(call.tool_use_id.clone(), Call { tool: call.tool.clone(), command, is_awaited });
    }

    /// Gives the call's tool, unless it has become a task.
    pub(super) fn returned(&mut self, tool_use_id: &str) -> Option<String> {
        self.calls.remove(tool_use_id).map(|call| call.tool)
    }

    pub(super) fn started(&mut self, line: TaskLine, effects: &mut Effects) {
        // A subagent can be sent back to work before its last ending has been heard.
        self.heard(&TaskId(line.task_id.clone()), effects);
        let call = line.tool_use_id.as_ref().and_then(|id| self.calls.remove(id)).unwrap_or_default();
        let kind = if call.tool == "Monitor" { TaskKind::Monitor } else { kind_of(&line.task_type) };
        let is_one_call = kind == TaskKind::Shell || line.task_type.parse() == Ok(TaskType::McpTask);
        let reference = TaskRef { id: TaskId(line.task_id.clone()), kind };
        let mut task = Task {
            is_in_background: line.is_backgrounded != Some(false),
            is_ambient: line.ambient,
            // A subagent waits for its own calls, and is counted meanwhile.
            is_awaited: call.is_awaited && is_one_call && line.parent_task_id.is_none(),
            parent: line.parent_task_id,
            tool_use_id: line.tool_use_id,
            ..Task::new(TaskStart { summary: line.description, ..TaskStart::new(reference).with_command(call.command) })
        };
        task.announce(effects);
        self.live.insert(line.task_id, task);
    }

    pub(super) fn updated(&mut self, line: &TaskLine, effects: &mut Effects) {
        effects.observe(Observation::Activity);
        if let Some(task) = self.live.get_mut(&line.task_id) {
            task.is_in_background |= line.patch["is_backgrounded"] == true;
            if let Some(state) = line.patch["status"].as_str() {
                task.ended_as = ending_status(state);
                task.is_suspended = state.parse() == Ok(TaskState::Paused);
            }
            task.announce(effects);
        }
    }

    /// Counts a hook that runs in the background.
    pub(super) fn hook_started(&mut self, id: &str, name: &str, is_awaited: bool, effects: &mut Effects) {
        let reference = TaskRef { id: id.into(), kind: TaskKind::Shell };
        let start = TaskStart { summary: Some(format!("the {name} hook")), ..TaskStart::new(reference) };
        let mut task = Task { is_in_background: true, is_awaited, ..Task::new(start) };
        task.announce(effects);
        self.live.insert(id.to_owned(), task);
    }

    pub(super) fn hook_ended(
        &mut self,
        id: &str,
        status: TaskStatus,
        exit_code: Option<i32>,
        wakes: bool,
        effects: &mut Effects,
    ) {
        if self.live.remove(id).is_some() {
            self.report(
                Notification { task: id.into(), status: Some(status), exit_code, output_file: None },
                wakes,
                effects,
            );
        }
    }

    /// Says that Claude waits for all its background work. Returns whether it has any.
    pub(super) fn await_all(&self, effects: &mut Effects) -> bool {
        let live = self.live.values().filter(|task| task.is_announced).map(|task| &task.start.task.id);
        let mut has_any = false;
        for id in live.chain(self.unheard.iter().map(|notification| &notification.task)) {
            effects.observe(Observation::TaskAwaited(id.clone()));
            has_any = true;
        }
        has_any
    }

    fn report(&mut self, notification: Notification, wakes: bool, effects: &mut Effects) {
        if let Some(ending) = notification.ending(wakes) {
            effects.observe(ending);
        }
        self.unheard.extend(wakes.then_some(notification));
    }

    pub(super) fn ended(&mut self, line: TaskLine, effects: &mut Effects) {
        let has_children = self.live.values().any(|task| task.parent.as_ref() == Some(&line.task_id));
        let Some(task) = self.live.get_mut(&line.task_id) else {
            return;
        };
        let status = ending_status(&line.status).unwrap_or(TaskStatus::Failed);
        task.is_paused = has_children && status == TaskStatus::Completed && !line.summary_is_report;
        let notification = Notification {
            task: TaskId(line.task_id.clone()),
            status: Some(status).filter(|_| !task.is_paused),
            exit_code: exit_code_in(&line.summary).filter(|_| task.start.task.kind != TaskKind::Agent),
            output_file: line.output_file.map(Into::into),
        };
        // The model is told when Claude itself stops a command, as at its time limit.
        let is_told =
            status != TaskStatus::Stopped || !task.is_stop_requested || task.start.task.kind == TaskKind::Agent;
        // A subagent's own task wakes that subagent, which is still counted.
        let wakes = task.is_announced && task.parent.is_none() && is_told;
        if !task.is_paused {
            self.live.remove(&line.task_id);
        }
        self.report(notification, wakes, effects);
    }

    /// Takes Claude's list of background tasks. A task leaves it after its notification, if it has one at all.
    pub(super) fn listed(&mut self, tasks: &[TaskLine], waiting: &[String], effects: &mut Effects) {
        for line in tasks {
            if let Some(task) = self.live.get_mut(&line.task_id) {
                task.is_ambient = line.ambient;
                task.announce(effects);
            }
        }
        let listed = HashSet::from_iter(tasks.iter().map(|line| &line.task_id).chain(waiting).cloned());
        let was_listed = std::mem::replace(&mut self.listed, listed);
        let is_gone = |id: &String, task: &mut Task| {
            !self.listed.contains(id) && (task.is_paused || (was_listed.contains(id) && !task.is_suspended))
        };
        for (id, task) in Vec::from_iter(self.live.extract_if(is_gone)) {
            let status =
                if task.is_paused { TaskStatus::Completed } else { task.ended_as.unwrap_or(TaskStatus::Killed) };
            // Nothing says that no turn will follow, so it is counted until Claude is idle.
            let wakes = task.is_announced && !task.is_paused && task.parent.is_none();
            self.report(
                Notification { task: TaskId(id), status: Some(status), exit_code: None, output_file: None },
                wakes,
                effects,
            );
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
        for ending in self.unheard.drain(..).filter_map(|notification| notification.ending(false)) {
            effects.observe(ending);
        }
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
