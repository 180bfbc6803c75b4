//! Subagents. Each has a thread of its own, and is a task for as long as that thread has a turn.

use super::Threads;
use crate::{
    dialects::{
        Effects, Sandbox,
        codex::{
            app_server::incoming::SubagentReport,
            enumerations::{Open, SubagentState},
            tools::Author,
        },
    },
    messages::{NoticeKind, Observation, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus},
};

/// What we know of a subagent's launch.
#[derive(Default)]
pub(super) struct SubagentOrigin {
    /// Codex's name for the subagent, such as `/root/reviewer`.
    path: Option<String>,
    /// The tool call that launched it.
    call: Option<String>,
    /// The sandbox that its parent had then, which the subagent keeps.
    sandbox: Option<Sandbox>,
    has_had_a_turn: bool,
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

    pub(super) fn note_subagents(&mut self, parent: &str, report: SubagentReport, effects: &mut Effects) {
        for thread in report.launched_threads() {
            // A quick subagent's whole turn can come before the news of its launch.
            let is_new = !self.knows_subagent(&thread);
            let sandbox = self.subagents.get(parent).map_or(self.sandbox, |parent| parent.sandbox);
            let origin = self.subagents.entry(thread.clone()).or_default();
            origin.path.clone_from(&report.agent_path);
            origin.call = report.launching_call();
            origin.sandbox = sandbox;
            if is_new {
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
        let unannounced = SubagentOrigin { sandbox: self.sandbox, ..SubagentOrigin::default() };
        let summary = self.subagents.entry(thread.to_owned()).or_insert(unannounced).path.clone();
        let task = TaskRef { id: TaskId(thread.to_owned()), kind: TaskKind::Agent };
        effects.observe(Observation::TaskStarted(TaskStart { summary, ..TaskStart::new(task) }));
    }

    /// Call it as a subagent's turn starts. Codex lets no client change the sandbox of the newer models' subagents, so
    /// more work for one of them would be a way round a tighter sandbox.
    pub(super) fn stop_if_too_loose(&mut self, thread: &str, effects: &mut Effects) {
        let origin = self.subagents.entry(thread.to_owned()).or_default();
        let is_more_work = std::mem::replace(&mut origin.has_had_a_turn, true);
        let may_be_looser = origin.sandbox != self.sandbox
            && origin.sandbox != Some(Sandbox::ReadOnly)
            && self.sandbox != Some(Sandbox::DangerFullAccess);
        if is_more_work && may_be_looser {
            self.turns.entry(thread.to_owned()).or_default().interrupted = true;
            let text =
                "a subagent was given more work and is stopped, since it began under a looser sandbox and keeps that";
            effects.notice(NoticeKind::Warning, text);
        }
    }

    pub(super) fn subagent_as_author(&self, thread: &str) -> Author {
        let launched_by = self.subagents.get(thread).and_then(|origin| origin.call.clone());
        Author::Subagent { task: TaskId(thread.to_owned()), launched_by }
    }
}
