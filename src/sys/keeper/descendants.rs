//! Finds an agent's processes in the process table, for when no subreaper collects them.
//!
//! A process belongs to the agent if it has one of the markers, if an earlier look found it, or if its parent or
//! the leader of its session belongs. So one that drops its environment is lost only if it also loses both of those
//! before a look has seen them.

use std::{
    collections::{HashMap, HashSet},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{Marker, STOPPING_TICK};
use crate::sys::process_table::{self, Entry, Identity};

/// After this many rounds of SIGKILL, what is left is something that we may not signal.
const MOST_KILL_ROUNDS: usize = 50;

#[derive(Clone, Debug)]
pub(crate) struct Descendants {
    markers: Vec<Marker>,
    /// When the agent started. Nothing older is its descendant, whatever marker it has.
    since: Option<u64>,
    /// The start time of each process that was found, for as long as it or the session that it led exists.
    known: HashMap<u32, u64>,
}

impl Descendants {
    pub(crate) fn marked_by(marker: Marker) -> Self {
        Self { markers: vec![marker], since: None, known: HashMap::new() }
    }

    pub(crate) fn add_marker(&mut self, marker: Marker) {
        self.markers.push(marker);
    }

    /// Adds a process that is known to belong. The agent must be the first.
    pub(crate) fn add(&mut self, process: Identity) {
        self.since.get_or_insert(process.started);
        self.known.insert(process.pid, process.started);
    }

    pub(crate) fn forget(&mut self, pid: u32) {
        self.known.remove(&pid);
    }

    /// The processes that a subreaper would have as its children: the agent, and those that have lost their parent.
    pub(super) fn roots(&mut self) -> Vec<u32> {
        let found = self.find();
        let pids: HashSet<u32> = found.iter().map(|entry| entry.pid).collect();
        found.iter().filter(|entry| !pids.contains(&entry.parent)).map(|entry| entry.pid).collect()
    }

    /// Sends SIGTERM to every descendant, and SIGKILL after the grace. It blocks, and returns the survivors.
    pub(crate) fn stop(mut self, grace: Duration) -> Vec<u32> {
        for entry in self.find() {
            process_table::signal(entry.pid, Signal::TERM);
            process_table::signal(entry.pid, Signal::CONT);
        }
        let kill_at = Instant::now() + grace;
        while Instant::now() < kill_at && !self.find().is_empty() {
            thread::sleep(STOPPING_TICK);
        }
        for _ in 0..MOST_KILL_ROUNDS {
            let left = self.find();
            if left.is_empty() {
                return Vec::new();
            }
            for entry in left {
                process_table::signal(entry.pid, Signal::KILL);
            }
            thread::sleep(STOPPING_TICK);
        }
        self.find().iter().map(|entry| entry.pid).collect()
    }

    /// The table is not read in one instant, so a process that forks and exits meanwhile can hide its child.
    /// The second look finds that child.
    fn find(&mut self) -> Vec<Entry> {
        self.look();
        self.look()
    }

    fn look(&mut self) -> Vec<Entry> {
        let mut others = process_table::all();
        self.forget_the_dead(&others);
        others.retain(|entry| self.since.is_none_or(|since| entry.started >= since));
        let mut found: Vec<Entry> =
            others.extract_if(.., |entry| self.is_related(entry) || self.is_marked(entry)).collect();
        loop {
            self.known.extend(found.iter().map(|entry| (entry.pid, entry.started)));
            let count = found.len();
            found.extend(others.extract_if(.., |entry| self.is_related(entry)));
            if found.len() == count {
                return found;
            }
        }
    }

    /// The system does not reuse an id while a session still has it.
    fn forget_the_dead(&mut self, table: &[Entry]) {
        let start_times: HashMap<u32, u64> = table.iter().map(|entry| (entry.pid, entry.started)).collect();
        let sessions: HashSet<u32> = table.iter().map(|entry| entry.session).collect();
        self.known.retain(|pid, started| match start_times.get(pid) {
            Some(current) => current == started,
            None => sessions.contains(pid),
        });
    }

    fn is_related(&self, entry: &Entry) -> bool {
        [entry.pid, entry.parent, entry.session].iter().any(|pid| self.known.contains_key(pid))
    }

    fn is_marked(&self, entry: &Entry) -> bool {
        let environment = process_table::environment(entry.pid);
        self.markers.iter().any(|marker| marker.is_in(&environment))
    }
}
