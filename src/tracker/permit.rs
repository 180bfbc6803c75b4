//! The permit to use a credential that serves one process at a time. It is held only while work runs.

use std::time::Instant;

use super::{Phase, Tracker, presence::Presence};
use crate::messages::{EventKind, Notice, NoticeKind, TaskKind};

impl Tracker {
    /// Whether the permit should be held now. Acquire or release it to match, and report that it has been acquired.
    pub fn wants_permit(&self) -> bool {
        match self.phase {
            Phase::Open | Phase::Finishing => {
                // Not while it waits for a slot, whose holders may be waiting for the permit.
                let has_work = self.agent.takes_prompts() && !self.turns.is_empty();
                self.uses_credential() || (self.config.turns_need_permit && has_work && !self.yields_permit)
            }
            Phase::Closing(_) => self.has_permit,
            Phase::Closed(_) => false,
        }
    }

    /// The permit has been acquired, or released.
    pub fn handle_permit(&mut self, is_held: bool, now: Instant) {
        self.now = now;
        self.has_permit = is_held;
        self.yields_permit = false;
        if is_held {
            self.excuse_silence(now);
        }
        self.settle();
    }

    /// Another process has the permit, so the client is told why nothing happens.
    pub(crate) fn handle_permit_wait(&mut self, now: Instant) {
        if self.closed().is_some() {
            return;
        }
        self.now = now;
        let text = "waiting for another process that is using this login".to_owned();
        self.out.emit(None, EventKind::Notice(Notice { kind: NoticeKind::Waiting, text }));
        self.settle();
    }

    pub(super) fn starts_under_permit(&self) -> bool {
        self.config.turns_need_permit && (self.agent.is_late || self.session_id.is_some())
    }

    /// Whether the next prompt may go to the agent. Between two turns the permit is given up, so that others get theirs.
    pub(super) fn permit_allows_delivery(&self) -> bool {
        !self.config.turns_need_permit || (self.has_permit && !self.yields_permit)
    }

    pub(super) fn yield_permit(&mut self) {
        self.yields_permit = self.has_permit && self.tasks.count(TaskKind::Agent) == 0;
    }

    fn uses_credential(&self) -> bool {
        let is_starting =
            self.starts_under_permit() && matches!(self.agent.presence, Presence::AwaitingPermit | Presence::Starting);
        let is_working =
            self.turns.sent.is_some() || self.turns.running.is_some() || self.tasks.count(TaskKind::Agent) > 0;
        is_starting || (self.has_permit && is_working)
    }
}
