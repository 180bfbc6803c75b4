use serde_json::{Value, json};

use super::Violation::{self, *};
use super::check;

/// A valid stream of 0.1.0. Each row lists the counts that stand at one.
fn valid() -> Vec<Value> {
    let user = json!({"id": "t-1", "kind": "user"});
    let woken = json!({"id": "t-2", "kind": "unowned"});
    let task = json!({"id": "b1", "kind": "shell"});
    let end = |turn| json!({"type": "turn_end", "turn": turn, "basis": "marker:x", "outcome": "success", "usage": {}});
    let rows = [
        ("", json!({"type": "ready"})),
        ("user", json!({"type": "ack", "turn": user})),
        ("user", json!({"type": "turn_start", "turn": user})),
        ("user", json!({"type": "text", "turn": user})),
        ("user background", json!({"type": "task_start", "task": task})),
        (
            "user background input",
            json!({"type": "input_request", "turn": user, "request": {"id": "i-1", "blocking": false}}),
        ),
        ("background input", end(&user)),
        ("background", json!({"type": "input_resolved", "turn": user, "request": "i-1"})),
        ("background", json!({"type": "ack", "task": task})),
        ("unowned", json!({"type": "task_end", "task": task})),
        ("unowned", json!({"type": "turn_start", "turn": woken, "caused_by": "b1"})),
        ("", end(&woken)),
        ("", json!({"type": "task_start", "task": task})),
        ("", json!({"type": "task_end", "task": task})),
        ("orphan", json!({"type": "orphan_start", "process": {"pid": 7}})),
        ("", json!({"type": "orphan_end", "process": {"pid": 7}})),
        ("", json!({"type": "yet_to_be_invented"})),
    ];
    numbered(rows)
}

/// A valid stream with the events and fields that came after 0.1.0.
fn current() -> Vec<Value> {
    let user = json!({"id": "t-1", "kind": "user"});
    let task = json!({"id": "a1", "kind": "agent"});
    let call = json!({"type": "tool_use", "action": {"kind": "write", "paths": ["/a"]}});
    let diffs = json!([{"path": "/a", "old_path": "/b"}]);
    let rows = [
        ("", json!({"type": "ready"})),
        ("user", json!({"type": "ack", "command": "submit", "turn": user, "key": "k"})),
        ("user", json!({"type": "turn_start", "turn": user})),
        ("user", json!({"type": "text_delta", "turn": user})),
        ("user", json!({"type": "tool_use", "turn": user, "action": {"kind": "run", "command": "ls"}})),
        (
            "user",
            json!({"type": "tool_result", "is_error": false, "status": "completed", "output": "", "diffs": diffs}),
        ),
        ("user", json!({"type": "task_event", "turn": user, "task": task, "event": call})),
        ("user", json!({"type": "plan", "turn": user, "items": [{"text": "look", "status": "pending"}]})),
        ("user agent", json!({"type": "task_start", "task": task})),
        (
            "agent",
            json!({"type": "turn_end", "turn": user, "basis": "marker:own", "outcome": "cancelled", "usage": {}}),
        ),
        ("agent", json!({"type": "ack", "command": "submit", "turn": user, "key": "k", "repeated": true})),
        ("agent", json!({"type": "task_event", "task": task, "event": call})),
        ("", json!({"type": "error", "fatal": true})),
        ("", json!({"type": "task_end", "task": task})),
    ];
    let mut stream = numbered(rows);
    for message in stream.iter_mut().filter(|message| message["type"] != "text_delta") {
        message["at"] = 1.into();
    }
    stream
}

fn numbered<'a>(rows: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<Value> {
    let number = |((busy, mut message), seq): ((&str, Value), u64)| {
        message["seq"] = seq.into();
        for key in super::REQUIRED_COUNTS.into_iter().chain(super::OPTIONAL_COUNTS) {
            message["outstanding"][key] = u64::from(busy.split(' ').any(|name| name == key)).into();
        }
        message
    };
    rows.into_iter().zip(1..).map(number).collect()
}

