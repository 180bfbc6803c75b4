//! The library's handles, from each kind of host.

#[path = "../acp/behaviour/mod.rs"]
mod acp_behaviour;
mod chaos;
mod claude;
mod claude_control;
mod codex;
mod confinement;
mod control;
mod echo;
mod faults;
mod helpers;
mod history;
mod hosts;
mod journal;
mod launcher;
mod layout;
mod pipes;
mod planning;
mod pool;
mod runs;
mod schema;
mod setup;
mod spans;
mod support;
mod vocabulary;

use turnwise::{Event, EventKind, Events, Progress, RunError, RunStream, ToolResult, ToolUse, Verdict};

use self::support::{checked, is_alive, kinds, wait_until_gone};

/// Reads a stream to its end, and holds it to the invariants.
async fn finished(mut seen: Vec<Event>, mut events: Events) -> Vec<Event> {
    while let Some(event) = events.next().await {
        seen.push(event);
    }
    checked(seen)
}

/// The same for a run.
async fn concluded<T>(mut seen: Vec<Event>, mut run: RunStream<T>) -> (Vec<Event>, Result<Verdict<T>, RunError>) {
    loop {
        match run.next().await.unwrap() {
            Progress::Event(event) => seen.push(event),
            Progress::Done(result) => {
                assert!(run.next().await.is_none());
                return (checked(seen), result);
            }
        }
    }
}

fn calls(events: &[Event]) -> Vec<&ToolUse> {
    let calls = events.iter().filter_map(|event| match &event.kind {
        EventKind::ToolUse(call) => Some(&**call),
        _ => None,
    });
    calls.collect()
}

fn results(events: &[Event]) -> Vec<&ToolResult> {
    let results = events.iter().filter_map(|event| match &event.kind {
        EventKind::ToolResult(result) => Some(&**result),
        _ => None,
    });
    results.collect()
}
