//! A session's deadlines, for the tracker and the dialects.

use std::time::Duration;

/// A session's deadlines. None lies on the path of a healthy turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeouts {
    /// For one turn, which is then interrupted. Waits for a person do not count. None by default.
    pub turn: Option<Duration>,
    /// For the whole session, which then ends. Waits for a person do not count. None, or 60 min for a run.
    pub session: Option<Duration>,
    /// Between SIGTERM and SIGKILL when a session is closed: 300 ms. One that finishes gets at least 2 s.
    pub grace: Duration,
    /// For the agent to become ready: 60 s.
    pub startup: Duration,
    /// For an idle agent to take a prompt: 60 s.
    pub unmatched: Duration,
    /// Silence in a turn, while no tool runs and no person is awaited: 30 min.
    pub stall: Duration,
    /// For a person to answer: 24 h.
    pub input: Duration,
    /// For one of the host's tools to answer: 10 min.
    pub tool: Duration,
    /// For the policy to decide, after which the call is denied. The wait for a person does not count: 60 s.
    pub policy: Duration,
    /// For one of the host's hooks to answer: 10 min.
    pub hook: Duration,
    /// For the agent to confirm an answer or a change of settings, or to react to a cancel: 30 s.
    pub confirmation: Duration,
    /// For the agent to stop once we have given up on its turn: 5 s.
    pub interrupt: Duration,
    /// For an ended task to wake the agent: 3 s.
    pub wake: Duration,
    /// A terminal agent that looks idle, with no end marker: 8 s.
    pub idle: Duration,
    /// A terminal agent that draws nothing and logs nothing: 60 s.
    pub quiet: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            turn: None,
            session: None,
            grace: Duration::from_millis(300),
            startup: Duration::from_secs(60),
            unmatched: Duration::from_secs(60),
            stall: Duration::from_secs(30 * 60),
            input: Duration::from_secs(24 * 60 * 60),
            tool: Duration::from_secs(10 * 60),
            policy: Duration::from_secs(60),
            hook: Duration::from_secs(10 * 60),
            confirmation: Duration::from_secs(30),
            interrupt: Duration::from_secs(5),
            wake: Duration::from_secs(3),
            idle: Duration::from_secs(8),
            quiet: Duration::from_secs(60),
        }
    }
}
