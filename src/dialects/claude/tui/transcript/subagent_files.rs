//! The subagents at work. Claude writes each to a file of its own, which is followed until that subagent ends.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;

use crate::{
    dialects::{Effect, Effects},
    messages::{TaskId, ToolUse},
};

#[derive(Debug, Default)]
pub(in crate::dialects::claude::tui) struct SubagentFiles {
    /// Where the conversation's subagents are written. Without it none is followed.
    folder: Option<PathBuf>,
    pub(super) followed: BTreeMap<TaskId, Subagent>,
    /// The time of the last entry of each subagent that has ended. One that is sent back to work adds to its file.
    read_until: HashMap<TaskId, Timestamp>,
    pub(super) held: Option<HeldLines>,
}

#[derive(Debug, Default)]
pub(super) struct Subagent {
    file: PathBuf,
    /// The call that launched it.
    pub(super) tool_use_id: Option<String>,
    /// The subagent that made that call.
    pub(super) parent: Option<TaskId>,
    pub(super) is_in_background: bool,
    /// Present until it is known whose work it is.
    pub(super) early: Option<EarlyLines>,
    pub(super) open_calls: Vec<ToolUse>,
    pub(super) has_answered: bool,
    /// Entries up to this time were reported when it last worked.
    pub(super) earlier_work_until: Option<Timestamp>,
    pub(super) newest: Option<Timestamp>,
}

/// A subagent's lines that have come before its launch.
#[derive(Debug, Default)]
pub(super) struct EarlyLines {
    pub(super) lines: Vec<Vec<u8>>,
    pub(super) until: Option<Instant>,
}

/// The transcript's line that tells of a subagent's end, and the lines that have come after it.
#[derive(Debug)]
pub(super) struct HeldLines {
    pub(super) end: SubagentEnd,
    pub(super) lines: Vec<Vec<u8>>,
    pub(super) next_look: Instant,
    pub(super) until: Instant,
}

#[derive(Debug)]
pub(super) struct SubagentEnd {
    pub(super) subagents: Vec<TaskId>,
    /// Their files end with an answer.
    pub(super) is_completed: bool,
}

impl SubagentFiles {
    pub(in crate::dialects::claude::tui) fn look_beside(&mut self, transcript: &Path) {
        self.folder = Some(transcript.with_extension("").join("subagents"));
    }

    /// Follows a subagent's file from its first line.
    pub(in crate::dialects::claude::tui) fn follow(&mut self, id: &TaskId, effects: &mut Effects) {
        let Some(folder) = self.folder.as_ref().filter(|_| !id.0.contains('/') && !self.followed.contains_key(id))
        else {
            return;
        };
        let file = folder.join(format!("agent-{id}.jsonl"));
        effects.request(Effect::FollowAlso(file.clone()));
        let early = Some(EarlyLines::default());
        let newest = self.read_until.remove(id);
        let subagent = Subagent { file, early, earlier_work_until: newest, newest, ..Subagent::default() };
        self.followed.insert(id.clone(), subagent);
    }

    /// Stops following a subagent and those that it has launched.
    pub(super) fn unfollow(&mut self, id: &TaskId, effects: &mut Effects) {
        for id in self.family(id) {
            if let Some(subagent) = self.followed.remove(&id) {
                effects.request(Effect::Unfollow(subagent.file));
                self.read_until.extend(subagent.newest.map(|time| (id, time)));
            }
        }
    }

    pub(in crate::dialects::claude::tui) fn is_empty(&self) -> bool {
        self.followed.is_empty()
    }

    pub(super) fn knows(&self, id: &TaskId) -> bool {
        self.followed.contains_key(id) || self.read_until.contains_key(id)
    }

    pub(in crate::dialects::claude::tui) fn open_calls(&self, id: &str) -> &[ToolUse] {
        self.followed.get(&TaskId::from(id)).map_or(&[], |subagent| &subagent.open_calls)
    }

    /// When to call [`stop_waiting_for_subagents`](super::Transcript::stop_waiting_for_subagents).
    pub(in crate::dialects::claude::tui) fn deadline(&self) -> Option<Instant> {
        if let Some(held) = &self.held {
            return Some(held.next_look);
        }
        self.followed.values().filter_map(|subagent| subagent.early.as_ref()?.until).min()
    }

    /// Whether the transcript has been written further than it has been acted on.
    pub(in crate::dialects::claude::tui) fn holds_lines(&self) -> bool {
        self.held.is_some()
    }

    /// A subagent, then the one that launched it, and so on.
    fn lineage<'a>(&'a self, id: &'a TaskId) -> impl Iterator<Item = &'a TaskId> {
        let parent = |id: &&'a TaskId| self.followed.get(*id)?.parent.as_ref();
        std::iter::successors(Some(id), parent).take(self.followed.len() + 1)
    }

    /// A subagent and all that descend from it.
    fn family(&self, ancestor: &TaskId) -> Vec<TaskId> {
        self.followed.keys().filter(|id| self.lineage(id).any(|id| id == ancestor)).cloned().collect()
    }

    /// The task that a subagent's work belongs to: that of the conversation's own subagent, if it is in the background.
    pub(super) fn task_of(&self, id: &TaskId) -> TaskId {
        let is_task = |id: &&TaskId| self.followed.get(*id).is_some_and(|subagent| subagent.is_in_background);
        self.lineage(id).last().filter(is_task).unwrap_or(id).clone()
    }

    /// The subagents that the running turn waits for.
    pub(super) fn in_foreground(&self) -> impl Iterator<Item = (&TaskId, &Subagent)> {
        self.followed.iter().filter(|(_, it)| it.parent.is_none() && !it.is_in_background)
    }

    pub(super) fn have_answered(&self, ids: &[TaskId]) -> bool {
        let mut family = ids.iter().flat_map(|id| self.family(id));
        family.all(|id| self.followed.get(&id).is_none_or(|subagent| subagent.has_answered))
    }
}
