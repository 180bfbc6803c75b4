//! The top of an agent's tree: the agent, and the orphans. A subreaper has these as its children.

use std::{collections::HashMap, io::Write, os::unix::net::UnixStream, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Signal, WaitOptions},
};

use super::{Deadline, Descendants, Marker, Report, SHORT_GRACE};
use crate::{
    messages::{OrphanEnd, OrphanStatus, Process},
    sys::process_table,
};

const COMMAND_CHARS: usize = 256;

pub(super) struct Tree<'a> {
    agent: u32,
    agent_status: Option<i32>,
    /// The orphans that the host knows of.
    orphans: HashMap<u32, Process>,
    /// The last signal that each process was sent.
    signalled: HashMap<u32, Signal>,
    /// The process table's view of the tree, for a keeper that is no subreaper.
    descendants: Option<Descendants>,
    /// Whether the children that the agent leaves as it ends get time to finish.
    pub(super) awaits_children: bool,
    host: &'a UnixStream,
    deadline: Option<&'a Deadline>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(
        agent: u32,
        descendants: Option<Descendants>,
        host: &'a UnixStream,
        deadline: Option<&'a Deadline>,
    ) -> Self {
        let mut tree = Self {
            agent,
            agent_status: None,
            orphans: HashMap::new(),
            signalled: HashMap::new(),
            descendants,
            awaits_children: false,
            host,
            deadline,
        };
        tree.report(&Report::Started { pid: agent });
        tree.identify(agent);
        tree
    }

    pub(super) fn add_marker(&mut self, marker: Marker) {
        if let Some(descendants) = &mut self.descendants {
            descendants.add_marker(marker);
        }
    }

    pub(super) fn agent_status(&self) -> Option<i32> {
        self.agent_status
    }

    pub(super) fn report(&self, report: &Report) {
        if self.deadline.is_none_or(|deadline| self.host_has_room_before(deadline)) {
            // A dead host is noticed by its EOF.
            _ = { self.host }.write_all(&super::line(report));
        }
    }

    /// A paused host reads nothing, and a write that blocks would keep the keeper from enforcing the deadline.
    fn host_has_room_before(&self, deadline: &Deadline) -> bool {
        loop {
            let time_left = deadline.time_left();
            let mut host = [PollFd::new(self.host, PollFlags::OUT)];
            if poll(&mut host, Timespec::try_from(time_left).ok().as_ref()) == Ok(1) {
                return true;
            }
            if time_left.is_zero() {
                return false;
            }
        }
    }

    /// Reports the orphans that have come and gone. Those that a dead agent leaves behind are not reported.
    pub(super) fn scan(&mut self) {
        self.reap(true);
        if self.agent_status.is_none() {
            for pid in self.children() {
                self.announce(pid);
            }
        }
    }

    /// The agent's topmost descendants whose arguments hold this text.
    pub(super) fn find(&self, text: &str) -> Vec<Process> {
        let mut unvisited = process_table::all();
        let mut parents = vec![self.agent];
        let mut found = Vec::new();
        while let Some(parent) = parents.pop() {
            for child in unvisited.extract_if(.., |entry| entry.parent == parent) {
                match command_line(child.pid) {
                    Some(line) if line.contains(text) => found.push(Process { pid: child.pid, command: Some(line) }),
                    _ => parents.push(child.pid),
                }
            }
        }
        found
    }

    /// One round of stopping. Returns whether anything is left to stop.
    ///
    /// A child's own children come to us as it dies, so repeated rounds reach the whole tree.
    pub(super) fn signal_children(&mut self, grace_left: Duration, keep_orphans: bool) -> bool {
        self.reap(false);
        let mut targets = self.children();
        targets.retain(|pid| !(keep_orphans && self.orphans.contains_key(pid)));
        let is_patient = self.awaits_children && grace_left > SHORT_GRACE;
        for &pid in &targets {
            if is_patient && pid != self.agent && !self.orphans.contains_key(&pid) {
                continue;
            }
            if grace_left.is_zero() {
                self.signalled.insert(pid, Signal::KILL);
                process_table::signal(pid, Signal::KILL);
            } else if self.signalled.insert(pid, Signal::TERM).is_none() {
                process_table::signal(pid, Signal::TERM);
                process_table::signal(pid, Signal::CONT);
            }
        }
        !targets.is_empty()
    }

    fn announce(&mut self, pid: u32) {
        if pid != self.agent && !self.orphans.contains_key(&pid) {
            self.identify(pid);
            let command = command_line(pid).map(|line| line.chars().take(COMMAND_CHARS).collect());
            let process = Process { pid, command };
            self.report(&Report::OrphanStarted(process.clone()));
            self.orphans.insert(pid, process);
        }
    }

    fn identify(&mut self, pid: u32) {
        if let Some(identity) = process_table::identify(pid) {
            self.report(&Report::Identified(identity));
            if let Some(descendants) = &mut self.descendants {
                descendants.add(identity);
            }
        }
    }

    /// With `announce`, an orphan that died before it was seen is reported too, by its end alone.
    fn reap(&mut self, announce: bool) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            let pid = pid.as_raw_pid().unsigned_abs();
            if pid == self.agent && self.agent_status.is_none() {
                self.agent_status = Some(status.as_raw());
            }
            let unseen = (announce && self.agent_status.is_none()).then_some(Process { pid, command: None });
            if let Some(process) = self.orphans.remove(&pid).or(unseen) {
                let exit_code = status.exit_status();
                let signal = status.terminating_signal();
                let status = if signal.is_some() { OrphanStatus::Killed } else { OrphanStatus::Exited };
                self.report(&Report::OrphanEnded(OrphanEnd { process, status, exit_code, signal }));
            }
        }
    }

    fn children(&mut self) -> Vec<u32> {
        let mut children = match &mut self.descendants {
            None => process_table::children(),
            Some(descendants) => {
                let roots = descendants.roots();
                self.report_vanished_orphans(&roots);
                roots
            }
        };
        if self.agent_status.is_none() && !children.contains(&self.agent) {
            children.push(self.agent);
        }
        children
    }

    /// Only a parent learns how a process ended, so all that we know is whether we signalled it.
    fn report_vanished_orphans(&mut self, alive: &[u32]) {
        let vanished: Vec<_> = self.orphans.extract_if(|pid, _| !alive.contains(pid)).collect();
        for (pid, process) in vanished {
            let signal = self.signalled.get(&pid).map(|signal| signal.as_raw());
            let status = if signal.is_some() { OrphanStatus::Killed } else { OrphanStatus::Exited };
            self.report(&Report::OrphanEnded(OrphanEnd { process, status, exit_code: None, signal }));
        }
    }
}

fn command_line(pid: u32) -> Option<String> {
    let line = Some(process_table::arguments(pid)).filter(|line| !line.is_empty())?;
    Some(String::from_utf8_lossy(&line).trim_end_matches('\0').replace('\0', " "))
}
