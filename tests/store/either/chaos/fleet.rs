//! The workers, and all that is done to them and to the database.

use std::{fs, path::PathBuf, thread::sleep};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rustix::process::Signal;

use super::{Chaos, moment};
use crate::rig::{Cut, Database, Machine, Relay, Trap, WorkerProcess, eventually};

const WORKERS: usize = 3;
const FLAGS: [&str; 8] = ["--lease", "2", "--max-agents", "2", "--park-after", "2", "--deltas", "--bypass-permissions"];
/// About half of the pauses and cuts outlast the lease.
const LONGEST_TROUBLE_MS: u64 = 5000;

#[derive(Clone, Copy, Debug)]
enum Mischief {
    KillWorker,
    TerminateWorker,
    PauseWorker,
    CutWorker,
    CutClients,
    LoseReplies,
    RestartDatabase,
    CrashDatabase,
}

pub struct Fleet<'a> {
    chaos: &'a Chaos,
    random: StdRng,
    workers: Vec<WorkerProcess>,
    /// One for each worker, if the database is a server.
    relays: Vec<Relay>,
    /// Of every machine that has had a worker.
    homes: Vec<PathBuf>,
}

impl<'a> Fleet<'a> {
    pub fn start(chaos: &'a Chaos) -> Self {
        let relay_count = if chaos.clients_relay.is_some() { WORKERS } else { 0 };
        let relays = Vec::from_iter((0..relay_count).map(|_| Relay::to(&chaos.site.database)));
        let random = StdRng::seed_from_u64(chaos.seed);
        let mut fleet = Self { chaos, random, workers: Vec::new(), relays, homes: Vec::new() };
        for number in 0..WORKERS {
            fleet.start_worker(number, &chaos.site.machine());
        }
        fleet
    }

    fn start_worker(&mut self, number: usize, machine: &Machine) {
        let mut command = self.chaos.site.worker_command(machine, &FLAGS);
        if let Some(relay) = self.relays.get(number) {
            command.env("TURNWISE_STORE", &relay.url);
        }
        self.workers.insert(number, WorkerProcess::start(machine, &mut command));
        self.homes.push(machine.home());
    }

    /// The new worker has the old one's home half of the time.
    fn replace_worker(&mut self, number: usize, end: fn(WorkerProcess)) {
        let old = self.workers.remove(number);
        assert!(old.process.is_alive(), "a worker has ended by itself:\n{}", old.log());
        let machine = if self.random.r#gen() { old.machine.clone() } else { self.chaos.site.machine() };
        end(old);
        self.start_worker(number, &machine);
    }

    pub fn make_mischief(&mut self) {
        use Mischief::*;
        sleep(moment(&mut self.random, 2500));
        let mut choices = vec![KillWorker, KillWorker, TerminateWorker, PauseWorker, PauseWorker];
        if !self.relays.is_empty() {
            choices.extend([CutWorker, CutWorker, CutClients, LoseReplies, RestartDatabase, CrashDatabase]);
        }
        let mischief = *choices.choose(&mut self.random).unwrap();
        self.chaos.count(format!("{mischief:?}"));
        let number = self.random.gen_range(0..WORKERS);
        let length = moment(&mut self.random, LONGEST_TROUBLE_MS);
        let cut = *[Cut::Reset, Cut::Reset, Cut::Silence].choose(&mut self.random).unwrap();
        let cut_for_a_while = |relay: &Relay, cut| {
            relay.cut(cut);
            sleep(length);
            relay.restore();
        };
        match mischief {
            KillWorker => self.replace_worker(number, WorkerProcess::kill),
            TerminateWorker => self.replace_worker(number, WorkerProcess::stop),
            PauseWorker => {
                self.workers[number].pause();
                sleep(length);
                self.workers[number].process.signal(Signal::CONT);
            }
            CutWorker => cut_for_a_while(&self.relays[number], cut),
            CutClients => cut_for_a_while(self.chaos.clients_relay.as_ref().unwrap(), cut),
            LoseReplies => {
                for relay in self.relays.iter().chain(&self.chaos.clients_relay) {
                    relay.trap("COMMIT", Trap::LoseReply(Cut::Reset), 5);
                }
            }
            RestartDatabase | CrashDatabase => {
                let Database::Postgres { cluster, .. } = &self.chaos.site.database else { unreachable!() };
                if let CrashDatabase = mischief {
                    cluster.crash();
                } else {
                    cluster.stop();
                }
                sleep(length / 2);
                cluster.start();
            }
        }
    }

    pub fn stop(mut self) {
        for worker in self.workers.drain(..) {
            assert!(!worker.log().contains("panicked"), "{}", worker.log());
            worker.stop();
        }
        eventually("no process is left", || !self.has_processes());
    }

    fn has_processes(&self) -> bool {
        let environments =
            fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("environ")).ok());
        let mut environments = environments.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        environments.any(|environment| self.homes.iter().any(|home| environment.contains(home.to_str().unwrap())))
    }
}
