//! Events from outside the wire: a tool reaching a point, a process ending.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tempfile::TempDir;

use super::{INSTANT, PATIENCE};

/// A named pipe between the test and a shell command. Dropping it frees any command that waits on it.
pub struct Fifo {
    pipe: File,
    folder: TempDir,
}

impl Fifo {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fifo");
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
        Self { pipe: File::options().read(true).write(true).open(path).unwrap(), folder }
    }

    /// A command that blocks until [`release`](Self::release).
    pub fn waiter(&self) -> String {
        format!("head -c1 {}/fifo >/dev/null", self.folder.path().display())
    }

    pub fn release(&self) {
        (&self.pipe).write_all(b"\n").unwrap();
    }

    /// A command that sends a shell word to [`receive`](Self::receive).
    pub fn sender(&self, word: &str) -> String {
        format!("echo {word} >{}/fifo", self.folder.path().display())
    }

    #[track_caller]
    pub fn receive(&self) -> String {
        assert!(becomes_readable(&self.pipe, PATIENCE), "nothing was sent to the fifo");
        let mut line = [0; 512];
        let length = (&self.pipe).read(&mut line).unwrap();
        String::from_utf8_lossy(&line[..length]).trim().into()
    }
}

/// A process that this test brought about, held by a descriptor so that a reused id cannot mislead.
#[derive(Debug)]
pub struct Process {
    pub pid: u32,
    handle: OwnedFd,
}

impl Process {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self { pid, handle: pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()? })
    }

    pub fn children(&self) -> Vec<Self> {
        let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| parent_of(pid) == Some(self.pid)).filter_map(Self::open).collect()
    }

    pub fn descendants(&self) -> Vec<Self> {
        let mut found = self.children();
        found.extend(found.iter().flat_map(Self::descendants).collect::<Vec<_>>());
        found
    }

    /// In clock ticks since boot, or the maximum if the process is gone.
    pub fn start_time(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(19)?.parse().ok()).unwrap_or(u64::MAX)
    }

    pub fn signal(&self, signal: Signal) {
        pidfd_send_signal(&self.handle, signal).unwrap();
    }

    pub fn is_alive(&self) -> bool {
        !becomes_readable(&self.handle, INSTANT)
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        let command = || fs::read_to_string(format!("/proc/{}/cmdline", self.pid));
        assert!(becomes_readable(&self.handle, PATIENCE), "process {} lives on: {:?}", self.pid, command());
    }
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

fn becomes_readable(source: &impl AsFd, patience: std::time::Duration) -> bool {
    let timeout = Timespec::try_from(patience).unwrap();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&timeout))).unwrap() == 1
}
