//! A stored session passes from tracker to tracker. Its queued prompts go with it, and whatever was running ends.

use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{Config, Phase, Snapshot, Stop, Tracker, grants::Grants, queue::Lane};
use crate::messages::{Configuration, ErrorCode, Fault, Prompt, TaskKind, TurnId};

/// What a tracker knows that its events do not tell. It is a stored format, so a field is only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    pub(crate) is_saved: bool,
    permission_mode: Option<String>,
    changes_made: Configuration,
    changes_wanted: Configuration,
    grants: Grants,
}

impl Memo {
    /// Forgets each change of permissions that the check finds too wide.
    pub(crate) fn forget_permissions_if(&mut self, is_too_wide: impl Fn(&Configuration) -> bool) {
        for change in [&mut self.changes_made, &mut self.changes_wanted] {
            if is_too_wide(change) {
                change.permission_mode = None;
                change.sandbox = None;
            }
        }
        self.permission_mode.take_if(|mode| is_too_wide(&Configuration::default().permission_mode(mode.clone())));
    }
}

/// What a tracker takes over.
#[derive(Clone, Debug, Default)]
pub(crate) struct Succession {
    pub(crate) snapshot: Snapshot,
    /// The prompts of the queued turns that no agent can have been given.
    pub(crate) prompts: BTreeMap<TurnId, Prompt>,
    pub(crate) memo: Memo,
}

impl Succession {
    /// Whether an agent has saved the conversation, so that the next one resumes it.
    pub(crate) fn has_conversation(&self) -> bool {
        self.snapshot.is_saved || self.memo.is_saved
    }
}

impl Tracker {
    /// Goes on with a stored session. Every open turn without a prompt may have started, so it ends, and is never run again.
    pub(crate) fn take_over(mut config: Config, succession: Succession, now: Instant, date: SystemTime) -> Self {
        let Succession { snapshot, prompts, memo } = succession;
        config.is_stored = true;
        let mut tracker = Self::without_agent(config, now, date);
        tracker.restore(&snapshot, &prompts);
        tracker.agent.is_saved |= memo.is_saved;
        tracker.agent.permission_mode = memo.permission_mode;
        tracker.changes.made = memo.changes_made;
        tracker.changes.wanted = memo.changes_wanted;
        tracker.changes.stated_before_move = snapshot.permissions.clone();
        tracker.requests.grants = memo.grants;

        if tracker.has_restored_work() {
            let lost = Fault::new(ErrorCode::AgentExited, "the session's worker was lost while its agent was at work");
            tracker.end_open_work(Some(Fault { ends_work: true, ..lost }), Vec::new());
        }
        for (id, prompt) in prompts {
            let lane = if snapshot.requeued.contains(&id) { Lane::Requeued } else { Lane::Submitted };
            tracker.turns.queue.push(lane, id, prompt);
        }
        tracker.settle();
        tracker
    }

    pub(crate) fn memo(&self) -> Memo {
        Memo {
            is_saved: self.agent.is_saved,
            permission_mode: self.agent.permission_mode.clone(),
            changes_made: self.changes.made.clone(),
            changes_wanted: self.changes.unconfirmed(),
            grants: self.requests.grants.clone(),
        }
    }

    /// Whether the stream has had its first event.
    pub(crate) fn has_opened(&self) -> bool {
        self.session_id.is_some()
    }

    /// Whether it has begun to end. A stored session's further commands are then left for the next tracker.
    pub(crate) fn is_ending(&self) -> bool {
        !matches!(self.phase, Phase::Open)
    }

    /// Ends a session that is being handed over, once the work that a run would wait for is done.
    pub(super) fn leave_when_at_rest(&mut self) {
        let has_subagent = self.tasks.count(TaskKind::Agent) > 0;
        if self.turns.is_between_turns() && !has_subagent && self.tasks.awaited().is_empty() {
            self.begin_closing(None, Stop::Finished);
        }
    }
}
