//! What a pool is told, and what it tells of itself.

use std::time::Duration;

use serde::Serialize;

use crate::actors::Runtime;

/// A pool's limits. Name the ones that you change, and end with `..PoolOptions::default()`.
#[derive(Clone, Debug)]
#[allow(clippy::exhaustive_structs, reason = "callers build it from its default")]
pub struct PoolOptions {
    /// The most live agents, spares included: 16. A session on a shared server counts as one.
    pub max_agents: usize,
    /// The most live agents on one credential. No limit by default.
    pub max_agents_per_credential: usize,
    /// The most sessions that may wait for an agent: 1,000.
    pub max_waiting: usize,
    /// The most sessions, parked ones included: 10,000.
    pub max_sessions: usize,
    /// How long a session may wait for an agent: 10 minutes.
    pub wait_timeout: Duration,
    /// How long an idle session keeps its agent while nobody waits: 5 minutes.
    pub park_after: Duration,
    /// How long a parked session stays open: 24 hours.
    pub expire_after: Duration,
    /// How much of each session's past is kept for subscribers: 4 MiB.
    pub window_bytes: usize,
    /// Whether the sessions of an agent that can, which Codex does, share one process. Off by default.
    pub share_servers: bool,
    /// Where the pool's own actors run. Each session runs where its driver says.
    pub runtime: Runtime,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self {
            max_agents: 16,
            max_agents_per_credential: usize::MAX,
            max_waiting: 1000,
            max_sessions: 10_000,
            wait_timeout: Duration::from_secs(10 * 60),
            park_after: Duration::from_secs(5 * 60),
            expire_after: Duration::from_secs(24 * 60 * 60),
            window_bytes: 4 << 20,
            share_servers: false,
            runtime: Runtime::default(),
        }
    }
}

/// A pool's numbers at one moment. Runs count as sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PoolStats {
    /// Sessions whose agent is starting, working or stopping.
    pub busy: usize,
    /// Sessions that have an agent and could be parked.
    pub idle: usize,
    /// Agents that were started for a session yet to come.
    pub spares: usize,
    /// Sessions that wait for an agent.
    pub waiting: usize,
    /// Sessions that have no agent and need none.
    pub parked: usize,
    /// How many agents have been given a slot so far.
    pub started: u64,
    /// How many waits have been refused so far, for a full queue or the timeout.
    pub refused: u64,
}