/// Applies a JSON merge patch, in which null removes a field.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

fn violation(stream: &[Value]) -> Option<Violation> {
    check(stream).err().map(|breach| breach.violation)
}

#[track_caller]
fn breaks(seq: usize, patch: Value, expected: Violation) {
    breaks_in(valid(), seq, patch, expected);
}

#[track_caller]
fn breaks_in(mut stream: Vec<Value>, seq: usize, patch: Value, expected: Violation) {
    merge(&mut stream[seq - 1], patch);
    assert_eq!(violation(&stream), Some(expected));
}

#[test]
fn a_valid_stream_and_a_lone_startup_error_pass() {
    let mut stream = valid();
    assert_eq!(check(&stream), Ok(()));
    stream[0]["type"] = "error".into();
    assert_eq!(check(&stream[..1]), Ok(()));
}

#[test]
fn a_breach_gives_its_position() {
    let mut stream = valid();
    stream.remove(3);
    assert_eq!(check(&stream).unwrap_err().to_string(), "at message 4: seq is not the next number");
}

#[test]
fn the_envelope_can_fail() {
    breaks(4, json!({"seq": 5}), Sequence);
    breaks(4, json!({"type": 1}), Field("/type"));
    breaks(1, json!({"type": "state"}), Opening);
    breaks(1, json!({"type": "error"}), Opening);
    breaks(4, json!({"type": "ready"}), Opening);
    assert_eq!(violation(&[]), Some(Opening));
}

#[test]
fn the_counts_can_fail() {
    breaks(4, json!({"outstanding": null}), Field("/outstanding"));
    breaks(1, json!({"outstanding": {"monitor": null}}), CountKey("monitor".into()));
    breaks(1, json!({"outstanding": {"novel": 0}}), CountKey("novel".into()));
    breaks(1, json!({"outstanding": {"input": null}}), CountKey("input".into()));
    breaks(4, json!({"outstanding": {"orphan": null}}), CountKey("orphan".into()));
    breaks(4, json!({"outstanding": {"user": -1}}), CountValue("user".into()));
    breaks(4, json!({"outstanding": {"user": 1.5}}), CountValue("user".into()));
    breaks(2, json!({"outstanding": {"user": 0}}), CountLate("user".into()));
    breaks(7, json!({"outstanding": {"user": 1}}), CountLate("user".into()));
    breaks(17, json!({"outstanding": {"agent": 1}}), CountLeft("agent".into()));
}

#[test]
fn the_order_of_a_turn_can_fail() {
    let ended = json!({"id": "t-1", "kind": "user"});
    breaks(4, json!({"turn": {"kind": "other"}}), Field("/turn/kind"));
    breaks(4, json!({"turn": {"kind": "unowned"}}), KindChanged("t-1".into()));
    breaks(2, json!({"turn": null}), Field("/turn"));
    breaks(7, json!({"turn": null}), Field("/turn"));
    breaks(2, json!({"type": "turn_start"}), TurnUnannounced("t-1".into()));
    breaks(4, json!({"turn": {"id": "t-9"}}), TurnUnannounced("t-9".into()));
    breaks(3, json!({"type": "tool_use"}), TurnNotStarted("t-1".into()));
    breaks(3, json!({"type": "input_request"}), TurnNotStarted("t-1".into()));
    breaks(4, json!({"type": "turn_start", "turn": {"id": "t-9", "kind": "unowned"}}), TurnsOverlap("t-9".into()));
    breaks(17, json!({"type": "turn_end", "turn": ended}), TurnEnded("t-1".into()));
    breaks(17, json!({"type": "text", "turn": ended}), TurnEnded("t-1".into()));
    breaks(6, json!({"request": {"blocking": true}}), TurnEnded("t-1".into()));
}

