//! Which of a session's events belong to one prompt: its turn, the tasks that it launches, and the turns that they wake.

use std::collections::BTreeSet;

use crate::messages::{Event, EventKind, TaskId, TaskKind, TurnId, TurnKind};

#[derive(Debug)]
pub(super) struct Scope {
    /// The prompt's turn, and then the newest that its tasks have woken.
    turn: TurnId,
    is_running: bool,
    /// Whether a turn of another prompt's runs, to which a new task then belongs.
    is_another_running: bool,
    tasks: BTreeSet<TaskId>,
    live_subagents: BTreeSet<TaskId>,
}

impl Scope {
    pub(super) fn of(turn: TurnId) -> Self {
        Self {
            turn,
            is_running: true,
            is_another_running: false,
            tasks: BTreeSet::new(),
            live_subagents: BTreeSet::new(),
        }
    }

    /// Takes the next event, and says whether it is the prompt's or the whole session's.
    pub(super) fn admits(&mut self, event: &Event) -> bool {
        match (&event.kind, event.turn) {
            (EventKind::TurnStart { caused_by }, Some(turn)) if turn.id != self.turn => {
                // An agent does not always say which task has woken it.
                let is_our_cause = caused_by.as_ref().map_or(!self.tasks.is_empty(), |task| self.tasks.contains(task));
                self.is_running = turn.kind == TurnKind::Unowned && is_our_cause;
                self.is_another_running = !self.is_running;
                if self.is_running {
                    self.turn = turn.id;
                }
            }
            (EventKind::TurnEnd(_), Some(turn)) if turn.id == self.turn => self.is_running = false,
            (EventKind::TurnEnd(_), _) => self.is_another_running = false,
            (EventKind::TaskStart(start), _) => {
                // Between turns only a subagent can launch a task.
                let is_ours = self.is_running || (!self.is_another_running && !self.live_subagents.is_empty());
                if is_ours {
                    self.tasks.insert(start.task.id.clone());
                }
                if is_ours && start.task.kind == TaskKind::Agent {
                    self.live_subagents.insert(start.task.id.clone());
                }
                return is_ours;
            }
            (EventKind::TaskEnd(end), _) => _ = self.live_subagents.remove(&end.task.id),
            _ => {}
        }
        event.turn.is_none_or(|turn| turn.id == self.turn)
    }

    pub(super) fn has_task(&self, task: &TaskId) -> bool {
        self.tasks.contains(task)
    }

    /// Whether more of the prompt's work may come after this event.
    pub(super) fn is_at_work(&self, event: &Event) -> bool {
        // A woken turn is counted before its `turn_start` says whose it is.
        let may_be_woken = event.outstanding.unowned > 0 && !self.is_another_running && !self.tasks.is_empty();
        self.is_running || !self.live_subagents.is_empty() || may_be_woken
    }
}
