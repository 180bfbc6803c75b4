//! The pool, on the real CLIs and on a shell script.

mod limits;
mod parking;
mod reopening;
mod spares;
mod subscribers;

use std::time::Duration;

use serde_json::json;
use turnwise::{
    Claude, Codex, Driver, Event, EventKind, Failure, Outcome, Pool, PoolOptions, PoolStats, PooledSession, Reply,
    RunErrorKind, Subscription, TurnEnd, Update,
    messages::ErrorCode,
    testkit::{Cli, Step, Testbed, script},
};

pub use crate::support::{PATIENCE, processes, stats_when};
use crate::{checked, echo::parrot, kinds};

pub fn pool(change: impl FnOnce(&mut PoolOptions)) -> Pool {
    let mut options = PoolOptions::default();
    change(&mut options);
    Pool::new(options).unwrap()
}

pub async fn turn(session: &PooledSession, prompt: &str) -> TurnEnd {
    session.submit(prompt).await.unwrap().await.unwrap()
}

pub async fn succeed(session: &PooledSession, prompt: &str) {
    let end = turn(session, prompt).await;
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
}

pub async fn until(updates: &mut Subscription, kind: &str) -> Event {
    loop {
        match tokio::time::timeout(PATIENCE, updates.next()).await.unwrap().unwrap() {
            Update::Event(event) if <&str>::from(&event.kind) == kind => return Event::clone(&event),
            _ => {}
        }
    }
}

/// The whole stream of a session that has ended or will, held to the invariants.
pub async fn stream(session: &PooledSession) -> Vec<Event> {
    let (mut updates, mut events) = (session.subscribe(1), Vec::new());
    while let Some(update) = updates.next().await {
        let Update::Event(event) = update else { panic!("{update:?}") };
        events.push(Event::clone(&event));
    }
    checked(events)
}

/// Those of [`processes`] that are a keeper's children.
pub fn agents(bed: &Testbed, text: &str) -> Vec<u32> {
    let is_keepers = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap_or_default().trim();
        std::fs::read_to_string(format!("/proc/{parent}/comm")).is_ok_and(|name| name == "turnwise-keeper\n")
    };
    processes(bed, text).into_iter().filter(is_keepers).collect()
}

fn claude() -> (Testbed, Driver) {
    let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let driver = bed.driver(Claude::on_path()).unwrap();
    (bed, driver)
}
