//! The library's handles, from each kind of host.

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
mod vocabulary;

use turnwise::{Event, EventKind, Events, Progress, RunError, RunStream, ToolResult, ToolUse, Verdict, testkit};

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

fn checked(events: Vec<Event>) -> Vec<Event> {
    testkit::check(&events.iter().map(|event| serde_json::to_value(event).unwrap()).collect::<Vec<_>>()).unwrap();
    events
}

fn kinds(events: &[Event]) -> Vec<&'static str> {
    events.iter().map(|event| (&event.kind).into()).collect()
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

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn wait_until_gone(pid: u32) {
    use rustix::{event, process};
    if let Ok(pidfd) = process::pidfd_open(process::Pid::from_raw(pid as i32).unwrap(), process::PidfdFlags::empty()) {
        let patience = event::Timespec { tv_sec: 60, tv_nsec: 0 };
        assert_eq!(event::poll(&mut [event::PollFd::new(&pidfd, event::PollFlags::IN)], Some(&patience)), Ok(1));
    }
}
