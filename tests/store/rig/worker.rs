//! A `turnwise worker` process.

use std::{
    fs,
    process::{Child, Command, Stdio},
    thread,
};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::{Machine, eventually};
use crate::harness::Process;

/// Dropping it kills it, and waits until its agents are gone.
pub struct WorkerProcess {
    pub process: Process,
    pub machine: Machine,
    child: Child,
    stderr: NamedTempFile,
}

impl WorkerProcess {
    pub fn spawn(machine: &Machine, command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { process: Process::open(child.id()).unwrap(), machine: machine.clone(), child, stderr }
    }

    /// Spawns it, and waits until it serves.
    #[track_caller]
    pub fn start(machine: &Machine, command: &mut Command) -> Self {
        let worker = Self::spawn(machine, command);
        worker.wait_for_log("serving the profile");
        worker
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the worker logged {text:?}"), || !self.process.is_alive() || self.log().contains(text));
        assert!(self.log().contains(text), "the worker has ended without logging {text:?}");
    }

    /// The oldest child of each of its keepers.
    pub fn agents(&self) -> Vec<Process> {
        let agent_of = |keeper: &Process| keeper.children().into_iter().min_by_key(Process::start_time);
        self.process.children().iter().filter_map(agent_of).collect()
    }

    #[track_caller]
    pub fn agent(&self) -> Process {
        let [agent] = self.agents().try_into().expect("the worker should have one agent");
        agent
    }

    /// SIGSTOP. It returns once every thread has stopped.
    pub fn pause(&self) {
        self.process.signal(Signal::STOP);
        let is_stopped = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("stat")).ok().is_none_or(|stat| stat.contains(") T "))
        };
        let threads = || fs::read_dir(format!("/proc/{}/task", self.process.pid)).unwrap().flatten();
        eventually("the worker has stopped", || threads().all(is_stopped));
    }

    /// SIGTERM. It returns once the worker has stopped claiming.
    #[track_caller]
    pub fn terminate(&self) {
        self.process.signal(Signal::TERM);
        self.wait_for_log("handing the sessions over");
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        self.process.wait_until_gone();
        self.child.wait().unwrap().code()
    }

    /// SIGTERM, which must end it with success.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert_eq!(self.wait_for_exit(), Some(0));
    }

    /// SIGKILL. It returns once the worker's agents are gone too.
    pub fn kill(self) {
        drop(self);
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let descendants = if self.process.is_alive() { self.process.descendants() } else { Vec::new() };
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            return eprintln!("the log of worker {}:\n{}", self.process.pid, self.log());
        }
        for process in descendants {
            process.wait_until_gone();
        }
    }
}
