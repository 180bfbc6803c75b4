//! Three workers and their clients, under random signals, cut connections and restarts of the database.
//!
//! `CHAOS_TURNS` is the number of turns on each agent, and `CHAOS_SEED` the seed. The seed fixes the choices, and
//! the processes' own timing still varies.

mod client;
mod fleet;
mod judge;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use turnwise::testkit::Cli;

use self::{client::Client, fleet::Fleet};
use crate::{
    ENGINE,
    rig::{Cluster, Database, Engine, Relay, Site},
};

const CLIENTS: usize = 4;
const SHORT_FORM_TURNS: u64 = 40;
const TURNS_IN_A_SESSION: u64 = 10;

/// What all the threads of a run share.
struct Chaos {
    site: Site,
    seed: u64,
    clients_relay: Option<Relay>,
    /// Each run of a tool adds a line to the file that its prompt's mark names.
    tool_runs: TempDir,
    /// What happened, for the report.
    tally: Mutex<BTreeMap<String, usize>>,
}

impl Chaos {
    fn count(&self, what: impl Into<String>) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn moment(random: &mut StdRng, longest_ms: u64) -> Duration {
    Duration::from_millis(random.gen_range(0..longest_ms))
}

fn run(cli: Cli) {
    let database = match ENGINE {
        Engine::Sqlite => Database::new(),
        Engine::Postgres => Database::in_cluster(&Cluster::new()),
    };
    let chaos = Chaos {
        seed: setting("CHAOS_SEED", 7501) + cli as u64,
        clients_relay: (ENGINE == Engine::Postgres).then(|| Relay::to(&database)),
        site: Site::on(database, cli),
        tool_runs: tempfile::tempdir().unwrap(),
        tally: Mutex::default(),
    };
    let sessions = setting("CHAOS_TURNS", SHORT_FORM_TURNS).div_ceil(TURNS_IN_A_SESSION);
    let next_session = AtomicU64::new(0);
    let records = Mutex::new(Vec::new());
    let mut fleet = Fleet::start(&chaos);
    thread::scope(|scope| {
        let drive_sessions = || {
            let numbers = std::iter::repeat_with(|| next_session.fetch_add(1, Ordering::Relaxed));
            for number in numbers.take_while(|number| *number < sessions) {
                let random = StdRng::seed_from_u64(chaos.seed ^ ((number + 1) << 32));
                let record = Client::new(&chaos, format!("s{number}"), random).drive(TURNS_IN_A_SESSION);
                records.lock().unwrap().push(record);
            }
        };
        let clients = Vec::from_iter((0..CLIENTS).map(|_| scope.spawn(drive_sessions)));
        while !clients.iter().all(|client| client.is_finished()) {
            fleet.make_mischief();
        }
    });
    fleet.stop();
    let faults = judge::faults(&chaos, &records.into_inner().unwrap());
    println!("{cli:?}: {:?}", chaos.tally.lock().unwrap());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn claude() {
    run(Cli::Claude);
}

#[test]
fn codex() {
    run(Cli::Codex);
}
