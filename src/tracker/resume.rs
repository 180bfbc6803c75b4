//! Going on from a stream whose tracker and agent are gone.

use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

use super::{Config, Snapshot, Tracker, host_calls::HostCalls, outbox::Outbox, requests::Requests, turns::Turns};
use crate::messages::{Fault, Prompt, State, TaskStart, TurnId};

impl Tracker {
    /// Takes over a session from the last state of its journal.
    ///
    /// All that was open there ends with `reason`, by the usual closing sequence, since a turn that may have started is
    /// never run again. If `reason` is fatal, the session ends with that. Otherwise it goes on: its numbers continue, a
    /// prompt's key is still known, and the next prompt starts an agent on the same conversation.
    pub fn resume(config: Config, snapshot: &Snapshot, reason: Fault, now: Instant, date: SystemTime) -> Self {
        let mut tracker = Self::without_agent(config, now, date);
        tracker.restore(snapshot, &BTreeMap::new());
        if reason.fatal {
            tracker.fail(reason);
        } else if tracker.has_restored_work() {
            tracker.end_open_work(Some(reason), Vec::new());
        }
        tracker.settle();
        tracker
    }

    /// The counts leave out requests if this tracker takes none, but its predecessor may have left some open.
    pub(super) fn has_restored_work(&self) -> bool {
        !self.counts().is_idle() || self.requests.len() > 0
    }

    /// Takes in all that is open, but for the turns that go on with these prompts.
    pub(super) fn restore(&mut self, snapshot: &Snapshot, going_on: &BTreeMap<TurnId, Prompt>) {
        let Some(session_id) = snapshot.conversations().last() else {
            return;
        };
        self.session_id = Some(session_id.clone());
        self.agent.is_saved = snapshot.is_saved;
        self.agent.was_prompted = snapshot.last_turn > self.config.numbering_base;
        self.agent.spent_usd = snapshot.spent_usd;
        self.turns = Turns::counting_from(snapshot.last_turn, snapshot.last_steer);
        self.turns.keys = snapshot.keys.clone();
        self.turns.steers.cancelled = snapshot.cancelled.clone();
        self.requests = Requests::counting_from(snapshot.last_request);
        self.calls = HostCalls::counting_from(snapshot.last_call);
        self.changes.made = snapshot.configuration.clone();

        let State { turns, tasks, input_requests, orphans, calls, steers } = snapshot.state();
        for turn in turns.into_iter().filter(|open| !going_on.contains_key(&open.turn.id)) {
            self.restore_turn(turn);
        }
        for task in tasks {
            self.task_started(TaskStart::from(task));
        }
        for request in input_requests.unwrap_or_default() {
            self.requests.restore(request);
        }
        for call in calls {
            self.calls.restore(call);
        }
        for steer in steers {
            self.turns.steers.restore(steer);
        }
        for process in orphans.unwrap_or_default() {
            self.orphan_started(process);
        }
        // The stream has the events that announced all these.
        self.out = Outbox::continuing_after(snapshot.seq());
    }
}
