//! The system's list of processes. Every id here is one that this process can signal.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
#[cfg(any(target_os = "macos", test))]
mod procargs;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

pub(crate) use self::platform::{all, arguments, children, environment, identify};

/// Names one process, even after its id has been reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: u32,
    /// When the process started, in the platform's own unit. A later process has a value that is no smaller.
    pub(crate) started: u64,
}

/// A process that has not exited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) pid: u32,
    pub(crate) started: u64,
    /// The id of its parent, or zero if we cannot see the parent.
    pub(crate) parent: u32,
    /// The id of its session's leader, or zero if we cannot see it.
    pub(crate) session: u32,
}

/// A process that has gone, or that we may not signal, is skipped.
pub(crate) fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = as_pid(pid) {
        _ = rustix::process::kill_process(pid, signal);
    }
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

fn session_of(pid: u32) -> u32 {
    // SAFETY: it only looks the id up. Unlike rustix's, it allows a leader outside our pid namespace.
    let session = unsafe { libc::getsid(pid.cast_signed()) };
    session.try_into().unwrap_or(0)
}
