//! The one turn that the agent works on, from its start to its ending.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{Tracker, structured, turns::user};
use crate::messages::{
    Action, Basis, Content, ContextUse, Ending, EventKind, Failure, Outcome, Resolution, Schema, TaskId, ToolResult,
    TurnId, TurnKind, TurnRef, Usage,
};

#[derive(Debug)]
pub(super) struct Running {
    pub(super) turn: TurnRef,
    pub(super) caused_by: Option<TaskId>,
    pub(super) usage: Usage,
    pub(super) model: Option<String>,
    pub(super) context: Option<ContextUse>,
    denied: Vec<String>,
    changed_files: BTreeSet<PathBuf>,
    /// The answer, unless the dialect names another.
    last_text: Option<String>,
    pub(super) open_tools: HashSet<String>,
    /// When it began, and how long people had been waited for by then.
    pub(super) began: (Instant, Duration),
    pub(super) heard_at: Instant,
    pub(super) interrupted: bool,
    /// Why and when we gave up on it. It ends that way once the agent has stopped.
    pub(super) given_up: Option<(Ending, Instant)>,
    /// The schema of its prompt.
    schema: Option<Box<Schema>>,
    /// How often the host's hook has made it go on.
    pub(super) continuations: u32,
    /// Why it would be no success if it ended now, by the last word of that hook.
    pub(super) unfinished: Option<String>,
}

impl Running {
    pub(super) fn note_changes(&mut self, result: &ToolResult) {
        for diff in &result.diffs {
            self.changed_files.insert(diff.path.clone());
            self.changed_files.extend(diff.old_path.clone());
        }
    }

    pub(super) fn deny(&mut self, tool: String) {
        if !self.denied.contains(&tool) {
            self.denied.push(tool);
        }
    }
}

impl Tracker {
    /// A turn of the agent's own that is running goes on as this one.
    pub(super) fn begin_user_turn(&mut self, id: TurnId, schema: Option<Box<Schema>>) {
        let inherited_tools = self.turns.running.as_mut().map(|running| std::mem::take(&mut running.open_tools));
        // A turn that was being stopped did not succeed by taking in a prompt.
        let was_stopped = self.turns.running.as_ref().is_some_and(|running| running.interrupted);
        self.end_running(if was_stopped {
            Ending::cancelled(Basis::INTERRUPTED)
        } else {
            Ending::success(Basis::MERGED)
        });
        self.start(user(id), None);
        self.turns.with_running(|running| {
            running.open_tools = inherited_tools.unwrap_or_default();
            running.schema = schema;
        });
    }

    pub(super) fn open_unowned(&mut self, caused_by: Option<TaskId>) {
        if self.turns.running.is_none() {
            let turn = TurnRef { id: self.turns.next_id(), kind: TurnKind::Unowned };
            self.start(turn, caused_by.filter(|task| self.tasks.was_announced(task)));
        }
    }

    pub(super) fn start(&mut self, turn: TurnRef, caused_by: Option<TaskId>) {
        self.out.emit(Some(turn), EventKind::TurnStart { caused_by: caused_by.clone() });
        self.turns.running = Some(Running {
            turn,
            caused_by,
            usage: Usage::default(),
            model: None,
            context: None,
            denied: Vec::new(),
            changed_files: BTreeSet::new(),
            last_text: None,
            open_tools: HashSet::new(),
            began: (self.now, self.waited.0),
            heard_at: self.now,
            interrupted: false,
            given_up: None,
            schema: None,
            continuations: 0,
            unfinished: None,
        });
    }

    pub(super) fn content(&mut self, content: Content) {
        if matches!(content, Content::ToolResult(_)) {
            self.report_unseen_orphans();
        }
        let Some(running) = &mut self.turns.running else {
            // A result may trail its turn. Anything else would name a turn that has ended.
            if matches!(content, Content::ToolResult(_)) {
                self.out.emit(None, content.into());
            }
            return;
        };
        match &content {
            Content::ToolUse(call) => _ = running.open_tools.insert(call.tool_use_id.clone()),
            Content::ToolResult(result) => {
                running.open_tools.remove(&result.tool_use_id);
                running.note_changes(result);
            }
            Content::Text(text) if !text.trim().is_empty() => running.last_text = Some(text.clone()),
            _ => {}
        }
        self.out.emit(Some(running.turn), content.into());
    }

    pub(super) fn turn_ended(&mut self, mut ending: Ending) {
        self.turns.ends_seen += 1;
        if let Some(running) = &mut self.turns.running {
            if let Some(why) = running.unfinished.take().filter(|_| ending.0.outcome == Outcome::Success) {
                match running.interrupted {
                    // The interrupt has cut the hook short, which an agent may take for leave to stop.
                    true => ending = Ending::cancelled(Basis::INTERRUPTED),
                    false => ending.0.fail(Failure::Halted, why),
                }
            }
            if let Some(schema) = running.schema.as_deref().or(self.config.schema.as_ref()) {
                structured::judge(&mut ending.0, schema);
            }
        }
        self.end_running(ending);
    }

    /// Interrupts the agent first, so that a turn never ends while its work goes on.
    pub(super) fn give_up_on_running(&mut self, ending: Ending) {
        let now = self.now;
        self.turns.with_running(|running| _ = running.given_up.get_or_insert((ending, now)));
        self.interrupt();
    }

    pub(super) fn interrupt_agent(&mut self) {
        if self.turns.running.is_some() {
            self.out.actions.push(Action::Interrupt { ends_seen: self.turns.ends_seen });
        }
    }

    pub(super) fn interrupt(&mut self) {
        let Some(running) = self.turns.running.as_mut().filter(|running| !running.interrupted) else {
            return;
        };
        running.interrupted = true;
        running.heard_at = self.now;
        let turn = running.turn;
        // The interrupt goes first: after a bare refusal the agent would carry on with its next step.
        self.interrupt_agent();
        self.cancel_calls_of_turn(turn);
        self.deny_requests(|request| request.turn == Some(turn), Resolution::Cancelled);
    }

    pub(super) fn end_running(&mut self, ending: Ending) {
        let Some(turn) = self.turns.running_ref() else {
            return;
        };
        // A script of the model's can outlast a turn that succeeds, and still waits for its tool.
        if ending.0.outcome != Outcome::Success {
            self.cancel_calls_of_turn(turn);
        }
        self.close_requests_of_turn(turn);
        self.release_held_steers(turn.id);
        let Some(running) = self.turns.running.take() else {
            return;
        };
        let Ending(mut end) = match running.given_up {
            Some((reason, _)) if ending.0.outcome == Outcome::Cancelled => reason,
            _ => ending,
        };
        end.usage = running.usage;
        end.model = running.model;
        end.denied = running.denied;
        end.context = running.context;
        end.changed_files = running.changed_files.into_iter().collect();
        end.answer = end.answer.take().filter(|answer| !answer.trim().is_empty());
        if end.answer.is_none() && end.outcome == Outcome::Success {
            end.answer = running.last_text;
        }
        end.awaited = self.tasks.awaited();
        self.turns.idle_since = Some(self.now);
        self.orphans.unseen.clear();
        self.yield_permit();
        self.out.emit(Some(turn), EventKind::TurnEnd(end));
    }
}
