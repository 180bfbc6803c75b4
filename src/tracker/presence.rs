//! Whether the session has an agent. In a pool it waits for a slot, and gives its agent up while it is idle.

use std::time::{Duration, Instant};

use super::{Phase, Shutdown, Tracker};
use crate::messages::{Basis, Ending, Failure, Fault, Feature, Observation, Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Presence {
    #[default]
    Absent,
    AwaitingSlot,
    AwaitingPermit,
    Starting,
    Up,
    Parking,
}

#[derive(Debug, Default)]
pub(super) struct AgentState {
    pub(super) presence: Presence,
    /// Numbers the requests for a slot, so that a late order is never taken for the next request's.
    request: u64,
    launch: Option<Start>,
    /// Whether the time in which it could start without a permit has passed.
    pub(super) is_late: bool,
    /// Whether this process has had a turn.
    pub(super) is_used: bool,
    pub(super) was_prompted: bool,
    /// Whether the conversation is sure to be in the agent's history.
    pub(super) is_saved: bool,
    pub(super) has_schedule: bool,
    /// What this agent and those before it have cost.
    pub(super) spent_usd: f64,
    /// Whether it says that it is working.
    pub(super) is_busy: bool,
    /// Its last sign of life.
    pub(super) heard_at: Option<Instant>,
    /// Set once it differs from the one that the session was opened with.
    pub(super) permission_mode: Option<String>,
}

/// A prompt that the model's API refused is in the history too.
pub(super) fn proves_history(fact: &Observation) -> bool {
    match fact {
        Observation::Content(_) | Observation::Model(_) | Observation::SessionChanged(_) => true,
        Observation::TurnEnded(Ending(end)) | Observation::Stuck(Ending(end)) => {
            end.outcome == Outcome::Success
                || matches!(end.failure, Some(Failure::Api | Failure::Exhausted | Failure::Rejected))
        }
        _ => false,
    }
}

/// The conversation that an agent is started on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Start {
    AsOpened,
    /// As opened, under a new id: the agent has answered nothing, and may or may not have saved the old id.
    Anew,
    Resume {
        id: String,
        permission_mode: Option<String>,
        /// What is left of the budget, since each agent counts from zero.
        budget_usd: Option<f64>,
    },
}

/// What a session tells its pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SessionStatus {
    Parked,
    Waiting(u64),
    Busy,
    /// It can be parked.
    Idle {
        is_used: bool,
    },
    /// It is idle, but no other agent could take over. It can only expire.
    Resident,
    /// Its agent is being stopped.
    Leaving,
}

/// What a pool tells a session. One that no longer fits when it arrives is ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PoolOrder {
    Grant(u64),
    Refuse(u64, Fault),
    Park,
    /// A spare is closed, never parked.
    Evict,
    Expire,
    /// A stored session lets its running turn finish, and then ends with its queue intact.
    HandOver,
    /// A stored session's only client will send nothing more, so whatever waits for it is declined.
    ClientGone,
    /// A spare has been given to a caller, whose time limit begins now.
    Adopt(Option<Duration>),
}

impl AgentState {
    pub(super) fn has_process(&self) -> bool {
        matches!(self.presence, Presence::Starting | Presence::Up | Presence::Parking)
    }

    pub(super) fn takes_prompts(&self) -> bool {
        matches!(self.presence, Presence::Starting | Presence::Up)
    }
}

impl Tracker {
    /// Present once for each agent that is to be started.
    pub(crate) fn take_launch(&mut self) -> Option<Start> {
        self.agent.launch.take()
    }

    pub(crate) fn status(&self) -> SessionStatus {
        match (&self.phase, self.agent.presence) {
            (Phase::Closing(_) | Phase::Closed(_), _) | (_, Presence::Parking) => SessionStatus::Leaving,
            (_, Presence::Absent) => SessionStatus::Parked,
            (_, Presence::AwaitingSlot) => SessionStatus::Waiting(self.agent.request),
            (Phase::Open, Presence::Up) if self.is_idle() && self.can_park() => {
                SessionStatus::Idle { is_used: self.agent.is_used }
            }
            (Phase::Open, Presence::Up) if self.is_idle() => SessionStatus::Resident,
            _ => SessionStatus::Busy,
        }
    }

