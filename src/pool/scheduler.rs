//! Who gets an agent, who gives one up, and when. Pure, like the tracker: no I/O and no clock.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use super::{PoolOptions, PoolStats, digest::Digest};
use crate::{
    messages::{ErrorCode, Fault},
    tracker::{PoolOrder, SessionStatus},
};

/// An agent that has had no turn is safe from pressure for this long, since its first prompt is likely on its way.
const SHELTER: Duration = Duration::from_secs(1);

pub(super) struct Scheduler {
    options: PoolOptions,
    entries: HashMap<u64, Entry>,
    /// The entries that have a slot.
    holders: BTreeSet<u64>,
    /// By credential, so that one at its limit holds up no other.
    queues: HashMap<Digest, BTreeMap<Rank, u64>>,
    deadlines: BTreeSet<(Instant, u64)>,
    last_arrival: u64,
    totals: PoolStats,
    orders: Vec<(u64, PoolOrder)>,
}

struct Entry {
    credential: Digest,
    is_spare: bool,
    state: State,
    due: Option<Instant>,
}

/// Spares come after every session.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_spare: bool,
    arrival: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Parked,
    Waiting { request: u64, rank: Rank },
    Busy,
    Idle { since: Instant, is_sheltered: bool },
    Resident,
    Leaving,
}

impl Scheduler {
    pub(super) fn new(options: PoolOptions) -> Self {
        Self {
            options,
            entries: HashMap::new(),
            holders: BTreeSet::new(),
            queues: HashMap::new(),
            deadlines: BTreeSet::new(),
            last_arrival: 0,
            totals: PoolStats::default(),
            orders: Vec::new(),
        }
    }

    pub(super) fn join(&mut self, number: u64, credential: Digest, is_spare: bool) {
        self.entries.insert(number, Entry { credential, is_spare, state: State::Parked, due: None });
    }

    /// Makes a spare an ordinary session, if it has an agent.
    pub(super) fn claim(&mut self, number: u64, now: Instant) -> bool {
        let Some(entry) = self.entries.get_mut(&number) else {
            return false;
        };
        let state = match entry.state {
            State::Busy | State::Resident => entry.state,
            State::Idle { .. } => State::Idle { since: now, is_sheltered: true },
            _ => return false,
        };
        entry.is_spare = false;
        self.set(number, state, now);
        true
    }

    /// `None` means that the session has ended.
    pub(super) fn handle_report(&mut self, number: u64, status: Option<SessionStatus>, now: Instant) {
        let Some(&Entry { is_spare, state, .. }) = self.entries.get(&number) else {
            return;
        };
        let state = match status {
            None | Some(SessionStatus::Parked) => State::Parked,
            // A spare is closed, never parked, so it cannot have changed its mind.
            _ if is_spare && state == State::Leaving => state,
            Some(SessionStatus::Waiting(request)) => {
                self.last_arrival += 1;
                State::Waiting { request, rank: Rank { is_spare, arrival: self.last_arrival } }
            }
            Some(SessionStatus::Busy) => State::Busy,
            Some(SessionStatus::Idle { is_used }) => State::Idle { since: now, is_sheltered: !is_used },
            Some(SessionStatus::Resident) => State::Resident,
            Some(SessionStatus::Leaving) => State::Leaving,
        };
        self.set(number, state, now);
        if status.is_none() {
            self.set_due(number, None);
            self.entries.remove(&number);
        }
        self.grant(now);
        if let Some(&Entry { state: State::Waiting { request, .. }, is_spare: false, .. }) = self.entries.get(&number)
            && self.queues.values().map(sessions_in).sum::<usize>() > self.options.max_waiting
        {
            let why = format!("{} sessions are waiting for an agent already", self.options.max_waiting);
            self.refuse(number, request, &why, now);
        }
        self.make_room(now);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        while let Some(&(_, number)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            self.set_due(number, None);
            match self.entries.get(&number).map(|entry| entry.state) {
                Some(State::Parked | State::Resident) => self.orders.push((number, PoolOrder::Expire)),
                Some(State::Waiting { request, .. }) => {
                    self.refuse(number, request, &format!("no agent was free in {:?}", self.options.wait_timeout), now);
                }
                Some(State::Idle { since, is_sheltered: true }) => {
                    self.set(number, State::Idle { since, is_sheltered: false }, now);
                }
                Some(State::Idle { .. }) => self.park(number, now),
                _ => {}
            }
        }
        self.make_room(now);
    }

    pub(super) fn take_orders(&mut self) -> Vec<(u64, PoolOrder)> {
        std::mem::take(&mut self.orders)
    }

    pub(super) fn stats(&self) -> PoolStats {
        let mut stats = self.totals;
        for entry in self.entries.values() {
            match entry.state {
                State::Parked | State::Waiting { .. } if entry.is_spare => {}
                _ if entry.is_spare => stats.spares += 1,
                State::Parked => stats.parked += 1,
                State::Waiting { .. } => stats.waiting += 1,
                State::Busy | State::Resident | State::Leaving => stats.busy += 1,
                State::Idle { .. } => stats.idle += 1,
            }
        }
        stats
    }

