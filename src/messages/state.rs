//! What is open in a session: in numbers on every event, and as lists on request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OpenCall, OpenRequest, OpenTask, OpenTurn, Process, SteerId};

/// The numbers of open things. All are zero exactly when nothing is running or about to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Counts {
    /// Submitted turns, queued ones included.
    pub user: u32,
    /// Running turns that the agent started.
    pub unowned: u32,
    /// Background shells, and tasks of unknown kind.
    pub background: u32,
    /// Monitors.
    pub monitor: u32,
    /// Subagents.
    pub agent: u32,
    /// Orphans, where the platform lets us see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphan: Option<u32>,
    /// Open requests, when the client takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<u32>,
    /// Open calls to the host's tools and the client's hooks. It is left out at zero.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub call: u32,
    /// Steers that have not ended. It is left out at zero.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steer: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Counts {
    /// Whether every count is zero.
    pub fn is_idle(&self) -> bool {
        let Self { user, unowned, background, monitor, agent, orphan, input, call, steer } = *self;
        [user, unowned, background, monitor, agent, orphan.unwrap_or(0), input.unwrap_or(0), call, steer] == [0; 9]
    }
}

/// Everything that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct State {
    /// The running turn, then the queued ones.
    pub turns: Vec<OpenTurn>,
    /// Live tasks.
    pub tasks: Vec<OpenTask>,
    /// Open requests, when the client takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<Vec<OpenRequest>>,
    /// Live orphans, where the platform lets us see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Vec<Process>>,
    /// Open calls to the host's tools and the client's hooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<OpenCall>,
    /// Steers that have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<SteerId>,
}
