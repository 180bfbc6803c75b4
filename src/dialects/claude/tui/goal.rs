//! The condition that `/goal` sets, which Claude checks each time that the model stops.

use serde::Deserialize;

use crate::messages::{Basis, Ending, Failure};

/// A transcript's `goal_status` attachment.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct GoalStatus {
    met: bool,
    /// The check found that the goal can never be met.
    failed: bool,
    /// It records that a goal was set or cleared, and no check.
    sentinel: bool,
    reason: String,
}

impl GoalStatus {
    /// Whether Claude will go on checking the goal.
    pub(super) fn is_open(&self) -> bool {
        !self.met && !self.failed
    }

    /// The ending of a turn whose last check this is, unless that check passed.
    pub(super) fn failure(&self) -> Option<Ending> {
        let verdict = if self.failed { "cannot be met" } else { "is not met" };
        (!self.met && !self.sentinel).then(|| unmet(format!("the goal {verdict}: {}", self.reason)))
    }
}

pub(super) fn unmet(message: impl Into<String>) -> Ending {
    Ending::failed(Basis::BLOCKED, Failure::Halted, message)
}