#[test]
fn the_end_of_a_turn_can_fail() {
    breaks(7, json!({"basis": "guess:idle"}), Field("/basis"));
    breaks(7, json!({"outcome": "fine"}), Field("/outcome"));
    breaks(7, json!({"basis": "error"}), OutcomeAgainstBasis("error".into()));
    breaks(7, json!({"basis": "cancel:restored"}), OutcomeAgainstBasis("cancel:restored".into()));
    breaks(7, json!({"basis": "marker:interrupted"}), OutcomeAgainstBasis("marker:interrupted".into()));
    breaks(7, json!({"usage": 5}), Field("/usage"));
    breaks(7, json!({"outcome": "error", "failure": "api"}), Field("/error"));
    breaks(7, json!({"outcome": "error", "error": "why"}), Field("/failure"));
}

#[test]
fn tasks_orphans_and_requests_can_fail() {
    breaks(11, json!({"caused_by": "b9"}), TaskUnannounced("b9".into()));
    breaks(9, json!({"task": {"id": "b9"}}), TaskUnannounced("b9".into()));
    breaks(9, json!({"type": "task_start"}), Repeated("task b1".into()));
    breaks(10, json!({"task": {"id": "b9"}}), NotOpen("task b9".into()));
    breaks(16, json!({"process": {"pid": 8}}), NotOpen("orphan 8".into()));
    breaks(9, json!({"type": "input_request", "request": {"id": "i-1"}}), Repeated("request i-1".into()));
    breaks(9, json!({"type": "input_resolved", "request": "i-1"}), NotOpen("request i-1".into()));
}

#[test]
fn whatever_is_left_open_fails() {
    for (length, name) in [(2, "turn t-1"), (7, "request i-1"), (9, "task b1"), (11, "turn t-2"), (15, "orphan 7")] {
        assert_eq!(violation(&valid()[..length]), Some(NeverEnds(name.into())));
    }
}

#[test]
fn the_current_vocabulary_passes() {
    assert_eq!(check(&current()), Ok(()));
}

#[test]
fn the_time_is_on_all_but_deltas() {
    breaks_in(current(), 3, json!({"at": null}), Field("/at"));
    breaks_in(current(), 4, json!({"at": 1}), Field("/at"));
    breaks_in(current(), 1, json!({"at": null}), Field("/at"));
}

#[test]
fn an_ack_can_fail() {
    breaks_in(current(), 2, json!({"command": null}), Field("/command"));
    breaks_in(current(), 2, json!({"command": "cancel"}), TurnUnannounced("t-1".into()));
    breaks_in(current(), 2, json!({"repeated": true}), TurnUnannounced("t-1".into()));
    breaks_in(current(), 5, json!({"type": "ack", "command": "submit"}), Repeated("turn t-1".into()));
    breaks_in(current(), 5, json!({"type": "ack", "command": "answer", "request": "i"}), NotOpen("request i".into()));
    breaks_in(current(), 11, json!({"repeated": null}), TurnEnded("t-1".into()));
}

