//! A successor that takes no requests, and so does not count them, must still end those that it finds open.

use std::time::{Instant, SystemTime};

use serde_json::json;
use turnwise::{
    ErrorCode, Event, EventKind, Fault,
    messages::{Action, Basis, Command, Ending, Observation},
    testkit::Checker,
    tracker::{Config, Snapshot, Tracker},
};

use crate::{
    chaos::asked,
    session::{Session, Step},
};

/// A session whose only open work is a question that has outlived its turn.
fn events_with_an_open_question() -> Vec<Event> {
    let mut session = Session::new(true);
    session.step(Session::ready());
    session.step(Step::Command(Command::Submit("Ask me later".into())));
    let [Action::Deliver(ticket, _)] = session.actions[..] else { panic!("{:?}", session.actions) };
    let question = asked("key".to_owned(), false, false, None);
    session.step(Step::Facts(vec![Observation::PromptAccepted(ticket), question]));
    session.step(Step::Facts(vec![Observation::TurnEnded(Ending::success(Basis("marker:done")))]));
    let counts = session.tracker.counts();
    assert_eq!((counts.user, counts.input), (0, Some(1)));
    session.events
}

fn closing_events(events: &[Event]) -> Vec<Event> {
    let mut config = Config::default();
    config.takes_input = false;
    config.sees_orphans = true;
    let lost = Fault::new(ErrorCode::AgentExited, "lost");
    Tracker::resume(config, &Snapshot::from_iter(events), lost, Instant::now(), SystemTime::UNIX_EPOCH).take_events()
}

fn assert_complete(events: &[Event]) {
    let mut checker = Checker::stored();
    for event in events {
        checker.push(&json!(event)).unwrap();
    }
    checker.finish().unwrap();
}

#[test]
fn a_question_that_has_outlived_its_turn_is_ended() {
    let mut events = events_with_an_open_question();
    events.extend(closing_events(&events));
    assert_complete(&events);
}

#[test]
fn a_question_is_ended_though_the_last_event_does_not_count_it() {
    let mut events = events_with_an_open_question();
    let mut uncounted = events.last().unwrap().clone();
    uncounted.seq += 1;
    uncounted.turn = None;
    uncounted.kind = EventKind::Error(Fault::new(ErrorCode::Internal, "any event"));
    uncounted.outstanding.input = None;
    events.push(uncounted);
    events.extend(closing_events(&events));
    assert_complete(&events);
}