    /// The one place where a state changes, so that the indexes follow.
    fn set(&mut self, number: u64, state: State, now: Instant) {
        let Some(entry) = self.entries.get_mut(&number) else {
            return;
        };
        let queue = self.queues.entry(entry.credential).or_default();
        if let State::Waiting { rank, .. } = std::mem::replace(&mut entry.state, state) {
            queue.remove(&rank);
        }
        match state {
            State::Parked => _ = self.holders.remove(&number),
            State::Waiting { rank, .. } => _ = (self.holders.remove(&number), queue.insert(rank, number)),
            _ => _ = self.holders.insert(number),
        }
        if queue.is_empty() {
            self.queues.remove(&entry.credential);
        }
        let due = match state {
            _ if entry.is_spare => None,
            State::Parked | State::Resident => now.checked_add(self.options.expire_after),
            State::Waiting { .. } => now.checked_add(self.options.wait_timeout),
            State::Idle { since, is_sheltered: true } => since.checked_add(SHELTER),
            State::Idle { since, .. } => since.checked_add(self.options.park_after),
            State::Busy | State::Leaving => None,
        };
        self.set_due(number, due);
    }

    fn set_due(&mut self, number: u64, due: Option<Instant>) {
        if let Some(entry) = self.entries.get_mut(&number) {
            std::mem::replace(&mut entry.due, due).map(|earlier| self.deadlines.remove(&(earlier, number)));
            self.deadlines.extend(due.map(|due| (due, number)));
        }
    }

    fn holding(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.holders.iter().filter_map(|number| Some((*number, self.entries.get(number)?)))
    }

    fn room_for(&self, credential: &Digest) -> usize {
        let held = self.holding().filter(|(_, entry)| entry.credential == *credential).count();
        self.options.max_agents_per_credential.saturating_sub(held)
    }

    fn grant(&mut self, now: Instant) {
        while self.holders.len() < self.options.max_agents {
            let with_room = self.queues.iter().filter(|(credential, _)| self.room_for(credential) > 0);
            let Some((_, &number)) = with_room.filter_map(|(_, queue)| queue.first_key_value()).min() else {
                return;
            };
            let Some(State::Waiting { request, .. }) = self.entries.get(&number).map(|entry| entry.state) else {
                return;
            };
            self.totals.started += 1;
            self.set(number, State::Busy, now);
            self.orders.push((number, PoolOrder::Grant(request)));
        }
    }

    /// Parks one idle session for each waiting one that no leaving agent will make room for.
    fn make_room(&mut self, now: Instant) {
        let mut held_by_cap = 0;
        let mut promised = 0;
        for (credential, waiting) in Vec::from_iter(self.queues.iter().map(|(it, queue)| (*it, sessions_in(queue)))) {
            let entering = waiting.min(self.room_for(&credential));
            held_by_cap += entering;
            promised += self.vacate(waiting - entering, |entry| entry.credential == credential, now);
        }
        if held_by_cap > 0 {
            self.vacate(held_by_cap + promised, |_| true, now);
        }
    }

    /// Gets up to `wanted` of these entries leaving: spares first, then the longest idle. Returns how many are.
    fn vacate(&mut self, wanted: usize, among: impl Fn(&Entry) -> bool, now: Instant) -> usize {
        let mut leaving = 0;
        let mut candidates = Vec::new();
        for (number, entry) in self.holding().filter(|(_, entry)| among(entry)) {
            match entry.state {
                State::Leaving => leaving += 1,
                _ if entry.is_spare => candidates.push((None, number)),
                State::Idle { since, is_sheltered: false } => candidates.push((Some(since), number)),
                _ => {}
            }
        }
        candidates.sort_unstable();
        candidates.truncate(wanted.saturating_sub(leaving));
        for (_, number) in &candidates {
            self.park(*number, now);
        }
        wanted.min(leaving + candidates.len())
    }

    fn park(&mut self, number: u64, now: Instant) {
        self.set(number, State::Leaving, now);
        let is_spare = self.entries.get(&number).is_some_and(|entry| entry.is_spare);
        self.orders.push((number, if is_spare { PoolOrder::Evict } else { PoolOrder::Park }));
    }

    fn refuse(&mut self, number: u64, request: u64, why: &str, now: Instant) {
        self.totals.refused += 1;
        self.set(number, State::Parked, now);
        let fault = Fault::new(ErrorCode::Busy, format!("the pool is full: {why}"));
        self.orders.push((number, PoolOrder::Refuse(request, fault)));
    }
}

fn sessions_in(queue: &BTreeMap<Rank, u64>) -> usize {
    queue.len() - queue.keys().rev().take_while(|rank| rank.is_spare).count()
}
