//! Steers: messages for a turn that is under way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SteerId, TurnId};

/// The one ending of a steer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Steered {
    /// The steer, as its `ack` named it.
    pub steer: SteerId,
    /// What became of it.
    pub state: SteerState,
    /// The turn that it now is. Present exactly when it was requeued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_turn: Option<TurnId>,
}

/// What became of a steer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::exhaustive_enums, reason = "a steer ends in one of these three ways")]
pub enum SteerState {
    /// The agent took it into its turn's conversation.
    Joined,
    /// It missed its turn, and is the prompt of a later one.
    Requeued,
    /// Its turn was cancelled or the session ended, before the agent was seen to take it.
    Dropped,
}
