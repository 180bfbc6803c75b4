//! Any bytes as the events of a stored session, which a successor folds and takes over.

#![no_main]

use std::time::{Instant, SystemTime};

use serde_json::json;
use turnwise::{
    ErrorCode, Event, Fault,
    testkit::Checker,
    tracker::{Config, Snapshot, Tracker},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lines = bytes.split(|byte| *byte == b'\n');
    let events = Vec::from_iter(lines.filter_map(|line| serde_json::from_slice::<Event>(line).ok()));
    let snapshot = Snapshot::from_iter(&events);
    let mut config = Config::default();
    // Whether the successor takes requests is up to its own profile.
    config.takes_input = bytes.len() % 2 == 0;
    config.sees_orphans = snapshot.counts().orphan.is_some();
    let mut reason = Fault::new(ErrorCode::AgentExited, "the worker was lost");
    reason.ends_work = true;
    let mut tracker = Tracker::resume(config, &snapshot, reason, Instant::now(), SystemTime::now());
    let closing = tracker.take_events();

    // A stream that has kept the invariants so far must be brought to an end that keeps them.
    let mut checker = Checker::stored();
    if ends_between_moments(&snapshot) && events.iter().all(|event| checker.push(&json!(event)).is_ok()) {
        for event in &closing {
            checker.push(&json!(event)).unwrap();
        }
        checker.finish().unwrap();
    }
});

/// The events of one moment share their counts, and are committed together.
fn ends_between_moments(snapshot: &Snapshot) -> bool {
    let state = snapshot.state();
    let requests = state.input_requests.unwrap_or_default();
    let orphans = state.orphans.unwrap_or_default();
    let open =
        [state.turns.len(), state.tasks.len(), requests.len(), orphans.len(), state.calls.len(), state.steers.len()];
    let counts = snapshot.counts();
    let counted = [
        counts.user.saturating_add(counts.unowned),
        counts.background.saturating_add(counts.monitor).saturating_add(counts.agent),
        counts.input.unwrap_or(0),
        counts.orphan.unwrap_or(0),
        counts.call,
        counts.steer,
    ];
    snapshot.agent().is_some() && open == counted.map(|count| count as usize)
}
