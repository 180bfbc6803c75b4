//! The library's handles, from each kind of host.

mod codex;
mod echo;
mod hosts;
mod pipes;
mod schema;

use turnwise::{Event, Events, testkit};

/// Reads a stream to its end, and holds it to the invariants.
async fn finished(mut seen: Vec<Event>, mut events: Events) -> Vec<Event> {
    while let Some(event) = events.next().await {
        seen.push(event);
    }
    testkit::check(&seen.iter().map(|event| serde_json::to_value(event).unwrap()).collect::<Vec<_>>()).unwrap();
    seen
}

fn kinds(events: &[Event]) -> Vec<&'static str> {
    events.iter().map(|event| (&event.kind).into()).collect()
}

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
