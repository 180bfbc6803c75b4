//! The end of a session: whatever is open ends, in a fixed order, and the counts reach zero.

use std::time::Instant;

use super::{Phase, Tracker, presence::Presence};
use crate::messages::{
    Basis, Ending, ErrorCode, EventKind, Failure, Fault, Observation, OrphanEnd, OrphanStatus, Resolution,
};

/// Why a session that was told to finish ends with an `error` all the same.
pub(crate) const WORK_LEFT: &str = "the session finished with background work still running";

/// How a client ends a session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// No more prompts or answers will come. Running and queued turns finish first; tasks are not waited for.
    Finish,
    /// End now, for the reason given.
    Now(String),
}

/// How the agent is to be stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Its work is done, so it may take its time. The processes that the client asked to keep are kept.
    Finished,
    /// The client ended the session. The same processes are kept.
    Closed,
    /// It is idle, and the session goes on without it. Nothing is kept.
    Parked,
    /// The session failed, so nothing is kept.
    Failed,
}

#[derive(Debug)]
pub(super) struct Closing {
    fault: Option<Fault>,
    stop: Stop,
    /// They come last in the closing sequence, however early they happen.
    orphan_ends: Vec<OrphanEnd>,
}

impl Tracker {
    /// Whether the agent is being stopped.
    pub fn is_stopping(&self) -> bool {
        self.stopping().is_some()
    }

    /// Begins to end the session on the client's word.
    pub fn handle_shutdown(&mut self, shutdown: Shutdown, now: Instant) {
        self.now = now;
        match (shutdown, &self.phase) {
            (Shutdown::Finish, Phase::Open) => {
                self.phase = Phase::Finishing;
                self.lose_client();
            }
            (Shutdown::Now(reason), Phase::Open | Phase::Finishing) => {
                self.begin_closing(Some(Fault::new(ErrorCode::Closed, reason)), Stop::Closed);
            }
            _ => {}
        }
        self.settle();
    }

    /// Set while the agent should be stopped. Report [`Observation::Gone`] when it has been.
    pub(crate) fn stopping(&self) -> Option<Stop> {
        match &self.phase {
            Phase::Closing(closing) => Some(closing.stop),
            Phase::Closed(_) => None,
            _ => (self.agent.presence == Presence::Parking).then_some(Stop::Parked),
        }
    }

    /// How the session ended, once its last event has been made.
    pub fn closed(&self) -> Option<&Result<(), Fault>> {
        match &self.phase {
            Phase::Closed(result) => Some(result),
            _ => None,
        }
    }

    pub(super) fn lose_client(&mut self) {
        self.has_client = false;
        if matches!(self.phase, Phase::Open | Phase::Finishing) {
            self.deny_requests(|_| true, Resolution::Dismissed);
            self.fail_calls_to_client();
        }
    }

    pub(super) fn fail(&mut self, fault: Fault) {
        self.begin_closing(Some(fault), Stop::Failed);
    }

    pub(super) fn begin_closing(&mut self, fault: Option<Fault>, stop: Stop) {
        // An agent can begin another tool while it winds down on SIGTERM.
        self.interrupt_agent();
        self.abort_closures();
        self.phase = Phase::Closing(Closing { fault, stop, orphan_ends: Vec::new() });
        if !self.agent.has_process() {
            self.apply_while_closing(Observation::Gone);
        }
    }

    /// What a dying agent says is an effect of being stopped, so only its usage and the keeper are still heard.
    pub(super) fn apply_while_closing(&mut self, fact: Observation) {
        let Phase::Closing(closing) = &mut self.phase else {
            return;
        };
        match fact {
            Observation::Used(usage) => self.turns.with_running(|turn| turn.usage += usage),
            Observation::OrphanStarted(process) => self.orphan_started(process),
            Observation::OrphanEnded(end) => closing.orphan_ends.push(end),
            Observation::Gone => {
                let fault = closing.fault.take();
                let has_failed = closing.stop == Stop::Failed;
                let orphan_ends = std::mem::take(&mut closing.orphan_ends);
                self.phase = Phase::Closed(fault.clone().map_or(Ok(()), Err));
                match fault {
                    Some(fault) if self.session_id.is_none() => self.fail_startup(fault),
                    fault => self.close(fault, orphan_ends, has_failed),
                }
            }
            _ => {}
        }
    }

    /// The client never saw `ready`, so it has seen nothing that needs an ending.
    fn fail_startup(&mut self, fault: Fault) {
        self.turns = Default::default();
        self.tasks = Default::default();
        self.requests = Default::default();
        self.calls = Default::default();
        self.orphans = Default::default();
        // A stored stream stays empty, so that a later agent can still open it.
        if !self.config.is_stored {
            self.out.open_with_only(EventKind::Error(fault.into_fatal()), self.unix_time());
        }
    }

    fn close(&mut self, fault: Option<Fault>, orphan_ends: Vec<OrphanEnd>, has_failed: bool) {
        let exited = |pid| orphan_ends.iter().any(|end| end.process.pid == pid && end.status == OrphanStatus::Exited);
        let work_left =
            !self.tasks.is_empty() || self.turns.steers.len() > 0 || !self.orphans.live.keys().copied().all(exited);
        let left = || Fault::new(ErrorCode::Closed, WORK_LEFT);
        let fault = fault.or_else(|| work_left.then(left));
        if !self.config.is_stored {
            return self.end_open_work(fault.map(Fault::into_fatal), orphan_ends);
        }
        // The queue waits for the next agent, unless this one failed before any prompt, as the next most likely would.
        let keeps_queue = !has_failed || self.agent.is_used;
        let queue = if keeps_queue { std::mem::take(&mut self.turns.queue) } else { Default::default() };
        self.end_open_work(fault.map(|fault| Fault { ends_work: true, ..fault }), orphan_ends);
        self.turns.queue = queue;
    }

    /// The closing sequence: requests, calls, steers, the error, turns, tasks, orphans.
    pub(super) fn end_open_work(&mut self, fault: Option<Fault>, mut orphan_ends: Vec<OrphanEnd>) {
        self.close_requests(|_| true, Resolution::Error);
        self.end_all_calls();
        self.drop_all_steers();
        self.tasks.forget_awaited();
        if let Some(fault) = fault {
            self.out.emit(None, EventKind::Error(fault.clone()));
            self.end_all_turns(&match fault.code {
                ErrorCode::Timeout => Ending::failed(Basis::TIMEOUT, Failure::Timeout, fault.message),
                _ => Ending::failed(Basis::ERROR, Failure::Session, fault.message),
            });
        }
        self.end_all_tasks();
        orphan_ends.extend(self.orphans.live.values().cloned().map(OrphanEnd::abandoned));
        for end in orphan_ends {
            self.orphan_ended(end);
        }
        self.out.actions.clear();
    }
}
