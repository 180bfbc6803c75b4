//! A worker that is about to lose a session in mid-tool, and the successor that is to take it over.

use std::{fs, path::PathBuf, sync::Arc, time::Instant};

use serde_json::json;
use turnwise::testkit::{Cli, Step, script};

use super::{Site, WorkerProcess, eventually};
use crate::harness::{FOREVER, Fifo, Process, Proxy, bash, echo, exec_command, request_for};

pub const LEASE_SECONDS: &str = "3";
const KEY: &str = "key";
const ORPHANS: &str = "for _ in $(seq 500); do (true &); done";

/// A call of the CLI's own shell tool.
pub fn shell_step(cli: Cli, command: &str) -> Step {
    if cli == Cli::Claude { bash(command) } else { exec_command(command) }
}

pub struct Stranding<'a> {
    site: &'a Site,
    pub client: Proxy,
    pub first: WorkerProcess,
    /// Once it is released, the tool leaves more orphans than a keeper can report to a worker that does not read.
    pub orphans: Fifo,
    successor: WorkerProcess,
    running_turn: String,
    queued_turn: String,
    /// The successor's agent writes there which of the first worker's processes were alive when it started.
    survivors: PathBuf,
}

impl<'a> Stranding<'a> {
    /// The first worker reaches the store by this URL. It has had one turn, is in the tool of a second, and has a third queued.
    pub fn new(site: &'a Site, url: &str) -> Self {
        let flags = ["--lease", LEASE_SECONDS, "--bypass-permissions"];
        let machine = site.machine();
        let first = WorkerProcess::start(&machine, site.worker_command(&machine, &flags).env("TURNWISE_STORE", url));
        let mut client = site.client(KEY);
        client.run(&echo("earlier")).assert_answered("earlier");
        let started = Fifo::new();
        let orphans = Fifo::new();
        let stubborn_tool =
            format!("trap '' TERM; {}; {}; {ORPHANS}; sleep 600", started.sender("$$"), orphans.waiter());
        let running_turn =
            client.submit(&script([shell_step(site.cli, &stubborn_tool), Step::say("late").held(FOREVER)]));
        let tool = started.receive();
        let queued_turn = client.submit(&echo("queued"));
        client.wait_in(&running_turn, "tool_use");

        let agent = first.agent();
        let mut pids = Vec::from_iter(agent.descendants().iter().chain([&agent]).map(|it| it.pid.to_string()));
        assert!(Process::open(tool.parse().unwrap()).is_some());
        pids.push(tool);
        let machine = Arc::new(site.bed.sibling().unwrap());
        let survivors = machine.tmp().join("survivors");
        let real_cli = site.bed.bin().join(site.cli.name());
        let look = format!("for pid in {}; do [ -e /proc/$pid ] && echo $pid; done >{survivors:?}", pids.join(" "));
        machine
            .add_script(site.cli.name(), &format!("[ -e {survivors:?} ] || {look}\nexec {real_cli:?} \"$@\""))
            .unwrap();
        let successor = site.worker(&machine, &["--bypass-permissions"]);
        // The worker's own check of its flags may have run the script.
        _ = fs::remove_file(&survivors);
        Self { site, client, first, orphans, successor, running_turn, queued_turn, survivors }
    }

    /// Call it as soon as the first worker is stranded.
    #[track_caller]
    pub fn assert_taken_over(&mut self) {
        let stranded_at = Instant::now();
        self.client.turn(&self.running_turn).assert_end(json!({"outcome": "error", "failure": "session"}));
        println!("with a lease of {LEASE_SECONDS} s, it was served again after {:?}", stranded_at.elapsed());
        self.client.turn(&self.queued_turn).assert_answered("queued");
        assert_eq!(fs::read_to_string(&self.survivors).unwrap(), "", "these processes met the successor's agent");
        assert!(request_for(&self.site.bed, &echo("queued")).body.to_string().contains(&echo("earlier")));
    }

    /// Call it once the first worker can go on. It must write nothing of its old work, and be of use again.
    #[track_caller]
    pub fn assert_first_recovers(mut self) {
        self.first.wait_for_log("the lease has run out");
        eventually("the first worker has reaped its keepers", || self.first.process.children().is_empty());
        self.successor.stop();
        self.client.run(&echo("back")).assert_answered("back");
        assert!(request_for(&self.site.bed, &echo("back")).body.to_string().contains(&echo("queued")));

        let stream = self.site.finished_stream(KEY);
        assert_eq!(stream.said(), ["earlier", "queued", "back"]);
        assert_eq!(stream.all("error").len(), 1, "in\n{stream}");
        assert!(stream.0.starts_with(&self.client.stream.0), "the client saw something else than\n{stream}");
    }
}