#[test]
fn tools_subagents_and_plans_can_fail() {
    let relative = || RelativePath(r#""a""#.into());
    breaks_in(current(), 5, json!({"action": null}), Field("/action/kind"));
    breaks_in(current(), 5, json!({"action": {"command": null}}), Field("/action/command"));
    breaks_in(current(), 6, json!({"is_error": true}), StatusAgainstIsError("completed".into()));
    breaks_in(current(), 6, json!({"status": "denied"}), StatusAgainstIsError("denied".into()));
    breaks_in(current(), 6, json!({"diffs": [{"path": "/a", "old_path": "a"}]}), relative());
    breaks_in(current(), 7, json!({"event": {"action": {"paths": ["a"]}}}), relative());
    breaks_in(current(), 10, json!({"changed_files": ["a"]}), relative());
    breaks_in(current(), 7, json!({"turn": null}), TaskNotLive("a1".into()));
    breaks_in(current(), 3, json!({"type": "plan"}), TurnNotStarted("t-1".into()));
    breaks_in(current(), 8, json!({"items": [{"text": "look"}]}), Field("/items"));
}

#[test]
fn only_closing_events_follow_a_fatal_error() {
    breaks_in(current(), 11, json!({"type": "error", "fatal": true, "turn": null}), AfterFatal("task_event".into()));
    breaks_in(current(), 1, json!({"type": "error"}), Field("/fatal"));
}

#[test]
fn each_rule_for_steers_and_calls_can_be_broken() {
    let turn = json!({"id": "t-1", "kind": "user"});
    let end = |turn| json!({"type": "turn_end", "turn": turn, "basis": "marker:x", "outcome": "success", "usage": {}});
    let rows = [
        ("", json!({"type": "ready"})),
        ("user", json!({"type": "ack", "turn": turn})),
        ("user", json!({"type": "turn_start", "turn": turn})),
        ("user call", json!({"type": "tool_call", "turn": turn, "call": {"id": "c-1"}})),
        ("user", json!({"type": "call_end", "call": "c-1"})),
        ("user steer", json!({"type": "ack", "command": "steer", "turn": turn, "steer": "s-1"})),
        ("steer", end(&turn)),
        ("user", json!({"type": "steered", "steer": "s-1", "state": "requeued", "as_turn": "t-2"})),
        ("", end(&json!({"id": "t-2", "kind": "user"}))),
    ];
    let mut stream = numbered(rows.clone());
    for (message, (busy, _)) in stream.iter_mut().zip(rows) {
        for key in super::PASSING_COUNTS.into_iter().filter(|key| busy.contains(key)) {
            message["outstanding"][key] = 1.into();
        }
    }
    check(&stream).unwrap();
    let ended_as = |state: &str| {
        let mut stream = stream.clone();
        stream[7] = json!({"seq": 8, "type": "steered", "steer": "s-1", "state": state, "outstanding": stream[0]["outstanding"]});
        stream[8] = json!({"seq": 9, "type": "notice", "outstanding": stream[0]["outstanding"]});
        check(&stream).unwrap_err().violation
    };
    assert_eq!(ended_as("joined"), JoinedNoTurn("s-1".into()));
    assert_eq!(ended_as("dropped"), DroppedWithoutCause);
    assert_eq!(ended_as("requeued"), Field("/as_turn"));
    assert_eq!(check(&stream[..4]).unwrap_err().violation, NeverEnds("call c-1".into()));
    stream[4]["call"] = "c-2".into();
    assert_eq!(check(&stream).unwrap_err().violation, NotOpen("call c-2".into()));
}

#[test]
fn a_stored_stream_lacks_only_deltas_and_goes_on_after_its_work_has_ended() {
    let turn = json!({"id": "t-1", "kind": "user"});
    let end = json!({
        "type": "turn_end", "turn": turn, "basis": "error", "outcome": "error", "error": "lost", "failure": "session",
        "usage": {}
    });
    let stream = numbered([
        ("", json!({"type": "ready"})),
        ("user", json!({"type": "ack", "turn": turn})),
        ("user", json!({"type": "turn_start", "turn": turn})),
        ("user", json!({"type": "text_delta", "turn": turn})),
        ("user", json!({"type": "error", "error": "lost", "ends_work": true})),
        ("", end),
        ("", json!({"type": "notice"})),
        ("", json!({"type": "notice"})),
    ]);
    let violation_without = |seqs: &[u64], stream: &[Value]| {
        let mut checker = super::Checker::stored();
        let mut kept = stream.iter().filter(|message| !seqs.iter().any(|seq| message["seq"] == *seq));
        kept.try_for_each(|message| checker.push(message)).err().map(|breach| breach.violation)
    };
    assert_eq!(violation_without(&[4], &stream), None);
    assert_eq!(violation_without(&[7], &stream), Some(Sequence));
    assert_eq!(violation_without(&[6], &stream), Some(WorkGoesOn("notice".into())));
    let mut fatal = stream.clone();
    fatal[4]["fatal"] = true.into();
    assert_eq!(violation_without(&[], &fatal), Some(Field("/fatal")));
}
