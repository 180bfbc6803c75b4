//! Stored sessions. Each worker and each client is a process of its own, and every commit reaches the disk.

use std::{
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use futures::{executor::block_on, future::join_all};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use turnwise::{
    Outcome,
    store::{Store, StoredSession},
    testkit::Testbed,
};

use crate::{
    Scenario,
    databases::{Database, on_each_engine},
    fake,
    figures::{compare, median, percentile, timed},
    hosts::{PROMPT, Peer, Rig, TURNWISE},
    procfs,
};

pub const SCENARIOS: &[Scenario] = &[
    ("store-turn", later_turn),
    ("store-deltas", deltas),
    ("store-idle", idle_sessions),
    ("store-long", long_conversation),
    ("store-workers", workers),
];
pub const PROFILE: &str = "bench";

/// A testbed whose `claude` is the fake.
fn fake_bed(rig: &Rig) -> Testbed {
    let bed = Testbed::new().unwrap();
    bed.add_script("claude", &format!(r#"{}=1 exec {:?} "$@""#, fake::KEEPS_TRANSCRIPT, rig.fake)).unwrap();
    bed
}

fn turnwise(bed: &Testbed, database: &Database, subcommand: &str) -> Command {
    let mut command = bed.command(TURNWISE);
    command.args([subcommand, "--store", &database.url]);
    command
}

/// Dropping it stops it, and waits until its sessions are handed over.
struct Worker(Child);

impl Worker {
    fn start(bed: &Testbed, database: &Database, flags: &[&str]) -> Self {
        let mut command = turnwise(bed, database, "worker");
        command
            .args(["--profile", PROFILE, "--agent", "claude"])
            .args(flags)
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        _ = self.0.wait();
    }
}

/// A client of a new session that has had its first turn.
fn client(bed: &Testbed, database: &Database, key: &str) -> Peer {
    let mut client = Peer::start(turnwise(bed, database, "session").args(["--profile", PROFILE, "--key", key]));
    client.turn(PROMPT);
    client
}

fn later_turn(rig: &Rig) {
    let fake = fake_bed(rig);
    on_each_engine(|engine| {
        for (agent, bed, rounds) in [("the fake", &fake, 100), ("Claude", &rig.bed, 30)] {
            let database = engine.database();
            let _worker = Worker::start(bed, &database, &[]);
            let mut stored = client(bed, &database, "key");
            let mut local = Peer::start(bed.command(TURNWISE).args(["session", "--agent", "claude"]));
            local.turn(PROMPT);
            let before = Totals::of(&database);
            let mut stored_times = Vec::new();
            let mut local_times = Vec::new();
            let mut commit_times = Vec::new();
            for _ in 0..rounds {
                stored_times.push(timed(|| stored.turn(PROMPT)));
                local_times.push(timed(|| local.turn(PROMPT)));
                commit_times.push(timed(|| database.four_bare_commits()));
            }
            let [stored_ms, local_ms, commits_ms] = [stored_times, local_times, commit_times].map(median);
            println!(
                "  {agent}, ms: stored {stored_ms:.2}, allowed {:.2} (local {local_ms:.2} + four commits {commits_ms:.2})",
                local_ms + commits_ms
            );
            let after = Totals::of(&database);
            println!(
                "  {agent}, each turn: {:.1} commits, {} bytes stored",
                (after.commits - before.commits) as f64 / rounds as f64,
                (after.bytes - before.bytes) / rounds
            );
        }
    });
}

/// What a store has been given so far.
struct Totals {
    commits: i64,
    bytes: i64,
}

impl Totals {
    fn of(database: &Database) -> Self {
        let bytes_in = |table| database.sum(&format!("length(body) AS amount FROM turnwise_{table}"));
        Self {
            commits: database.sum("writes + last_command AS amount FROM turnwise_sessions"),
            bytes: ["commands", "events", "chunks"].map(bytes_in).iter().sum(),
        }
    }
}

fn deltas(rig: &Rig) {
    const PACED: usize = 300;
    const FLOOD: usize = 100_000;
    let bed = fake_bed(rig);
    on_each_engine(|engine| {
        let database = engine.database();
        let _worker = Worker::start(&bed, &database, &["--deltas"]);
        let mut reader = client(&bed, &database, "key");

        reader.send(json!({"type": "submit", "text": format!("PACED {PACED}")}));
        let delays = Vec::from_iter((0..PACED).map(|_| {
            let written_at: u64 = reader.until(r#""text_delta""#)["text"].as_str().unwrap().parse().unwrap();
            (fake::unix_microseconds() - written_at) as f64 / 1e3
        }));
        reader.until(r#""type":"turn_end""#);
        println!("  delay, ms: median {:.2}, 99th percentile {:.2}", median(delays.clone()), percentile(delays, 99));

        let before = reader.lines_read;
        let ms = timed(|| reader.turn(&format!("REPLAY {FLOOD}")));
        let events = reader.lines_read - before;
        println!("  {FLOOD} deltas: {events} events read, {:.0} a second", events as f64 / ms * 1e3);
    });
}

fn idle_sessions(rig: &Rig) {
    const WATCHED: Duration = Duration::from_secs(3);
    let bed = fake_bed(rig);
    on_each_engine(|engine| {
        compare(1, &[100_000, 0], |count: u32| {
            let database = engine.database();
            let worker = Worker::start(&bed, &database, &["--park-after", "0.01"]);
            drop(client(&bed, &database, "key"));
            database.add_idle_sessions(count);
            sleep(Duration::from_secs(1));
            let pid = worker.0.id();
            let cpu_ms = procfs::cpu_ms(pid);
            sleep(WATCHED);
            let cpu_share = (procfs::cpu_ms(pid) - cpu_ms) / WATCHED.as_millis() as f64;
            vec![("worker's CPU %", 100.0 * cpu_share), ("worker's RSS MB", procfs::rss_mb(pid))]
        })
    });
}

fn long_conversation(rig: &Rig) {
    const SIZE: i64 = 100 << 20;
    let bed = fake_bed(rig);
    on_each_engine(|engine| {
        let database = engine.database();
        let _worker = Worker::start(&bed, &database, &[]);
        let mut long = client(&bed, &database, "long");
        let mut short = client(&bed, &database, "short");
        long.turn(&format!("GROW {SIZE}"));
        assert!(Totals::of(&database).bytes > SIZE * 99 / 100, "the conversation was not stored");
        compare(50, &["100 MB", "short"], |length| {
            let client = if length == "short" { &mut short } else { &mut long };
            vec![("a turn, ms", timed(|| client.turn(PROMPT)))]
        });
    });
}

/// The sessions' client is this process, as a service would be.
fn workers(rig: &Rig) {
    const SESSIONS: usize = 16;
    const TURNS: usize = 20;
    let bed = fake_bed(rig);
    on_each_engine(|engine| {
        compare(1, &[1, 2, 4], |count: usize| {
            let database = engine.database();
            // Any worker with room may take a session, so a profile for each worker spreads them evenly.
            let profiles = Vec::from_iter((0..count).map(|number| number.to_string()));
            let _workers =
                Vec::from_iter(profiles.iter().map(|name| Worker::start(&bed, &database, &["--profile", name])));
            let store = block_on(Store::connect(&database.url)).unwrap();
            let sessions = block_on(join_all((0..SESSIONS).map(async |number| {
                let session =
                    store.session(number.to_string()).profile(&profiles[number % count]).open().await.unwrap();
                take_turns(&session, 1).await;
                session
            })));
            let ms = timed(|| _ = block_on(join_all(sessions.iter().map(|session| take_turns(session, TURNS)))));
            vec![("turns a second, by workers", (SESSIONS * TURNS) as f64 / ms * 1e3)]
        })
    });
}

async fn take_turns(session: &StoredSession, count: usize) {
    for _ in 0..count {
        assert_eq!(session.submit(PROMPT).await.unwrap().await.unwrap().outcome, Outcome::Success);
    }
}
