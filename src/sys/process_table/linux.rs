//! The process table on Linux, from `/proc`.
//!
//! `/proc` may belong to an outer pid namespace, as after `unshare --pid`. The ids that it lists then name other
//! processes here, so each is translated before it leaves this file.

use std::{fs, os::fd::AsRawFd, sync::LazyLock};

use rustix::process::{PidfdFlags, pidfd_open};

use super::{Entry, Identity, as_pid, session_of};

/// How many pid namespaces lie between that of `/proc` and ours.
static DEPTH: LazyLock<usize> = LazyLock::new(|| ids_by_namespace("self").len().saturating_sub(1));

/// A process's id as `/proc` lists it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Listed(u32);

struct Stat {
    has_exited: bool,
    parent: Listed,
    started: u64,
}

pub(crate) fn all() -> Vec<Entry> {
    let live = |listed: Listed| {
        let pid = listed.checked_pid()?;
        let stat = listed.stat().filter(|stat| !stat.has_exited)?;
        let parent = stat.parent.checked_pid().unwrap_or(0);
        Some(Entry { pid, started: stat.started, parent, session: session_of(pid) })
    };
    Listed::all().filter_map(live).collect()
}

pub(crate) fn identify(pid: u32) -> Option<Identity> {
    Some(Identity { pid, started: Listed::of(pid)?.stat()?.started })
}

/// This process's children, including those that have exited and are not yet reaped.
pub(crate) fn children() -> Vec<u32> {
    let listed = match fs::read_to_string("/proc/thread-self/children") {
        Ok(list) => list.split_whitespace().filter_map(|id| id.parse().ok()).map(Listed).collect(),
        Err(_) => children_by_parent(),
    };
    listed.into_iter().filter_map(Listed::pid).collect()
}

/// A process's arguments, with a NUL after each. The result is empty if they cannot be read.
pub(crate) fn arguments(pid: u32) -> Vec<u8> {
    Listed::of(pid).and_then(|listed| listed.read("cmdline")).unwrap_or_default()
}

/// The variables that a process started with, with a NUL after each. The result is empty if they cannot be read.
pub(crate) fn environment(pid: u32) -> Vec<u8> {
    Listed::of(pid).and_then(|listed| listed.read("environ")).unwrap_or_default()
}

/// Finds the children by their parent, on a kernel that is built without the list of children.
fn children_by_parent() -> Vec<Listed> {
    let own = Listed::of(std::process::id());
    Listed::all().filter(|listed| listed.stat().is_some_and(|stat| Some(stat.parent) == own)).collect()
}

impl Listed {
    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self)
    }

    fn of(pid: u32) -> Option<Self> {
        if *DEPTH == 0 {
            return Some(Self(pid));
        }
        let handle = pidfd_open(as_pid(pid)?, PidfdFlags::empty()).ok()?;
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
        info.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok().map(Self)
    }

    /// The process's id in our namespace. The id is right only for a process in that namespace or below, as a child is.
    fn pid(self) -> Option<u32> {
        match *DEPTH {
            0 => Some(self.0),
            depth => ids_by_namespace(&self.0.to_string()).get(depth).copied(),
        }
    }

    /// The id in our namespace of any process. A process in a namespace beside ours has none.
    fn checked_pid(self) -> Option<u32> {
        self.pid().filter(|pid| Self::of(*pid) == Some(self))
    }

    fn read(self, file: &str) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{}/{file}", self.0)).ok()
    }

    fn stat(self) -> Option<Stat> {
        let line = self.read("stat")?;
        // The name comes before the other fields, and may hold any byte.
        let after_name = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        // A process whose first thread has ended is shown as a zombie while its other threads run.
        let has_exited = matches!(*fields.first()?, "Z" | "X") && matches!(*fields.get(17)?, "0" | "1");
        Some(Stat { has_exited, parent: Self(fields.get(1)?.parse().ok()?), started: fields.get(19)?.parse().ok()? })
    }
}

/// A process's id in each namespace, from that of `/proc` inwards.
fn ids_by_namespace(name: &str) -> Vec<u32> {
    let status = fs::read(format!("/proc/{name}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}
