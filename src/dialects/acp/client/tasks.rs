//! Background tasks. The protocol has none, so the agent's own list of them is looked at and compared with ours.
//!
//! A turn's ending waits for a look, so that its counts include the work that it leaves. Further looks follow for as
//! long as a task is open.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{Client, call::Stage};
use crate::{
    dialects::{
        Effect, Effects,
        acp::{
            protocol::{ToolKind, request_line},
            task_list::{TaskList, TaskReport, TaskResult, TaskSource},
        },
    },
    messages::{NoticeKind, Observation, Process, TaskId, TaskKind, TaskRef, TaskStart, ToolAction},
};

/// The id of every request for the list. The other requests are numbered from one.
pub(super) const LIST_REQUEST: u64 = 0;
/// The time between two looks doubles from the first of these to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A log is written a little late. A turn's ending waits for it in steps of this length, for at most this long.
const CATCH_UP_STEP: Duration = Duration::from_millis(20);
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Tasks {
    known: BTreeMap<TaskId, Task>,
    /// How many looks, at the list or at the log, have not been answered yet.
    pub(super) open_looks: usize,
    pub(super) next_look: Option<Instant>,
    pause: Duration,
    /// Whether the client has been told that the agent gives no list.
    has_warned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Running(TaskKind),
    /// It has ended, and the agent has yet to react.
    Waking,
    Over,
}

impl Tasks {
    fn any_is_running(&self) -> bool {
        self.known.values().any(|task| matches!(task, Task::Running(_)))
    }

    pub(super) fn any_is_open(&self) -> bool {
        self.known.values().any(|task| *task != Task::Over)
    }

    /// The tracker delivers a prompt only once it has given up on every wake.
    pub(super) fn forget_wakes(&mut self) {
        for task in self.known.values_mut().filter(|task| **task == Task::Waking) {
            *task = Task::Over;
        }
    }

    fn start(&mut self, start: TaskStart, effects: &mut Effects) {
        self.known.insert(start.task.id.clone(), Task::Running(start.task.kind));
        self.pause = SHORTEST_PAUSE;
        effects.observe(Observation::TaskStarted(start));
    }

    fn end(&mut self, id: TaskId, result: TaskResult, effects: &mut Effects) {
        let TaskResult { status, exit_code, wakes } = result;
        self.known.insert(id.clone(), if wakes { Task::Waking } else { Task::Over });
        self.pause = SHORTEST_PAUSE;
        effects.observe(Observation::TaskEnded { id, status, exit_code, output: None, wakes });
    }

