//! A throwaway store, the machines that share it, and their workers and clients.

mod cluster;
mod database;
mod relay;
mod stranding;
mod worker;

use std::{
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use futures::executor::block_on;
use serde_json::json;
use turnwise::{
    store::Store,
    testkit::{Checker, Cli, Testbed},
};

pub use self::{
    cluster::{Cluster, PASSWORD},
    database::{Database, Engine},
    relay::{COMMIT_OF_A_COMMAND, COMMIT_OF_EVENTS, Cut, Relay, Trap},
    stranding::{Stranding, shell_step},
    worker::WorkerProcess,
};
use crate::harness::{INSTANT, PATIENCE, Proxy, Stream, testbed};

pub const TURNWISE: &str = env!("CARGO_BIN_EXE_turnwise");
/// The profile of every worker and client that names no other.
pub const PROFILE: &str = "tested";

/// A testbed that lives for as long as anything runs on it.
pub type Machine = Arc<Testbed>;

/// One store and one scripted model.
pub struct Site {
    /// The clients' machine. It has the model.
    pub bed: Machine,
    pub database: Database,
    pub cli: Cli,
}

impl Site {
    pub fn new(cli: Cli) -> Self {
        Self::on(Database::new(), cli)
    }

    pub fn on(database: Database, cli: Cli) -> Self {
        Self { bed: Arc::new(testbed(cli, INSTANT)), database, cli }
    }

    /// Another home and project folder, with the same CLI and model.
    pub fn machine(&self) -> Machine {
        Arc::new(self.bed.sibling().unwrap().with_cli(self.cli).unwrap())
    }

    /// `turnwise` on a machine, with the store's URL in its environment.
    pub fn command(&self, machine: &Testbed, arguments: &[&str]) -> Command {
        let mut command = machine.command(TURNWISE);
        command.env("TURNWISE_STORE", self.database.url()).args(arguments);
        command
    }

    /// `turnwise worker` for the site's CLI. A later flag overrides an earlier one.
    pub fn worker_command(&self, machine: &Testbed, flags: &[&str]) -> Command {
        let mut command = self.command(machine, &["worker", "--profile", PROFILE, "--agent", self.cli.name()]);
        command.args(flags);
        command
    }

    /// Starts a worker, and waits until it serves.
    #[track_caller]
    pub fn worker(&self, machine: &Machine, flags: &[&str]) -> WorkerProcess {
        WorkerProcess::start(machine, &mut self.worker_command(machine, flags))
    }

    pub fn client_command(&self, key: &str) -> Command {
        self.command(&self.bed, &["session", "--profile", PROFILE, "--key", key])
    }

    /// A wire client that replays from the first event. It does not wait for a worker.
    pub fn client(&self, key: &str) -> Proxy {
        Proxy::spawn_stored(&mut self.client_command(key))
    }

    /// A connection of the test's own.
    pub fn store(&self) -> Store {
        block_on(Store::connect(&self.database.url())).unwrap()
    }

    /// All that is stored of a session now, which must keep the invariants.
    #[track_caller]
    pub fn stream(&self, key: &str) -> Stream {
        self.checked_stream(key, &mut Checker::stored())
    }

    /// The same, where everything must have ended.
    #[track_caller]
    pub fn finished_stream(&self, key: &str) -> Stream {
        let mut checker = Checker::stored();
        let stream = self.checked_stream(key, &mut checker);
        checker.finish().unwrap_or_else(|breach| panic!("{breach} in\n{stream}"));
        stream
    }

    #[track_caller]
    fn checked_stream(&self, key: &str, checker: &mut Checker) -> Stream {
        let mut events = block_on(self.store().read(key, 1)).unwrap();
        let mut stream = Stream::default();
        while let Some(event) = block_on(events.next()) {
            stream.0.push(json!(event.unwrap()));
        }
        for message in &stream.0 {
            checker.push(message).unwrap_or_else(|breach| panic!("{breach} in\n{stream}"));
        }
        stream
    }
}

/// Waits for a state that no event announces.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about that {what}");
        thread::sleep(Duration::from_millis(25));
    }
}