    pub(crate) fn handle_order(&mut self, order: PoolOrder, now: Instant) {
        self.now = now;
        match (order, self.status()) {
            (PoolOrder::Grant(request), SessionStatus::Waiting(open)) if request == open => {
                self.agent.presence = Presence::AwaitingPermit;
                self.agent.is_late = now >= self.began + self.config.starts_freely_for;
            }
            (PoolOrder::Refuse(request, fault), SessionStatus::Waiting(open)) if request == open => match self
                .session_id
            {
                Some(_) => self.end_queued_turns(&Ending::failed(Basis::ERROR, Failure::Undelivered, fault.message)),
                None => self.fail(fault),
            },
            (PoolOrder::Park, SessionStatus::Idle { .. }) => self.agent.presence = Presence::Parking,
            (PoolOrder::Evict, _) => self.handle_shutdown(Shutdown::Now("a session needs the slot".to_owned()), now),
            (PoolOrder::Expire, SessionStatus::Parked | SessionStatus::Resident) => self.phase = Phase::Finishing,
            (PoolOrder::HandOver, _) => self.is_handing_over = true,
            (PoolOrder::ClientGone, _) => self.lose_client(),
            (PoolOrder::Adopt(limit), _) => {
                self.began = now;
                self.config.timeouts.session = limit;
            }
            _ => {}
        }
        self.settle();
    }

    fn is_idle(&self) -> bool {
        self.counts().is_idle() && !self.agent.has_schedule && self.calls.is_empty() && self.changes.sent.is_none()
    }

    fn can_park(&self) -> bool {
        // Another fork would take in what its parent has said since.
        self.has(Feature::Resume) && (self.agent.is_saved || !self.config.is_fork)
    }

    fn budget_left(&self) -> Option<f64> {
        Some(self.config.budget_usd? - self.agent.spent_usd)
    }

    pub(super) fn agent_parked(&mut self) {
        self.agent.presence = Presence::Absent;
        self.agent.is_used = false;
        self.turns.ends_seen = 0;
        self.agent.is_busy = false;
        self.orphans.unseen.clear();
    }

    /// Takes every step towards an agent that is needed, or back from one that no longer is.
    pub(super) fn seek_agent(&mut self) {
        if self.agent.presence == Presence::Absent && self.budget_left().is_some_and(|left| left <= 0.0) {
            // A new agent would ask the model once before it looked at its budget.
            self.end_queued_turns(&Ending::failed(Basis::ERROR, Failure::BudgetLimit, "the session's budget is spent"));
        }
        let is_needed = self.session_id.is_none() || !self.turns.is_empty();
        loop {
            self.agent.presence = match self.agent.presence {
                Presence::AwaitingSlot | Presence::AwaitingPermit if !is_needed => Presence::Absent,
                Presence::Absent if is_needed && self.config.needs_slot => {
                    self.agent.request += 1;
                    Presence::AwaitingSlot
                }
                Presence::Absent if is_needed => Presence::AwaitingPermit,
                Presence::AwaitingPermit if self.has_permit || !self.starts_under_permit() => {
                    self.agent.launch = Some(match &self.session_id {
                        Some(id) if self.agent.is_saved => Start::Resume {
                            id: id.clone(),
                            permission_mode: self.agent.permission_mode.clone(),
                            budget_usd: self.budget_left(),
                        },
                        _ if self.agent.was_prompted => Start::Anew,
                        _ => Start::AsOpened,
                    });
                    self.excuse_silence(self.now);
                    Presence::Starting
                }
                _ => return,
            };
        }
    }
}