    fn plan_next_look(&mut self, now: Instant) {
        // A wake comes soon or never.
        let is_needed = self.any_is_running() || (self.any_is_open() && self.pause < LONGEST_PAUSE);
        self.next_look = is_needed.then(|| now + self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}

impl Client {
    /// Whether the running turn may have started a task, or seen one end.
    pub(super) fn may_leave_tasks(&self) -> bool {
        let Some(turn) = &self.turn else {
            return false;
        };
        let may_have_started = match self.profile.tasks {
            TaskSource::Untold => false,
            TaskSource::Method { .. } => !turn.calls.is_empty(),
            TaskSource::Log { .. } => turn.calls.any_is_open(),
            TaskSource::Processes { .. } => turn.calls.iter().any(|call| call.kind == Some(ToolKind::Execute)),
        };
        may_have_started || self.tasks.any_is_open()
    }

    pub(super) fn look_at_tasks(&mut self, effects: &mut Effects) {
        self.tasks.next_look = None;
        match self.profile.tasks {
            TaskSource::Untold => {}
            TaskSource::Method { name, .. } => {
                self.tasks.open_looks += 1;
                effects.write(request_line(LIST_REQUEST, name, &json!({ "sessionId": self.session_id })));
            }
            TaskSource::Log { .. } => _ = self.read_log(effects),
            TaskSource::Processes { mark } => {
                self.tasks.open_looks += 1;
                effects.request(Effect::FindProcesses(mark.to_owned()));
            }
        }
    }

    /// Takes the list from the agent's reply or log. Another release may refuse it, or give it in another form or place.
    pub(super) fn list_answered(&mut self, list: Option<TaskList>, now: Instant, effects: &mut Effects) {
        if list.is_none() && !self.tasks.has_warned {
            self.tasks.has_warned = true;
            let text =
                format!("{} gave no list of its tasks, so the counts may miss background work", self.profile.name);
            effects.notice(NoticeKind::Warning, text);
        }
        self.looked(list, now, effects);
    }

    /// Takes the answer to a look, which has no list if the agent gave none. Only the newest of several counts.
    pub(super) fn looked(&mut self, list: Option<TaskList>, now: Instant, effects: &mut Effects) {
        self.tasks.open_looks = self.tasks.open_looks.saturating_sub(1);
        if self.tasks.open_looks > 0 {
            return;
        }
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.ending.is_some())
            && list.as_ref().is_some_and(|list| list.is_behind)
            && now < *turn.awaits_list_until.get_or_insert(now + CATCH_UP_PATIENCE)
        {
            self.tasks.next_look = Some(now + CATCH_UP_STEP);
            return;
        }
        if let Some(list) = list {
            self.compare(list, now, effects);
        }
        self.tasks.plan_next_look(now);
        self.end_after_look(now, effects);
    }

    fn compare(&mut self, list: TaskList, now: Instant, effects: &mut Effects) {
        if list.is_complete {
            let is_listed = |id: &TaskId| list.tasks.iter().any(|report| report.start.task.id == *id);
            let running = self.tasks.known.iter().filter(|(_, task)| matches!(task, Task::Running(_)));
            for id in Vec::from_iter(running.map(|(id, _)| id.clone()).filter(|id| !is_listed(id))) {
                self.tasks.end(id, TaskResult::UNTOLD, effects);
            }
        }
        for report in list.tasks {
            self.note_start(&report, effects);
            if let Some(result) = report.result {
                self.note_end(report.start.task.id, result, effects);
            }
        }
        // A slow model may say nothing for longer than the tracker waits for a wake.
        if list.is_awake && self.turn.is_none() {
            self.begin_woken(None, now, effects);
            self.heard(now);
        }
    }

    fn note_start(&mut self, report: &TaskReport, effects: &mut Effects) {
        let task = &report.start.task;
        let is_new = match self.tasks.known.get(&task.id) {
            None => true,
            // A subagent can be given more work.
            Some(Task::Over) => report.result.is_none(),
            Some(Task::Running(_) | Task::Waking) => false,
        };
        if !is_new {
            return;
        }
        let Some(call_id) = &report.call_id else {
            return self.tasks.start(report.start.clone(), effects);
        };
        // The task of any other call is from before this process.
        let Some(call) = self.turn.as_mut().and_then(|turn| turn.calls.by_models_id(call_id)) else {
            return;
        };
        call.has_task = true;
        let has_timed_out = task.kind == TaskKind::Shell && !call.asks_for_background();
        self.tasks.start(report.start.clone(), effects);
        if has_timed_out {
            effects.observe(Observation::TaskAwaited(task.id.clone()));
        }
    }

    fn note_end(&mut self, id: TaskId, mut result: TaskResult, effects: &mut Effects) {
        result.wakes &= self.turn.as_ref().is_none_or(|turn| turn.cause.as_ref() != Some(&id));
        let is_news = match self.tasks.known.get(&id) {
            // The request may be another subagent's, and the end of this one would deny it.
            Some(Task::Running(_)) => !self.has_request_of(&id),
            Some(Task::Waking) => !result.wakes,
            Some(Task::Over) | None => false,
        };
        if is_news {
            self.tasks.end(id, result, effects);
        }
    }

    /// Makes a list of the shells that the keeper has found.
    pub(super) fn shells_found(&mut self, shells: &[Process], now: Instant, effects: &mut Effects) {
        // While a turn goes on, a shell that is new may be one that it waits for.
        let ending_turn = self.turn.as_ref().filter(|turn| turn.ending.is_some());
        let commands = Vec::from_iter(ending_turn.iter().flat_map(|turn| turn.calls.iter()).flat_map(|it| &it.command));
        let mut tasks = Vec::new();
        for shell in shells {
            let id = TaskId(format!("shell-{}", shell.pid));
            if ending_turn.is_some() || matches!(self.tasks.known.get(&id), Some(Task::Running(_))) {
                let line = shell.command.as_deref().unwrap_or_default();
                let held = commands.iter().filter(|command| line.contains(command.trim()));
                let command = held.max_by_key(|command| command.len()).map(|command| (*command).clone());
                let start = TaskStart::new(TaskRef { id, kind: TaskKind::Shell }).with_command(command);
                tasks.push(TaskReport { start, call_id: None, result: None });
            }
        }
        self.looked(Some(TaskList { tasks, is_complete: true, ..TaskList::default() }), now, effects);
    }

    /// The subagent in the background that a request about an unreported call is from. Of several, it is the first.
    pub(super) fn asking_subagent(&mut self, now: Instant, effects: &mut Effects) -> Option<TaskId> {
        if !matches!(self.profile.tasks, TaskSource::Log { .. }) {
            return None;
        }
        let context = self.setup.context(self.profile);
        let calls = self.turn.iter().flat_map(|turn| turn.calls.iter());
        let launches = calls.filter(|call| call.stage != Stage::Ended && call.action(&context) == ToolAction::Subagent);
        let launches = Vec::from_iter(launches);
        if launches.iter().any(|call| !call.asks_for_background()) {
            return None;
        }
        // The request is evidence of the launch, and it cannot wait for the look at the turn's end.
        for call in launches {
            let task = TaskRef { id: TaskId(call.models_id().to_owned()), kind: TaskKind::Agent };
            if !self.tasks.known.contains_key(&task.id) {
                let summary = call.input["description"].as_str().map(String::from);
                self.tasks.start(TaskStart { summary, ..TaskStart::new(task) }, effects);
                self.tasks.plan_next_look(now);
            }
        }
        let subagent = self.tasks.known.iter().find(|(_, task)| **task == Task::Running(TaskKind::Agent));
        subagent.map(|(id, _)| id.clone())
    }
}
