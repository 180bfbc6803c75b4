//! The pool at scale.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, sleep},
    time::Duration,
};

use futures::{executor::block_on, future::join_all};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use turnwise::{
    Claude, Codex, Driver, EventKind, Outcome, Pool, PoolOptions, PooledSession, Update,
    testkit::{Step, script},
};

use crate::{
    Scenario,
    figures::{compare, timed},
    hosts::{PROMPT, Peer, Rig},
    procfs,
};

pub const SCENARIOS: &[Scenario] =
    &[("shared-server", shared_server), ("open", open), ("queue", queue), ("busy", busy), ("subscribers", subscribers)];
pub const ROLE: &str = "--hold-sessions";

fn pool(max_agents: usize, share_servers: bool) -> Pool {
    Pool::new(PoolOptions { max_agents, share_servers, max_waiting: usize::MAX, ..PoolOptions::default() }).unwrap()
}

async fn with_a_turn(pool: &Pool, driver: &Driver, prompt: &str) -> PooledSession {
    let session = pool.start(driver.session().deltas()).await.unwrap();
    assert_eq!(session.submit(prompt).await.unwrap().await.unwrap().outcome, Outcome::Success);
    session
}

fn end(pool: &Pool) {
    block_on(pool.shutdown(Duration::from_secs(60)));
}

fn shared_server(rig: &Rig) {
    let (codex, prompt) =
        (rig.bed.driver(Codex::on_path()).unwrap(), script([Step::say("OK").delayed(Duration::from_secs(2))]));
    compare(1, &["shared", "one by one", "20 processes"], |way| {
        let (pool, is_done) = (pool(if way == "one by one" { 1 } else { 20 }, way == "shared"), AtomicBool::new(false));
        thread::scope(|scope| {
            let peaks = scope.spawn(|| {
                let mut peaks = [0.0_f64; 2];
                while !is_done.load(Ordering::Relaxed) {
                    let tree = procfs::descendants(std::process::id());
                    let sum = |of: fn(u32) -> f64| tree.iter().copied().map(of).sum();
                    peaks = [peaks[0].max(sum(procfs::pss_mb)), peaks[1].max(sum(procfs::rss_mb))];
                    sleep(Duration::from_millis(400));
                }
                peaks
            });
            let runs = join_all((0..20).map(|_| pool.run(codex.run(&prompt).cwd(rig.bed.project()))));
            let ms = timed(|| assert!(block_on(runs).into_iter().all(|verdict| verdict.unwrap().is_success())));
            is_done.store(true, Ordering::Relaxed);
            let [pss, rss] = peaks.join().unwrap();
            vec![("20 runs of 2 s, ms", ms), ("agents' peak PSS MB", pss), ("agents' peak RSS MB", rss)]
        })
    });
}

/// A host of its own, so that its memory is the pool's alone.
pub fn hold_sessions(args: &[String]) {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let (driver, count) = (Driver::new(Claude::at(&args[0])).unwrap(), args[1].parse().unwrap());
    let pool = pool(count, false);
    (0..count).for_each(|_| _ = block_on(with_a_turn(&pool, &driver, PROMPT)));
    println!("{{}}");
    _ = std::io::read_to_string(std::io::stdin());
    end(&pool);
}

fn open(rig: &Rig) {
    compare(1, &[500, 50], |count: u32| {
        let mut command = rig.bed.command(std::env::current_exe().unwrap());
        let mut host = Peer::start(command.arg(ROLE).arg(&rig.fake).arg(count.to_string()));
        host.report();
        let (pid, ours) = (host.pid(), procfs::with_keepers(host.pid()));
        let sum = |of: fn(u32) -> f64| ours.iter().copied().map(of).sum::<f64>();
        // The keepers look for orphans less and less often.
        sleep(Duration::from_secs(20));
        let cpu = sum(procfs::cpu_ms);
        sleep(Duration::from_secs(20));
        vec![
            ("idle CPU %, with keepers", (sum(procfs::cpu_ms) - cpu) / 200.0),
            ("PSS MB each, with keeper", sum(procfs::pss_mb) / f64::from(count)),
            ("threads", procfs::threads(pid)),
            ("inotify instances", procfs::descriptors(pid, "inotify")),
            ("descriptors each", procfs::descriptors(pid, "") / f64::from(count)),
        ]
    });
}

fn queue(rig: &Rig) {
    compare(1, &[1000, 100], |count: usize| {
        let (pool, driver) = (pool(10, false), rig.fake_driver());
        let ms = timed(|| _ = block_on(join_all((0..count).map(|_| with_a_turn(&pool, &driver, PROMPT)))));
        end(&pool);
        vec![("sessions, cap 10, ms", ms)]
    });
}

fn busy(rig: &Rig) {
    compare(3, &[100, 10, 1], |count: usize| {
        let (pool, driver) = (pool(count, false), rig.fake_driver());
        let sessions = block_on(join_all((0..count).map(|_| with_a_turn(&pool, &driver, PROMPT))));
        let turns = sessions.iter().map(async |session| session.submit("REPLAY 10000").await?.await);
        let ms = timed(|| _ = block_on(join_all(turns)));
        end(&pool);
        vec![("10,000 deltas each, ms", ms)]
    });
}

fn subscribers(rig: &Rig) {
    compare(3, &[1000, 100, 1], |count: usize| {
        let pool = pool(1, false);
        let session = block_on(pool.open(rig.fake_driver().session().deltas())).unwrap();
        let readers = (0..count).map(async |_| {
            let mut updates = session.subscribe(1);
            while let Some(Update::Event(event)) = updates.next().await {
                if let EventKind::TurnEnd(_) = event.kind {
                    return;
                }
            }
            panic!("a reader fell out of the window");
        });
        let ms = timed(|| _ = block_on(async { futures::join!(session.submit("REPLAY 10000"), join_all(readers)) }));
        end(&pool);
        vec![("10,000 deltas to each, ms", ms)]
    });
}
