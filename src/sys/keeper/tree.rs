//! The keeper's children: the agent, and the orphans that it has adopted.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::Write,
    os::unix::net::UnixStream,
};

use rustix::process::{Pid, Signal, WaitOptions};

use super::Report;
use crate::messages::{OrphanEnd, OrphanStatus, Process};

const COMMAND_CHARS: usize = 256;

pub(super) struct Tree<'a> {
    agent: u32,
    agent_status: Option<i32>,
    /// The orphans that the host knows of.
    orphans: HashMap<u32, Process>,
    terminated: HashSet<u32>,
    host: &'a UnixStream,
}

impl<'a> Tree<'a> {
    pub(super) fn new(agent: u32, host: &'a UnixStream) -> Self {
        let tree = Self { agent, agent_status: None, orphans: HashMap::new(), terminated: HashSet::new(), host };
        tree.report(&Report::Started { pid: agent });
        tree
    }

    pub(super) fn agent_status(&self) -> Option<i32> {
        self.agent_status
    }

    pub(super) fn report(&self, report: &Report) {
        // A dead host is noticed by its EOF.
        _ = { self.host }.write_all(&super::line(report));
    }

    /// Reports the orphans that have come and gone. What a dead agent drops is debris, and is not reported.
    pub(super) fn scan(&mut self) {
        self.reap(true);
        if self.agent_status.is_none() {
            for pid in self.children() {
                self.announce(pid);
            }
        }
    }

    /// One round of stopping. Returns whether anything is left to stop.
    ///
    /// A child's own children come to us as it dies, so repeated rounds reach the whole tree.
    pub(super) fn signal_children(&mut self, grace_is_over: bool, keep_orphans: bool) -> bool {
        self.reap(false);
        let mut targets = self.children();
        targets.retain(|pid| !(keep_orphans && self.orphans.contains_key(pid)));
        for &target in &targets {
            let Some(pid) = i32::try_from(target).ok().and_then(Pid::from_raw) else {
                continue;
            };
            // Without a subreaper, the agent's group is all that can be reached.
            let send = if cfg!(target_os = "linux") {
                rustix::process::kill_process
            } else {
                rustix::process::kill_process_group
            };
            if grace_is_over {
                _ = send(pid, Signal::KILL);
            } else if self.terminated.insert(target) {
                _ = send(pid, Signal::TERM).and_then(|()| send(pid, Signal::CONT));
            }
        }
        !targets.is_empty()
    }

    fn announce(&mut self, pid: u32) {
        if pid != self.agent && !self.orphans.contains_key(&pid) {
            let process = Process { pid, command: command_line(pid) };
            self.report(&Report::OrphanStarted(process.clone()));
            self.orphans.insert(pid, process);
        }
    }

    fn reap(&mut self, announce: bool) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            let pid = pid.as_raw_pid().unsigned_abs();
            if pid == self.agent && self.agent_status.is_none() {
                self.agent_status = Some(status.as_raw());
            } else if announce && self.agent_status.is_none() && status.exit_status() != Some(0) {
                // One that exited cleanly before we saw it is no news: agents drop such shells all the time.
                self.announce(pid);
            }
            if let Some(process) = self.orphans.remove(&pid) {
                let (exit_code, signal) = (status.exit_status(), status.terminating_signal());
                let status = if signal.is_some() { OrphanStatus::Killed } else { OrphanStatus::Exited };
                self.report(&Report::OrphanEnded(OrphanEnd { process, status, exit_code, signal }));
            }
        }
    }

    fn children(&self) -> Vec<u32> {
        let mut children = match fs::read_to_string("/proc/thread-self/children") {
            Ok(listed) => listed.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
            Err(_) => children_by_parent_pid(),
        };
        if self.agent_status.is_none() && !children.contains(&self.agent) {
            children.push(self.agent);
        }
        children
    }
}

/// For kernels built without the list of children.
fn children_by_parent_pid() -> Vec<u32> {
    let parent_line = format!("\nPPid:\t{}\n", std::process::id());
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent_line))
    })
    .collect()
}

fn command_line(pid: u32) -> Option<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|line| !line.is_empty())?;
    Some(String::from_utf8_lossy(&line).trim_end_matches('\0').replace('\0', " ").chars().take(COMMAND_CHARS).collect())
}
