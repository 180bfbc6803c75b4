//! What rests on a session's events alone: its key, a repeated prompt, a verdict, and a tracker that takes over.

use std::time::{Instant, SystemTime};

use turnwise::{
    ErrorCode, Event, EventKind, Failure, Fault, Outcome, Prompt, VerdictFold,
    messages::{Action, Basis, Command, Ending, Observation},
    testkit::Testbed,
    tracker::{Config, Snapshot, Tracker},
};

use crate::{checked, concluded, echo::parrot, finished, kinds, pool::pool};

fn through_json(events: &[Event]) -> Vec<Event> {
    serde_json::from_str(&serde_json::to_string(events).unwrap()).unwrap()
}

#[tokio::test]
async fn a_key_is_known_before_the_agent_is_ready_and_finds_the_session() {
    let (bed, pool) = (Testbed::new().unwrap(), pool(|_| {}));
    let session = pool.start(parrot(&bed).session()).await.unwrap();
    let other = pool.start(parrot(&bed).session()).await.unwrap();
    assert_ne!(session.key(), other.key());
    assert_eq!(pool.get(session.key()).unwrap().ready().await.unwrap().key, session.key());
}

#[tokio::test]
async fn a_prompt_with_a_repeated_key_runs_nothing_and_gives_the_first_turn() {
    let bed = Testbed::new().unwrap();
    let (session, events) = parrot(&bed).session().open().await.unwrap();
    let submit = |text: &str| session.submit(Prompt::from(text).key("order-7"));
    let (first, while_open) = (submit("walrus"), submit("narwhal"));
    for turn in [first.await.unwrap(), while_open.await.unwrap()] {
        assert_eq!(turn.await.unwrap().answer.as_deref(), Some("walrus"));
    }
    let after_its_end = submit("narwhal").await.unwrap();
    assert_eq!(after_its_end.await.unwrap().answer.as_deref(), Some("walrus"));
    session.finish().await.unwrap();
    assert_eq!(kinds(&finished(Vec::new(), events).await).iter().filter(|kind| **kind == "turn_start").count(), 1);
}

#[tokio::test]
async fn a_pool_streams_a_run_whose_stored_events_give_the_same_verdict() {
    let (bed, pool) = (Testbed::new().unwrap(), pool(|_| {}));
    let answered = pool.stream(parrot(&bed).run("walrus")).await.unwrap();
    let cancelled = pool.stream(parrot(&bed).run("HOLD")).await.unwrap();
    cancelled.session().ready().await.unwrap();
    cancelled.cancel();
    for (run, answer) in [(answered, Some("walrus")), (cancelled, None)] {
        let (events, verdict) = concluded(Vec::new(), run).await;
        let mut fold = VerdictFold::default();
        for event in through_json(&events) {
            fold.note(&event);
        }
        assert_eq!(fold.finish(), verdict);
        assert_eq!(verdict.ok().map(|verdict| verdict.text).as_deref(), answer);
    }
}

#[tokio::test]
async fn a_tracker_ends_what_a_journal_left_open_and_goes_on() {
    let bed = Testbed::new().unwrap();
    let (session, mut events) = parrot(&bed).session().open().await.unwrap();
    session.submit(Prompt::from("HOLD").key("first")).await.unwrap();
    session.submit("queued").await.unwrap();
    let mut stream = Vec::new();
    while stream.len() < 4 {
        stream.push(events.next().await.unwrap());
    }
    let snapshot = Snapshot::from_iter(&through_json(&stream));

    let now = Instant::now();
    let mut config = Config::default();
    config.sees_orphans = true;
    let lost = Fault::new(ErrorCode::Internal, "the worker was lost");
    let mut successor = Tracker::resume(config, &snapshot, lost, now, SystemTime::now());
    for prompt in [Prompt::from("again").key("first"), Prompt::from("new")] {
        successor.handle_command(Command::Submit(prompt).into(), now).unwrap();
    }
    let [Action::Deliver(ticket, _)] = successor.take_actions()[..] else { panic!("not one prompt") };
    let next_agent = [
        Observation::Ready { session_id: session.ready().await.unwrap().session_id, project_trusted: false },
        Observation::PromptAccepted(ticket),
        Observation::TurnEnded(Ending::success(Basis("marker:end"))),
    ];
    successor.handle_observations(next_agent.into_iter().collect(), now);
    stream.extend(successor.take_events());

    let ending = |event: &Event| match &event.kind {
        EventKind::TurnEnd(end) => Some((event.turn?.id.0, end.outcome, end.failure)),
        _ => None,
    };
    let lost = Some(Failure::Session);
    let expected = [(1, Outcome::Error, lost), (2, Outcome::Error, lost), (3, Outcome::Success, None)];
    assert_eq!(Vec::from_iter(checked(stream).iter().filter_map(ending)), expected);
}
