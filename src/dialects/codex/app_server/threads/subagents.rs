//! Subagents. Each has a thread of its own, and is a task for as long as that thread has a turn.

use super::Threads;
use crate::{
    dialects::{
        Effects,
        codex::{
            app_server::incoming::SubagentReport,
            enumerations::{Open, SubagentState},
            tools::Author,
        },
    },
    messages::{Observation, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus},
};

/// What we know of a subagent's launch.
#[derive(Default)]
pub(super) struct SubagentOrigin {
    /// Codex's name for the subagent, such as `/root/reviewer`.
    path: Option<String>,
    /// The tool call that launched it.
    call: Option<String>,
}

pub(super) fn subagent_ended(thread: String, status: TaskStatus) -> Observation {
    Observation::TaskEnded { id: TaskId(thread), status, exit_code: None, output: None, wakes: false }
}

impl Threads {
    /// The task of a subagent's thread.
    pub(in crate::dialects::codex) fn task_of(&self, thread: &str) -> Option<TaskId> {
        (thread != self.root).then(|| TaskId(thread.to_owned()))
    }

    pub(in crate::dialects::codex) fn knows_subagent(&self, thread: &str) -> bool {
        self.subagents.contains_key(thread)
    }

    pub(super) fn note_subagents(&mut self, report: SubagentReport, effects: &mut Effects) {
        for thread in report.launched_threads() {
            let origin = SubagentOrigin { path: report.agent_path.clone(), call: report.launching_call() };
            // A quick subagent's whole turn can come before the news of its launch.
            if self.subagents.insert(thread.clone(), origin).is_none() {
                self.count_subagent(&thread, effects);
                self.turns.entry(thread).or_default();
            }
        }
        // A subagent that dies before its turn starts has no turn to report its end.
        for (thread, summary) in report.agents_states {
            let status = match summary.status {
                Open::Known(SubagentState::Errored | SubagentState::NotFound) => TaskStatus::Failed,
                Open::Known(SubagentState::Shutdown) => TaskStatus::Stopped,
                Open::Known(SubagentState::PendingInit | SubagentState::Running)
                | Open::Known(SubagentState::Interrupted | SubagentState::Completed)
                | Open::Unknown(_) => continue,
            };
            if self.turns.get(&thread).is_some_and(|turn| turn.id.is_none()) {
                self.turns.remove(&thread);
                effects.observe(subagent_ended(thread, status));
            }
        }
    }

    pub(super) fn count_subagent(&mut self, thread: &str, effects: &mut Effects) {
        let summary = self.subagents.entry(thread.to_owned()).or_default().path.clone();
        let task = TaskRef { id: TaskId(thread.to_owned()), kind: TaskKind::Agent };
        effects.observe(Observation::TaskStarted(TaskStart { summary, ..TaskStart::new(task) }));
    }

    pub(super) fn subagent_as_author(&self, thread: &str) -> Author {
        let launched_by = self.subagents.get(thread).and_then(|origin| origin.call.clone());
        Author::Subagent { task: TaskId(thread.to_owned()), launched_by }
    }
}
