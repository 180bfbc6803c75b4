//! Processes that lost their parent.

use std::collections::BTreeMap;

use super::Tracker;
use crate::messages::{EventKind, OrphanEnd, Process};

const MOST_UNSEEN: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Orphans {
    pub(super) live: BTreeMap<u32, Process>,
    /// Dead when first seen. Agents drop such shells in their own housekeeping, so these are news only if a
    /// tool or a task turns out to have been running.
    pub(super) unseen: Vec<OrphanEnd>,
}

impl Tracker {
    pub(super) fn orphan_started(&mut self, process: Process) {
        if self.config.sees_orphans && self.orphans.live.insert(process.pid, process.clone()).is_none() {
            self.out.emit(None, EventKind::OrphanStart { process });
        }
    }

    pub(super) fn orphan_ended(&mut self, end: OrphanEnd) {
        if self.orphans.live.remove(&end.process.pid).is_some() {
            self.out.emit(None, EventKind::OrphanEnd(end));
        } else if self.config.sees_orphans && self.orphans.unseen.len() < MOST_UNSEEN {
            self.orphans.unseen.push(end);
        }
    }

    pub(super) fn report_unseen_orphans(&mut self) {
        for end in std::mem::take(&mut self.orphans.unseen) {
            self.orphan_started(end.process.clone());
            self.orphan_ended(end);
        }
    }
}
