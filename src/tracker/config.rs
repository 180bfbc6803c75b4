//! What a tracker is told about its session.

use std::time::Duration;

use crate::messages::{Features, HostOptions, Permissions, Schema, Timeouts};

/// The fixed facts of a session.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// The agent's name, for `ready`.
    pub agent: String,
    /// The session's own name.
    pub key: String,
    /// What the session can do, unless the dialect narrows it.
    pub features: Features,
    /// How tools are guarded, unless the dialect reports otherwise.
    pub permissions: Permissions,
    /// Whether the client answers requests. If not, each is denied at once.
    pub takes_input: bool,
    /// Whether the keeper can see orphans.
    pub sees_orphans: bool,
    /// Whether a turn may run only while a permit is held.
    pub turns_need_permit: bool,
    /// For how long after the opening the first agent may start without that permit. Any later one needs it.
    pub(crate) starts_freely_for: Duration,
    /// Whether the agent may start only when a pool has a slot for it.
    pub(crate) needs_slot: bool,
    /// Whether another tracker can take over, so that its end is not the session's.
    pub(crate) is_stored: bool,
    /// Whether the conversation begins as a copy of another.
    pub(crate) is_fork: bool,
    /// What `seq`, turn ids and request ids count up from. Above zero, none repeats one of an earlier session's.
    pub(crate) numbering_base: u64,
    /// The most that the session may cost, over all its agents.
    pub(crate) budget_usd: Option<f64>,
    /// What each answer must fit, unless its prompt has a schema of its own.
    pub schema: Option<Schema>,
    /// The host's tools, policy and hooks.
    pub host: HostOptions,
    /// The safety nets.
    pub timeouts: Timeouts,
}
