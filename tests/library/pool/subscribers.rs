//! Readers who come late, fall behind or reconnect, and readers who are actors.

use actix::prelude::*;
use tokio::sync::mpsc;
use turnwise::{
    Runtime,
    messages::{Command, TurnId, TurnState},
    tracker::Accepted,
};

use super::*;

#[tokio::test]
async fn a_reader_who_fell_out_of_the_window_is_told_what_is_open_and_slowed_nobody() {
    let bed = Testbed::new().unwrap();
    let pool = pool(|options| options.window_bytes = 1000);
    let session = pool.open(parrot(&bed).session()).await.unwrap();
    let (mut stuck, mut ahead) = (session.subscribe(1), session.subscribe(1_000_000));
    let turns = [session.submit("FLOOD 100000"), session.submit("HOLD")];
    let [_, held] = futures::future::try_join_all(turns).await.unwrap().try_into().unwrap();
    let mut live = session.subscribe(1);
    while until(&mut live, "turn_start").await.turn.unwrap().id != held.id() {}

    for reader in [&mut stuck, &mut ahead] {
        let Some(Update::Missed(summary)) = reader.next().await else { panic!("no gap") };
        let EventKind::State(state) = &summary.kind else { panic!("{summary:?}") };
        assert!(state.turns.iter().any(|open| open.turn.id == held.id() && open.state == TurnState::Queued));
        assert!(matches!(reader.next().await, Some(Update::Event(next)) if next.seq == summary.seq + 1));
    }
}

#[tokio::test]
async fn readers_share_one_copy_of_an_event() {
    let (bed, pool) = (Testbed::new().unwrap(), pool(|_| {}));
    let session = pool.open(parrot(&bed).session()).await.unwrap();
    let Some(Update::Event(first)) = session.subscribe(1).next().await else { panic!("no event") };
    let Some(Update::Event(second)) = session.subscribe(1).next().await else { panic!("no event") };
    assert!(std::sync::Arc::ptr_eq(&first, &second));
}

#[tokio::test]
async fn an_open_request_survives_a_reconnect_and_is_answered_once() {
    let (bed, driver) = claude();
    let pool = pool(|options| options.window_bytes = 0);
    let session = pool.open(driver.session().cwd(bed.project()).take_input()).await.unwrap();
    let mut updates = session.subscribe(1);
    let turn = session.submit(script([Step::tool("Bash", json!({"command": "touch made"}))])).await.unwrap();
    until(&mut updates, "input_request").await;
    session.status().await.unwrap();
    until(&mut updates, "state").await;
    let id = session.id().unwrap();
    drop((session, updates));

    let session = pool.get(&id).unwrap();
    let Some(Update::Missed(summary)) = session.subscribe(1).next().await else { panic!("no gap") };
    let EventKind::State(state) = &summary.kind else { panic!("{summary:?}") };
    let request = state.input_requests.as_ref().unwrap()[0].request.id;
    session.answer(request, Reply::Allow).await.unwrap();
    session.answer(request, Reply::Allow).await.unwrap_err();
    assert!(turn.await.unwrap().outcome == Outcome::Success && bed.project().join("made").exists());
    pool.shutdown(PATIENCE).await;
}

struct Collector(mpsc::UnboundedSender<Event>);

impl Actor for Collector {
    type Context = Context<Self>;
}

impl Handler<Event> for Collector {
    type Result = ();

    fn handle(&mut self, event: Event, _: &mut Context<Self>) {
        self.0.send(event).unwrap();
    }
}

impl Handler<Update> for Collector {
    type Result = ();

    fn handle(&mut self, update: Update, _: &mut Context<Self>) {
        let Update::Event(event) = update else { panic!("{update:?}") };
        self.0.send(Event::clone(&event)).unwrap();
    }
}

#[actix::test]
async fn commands_are_messages_and_events_go_to_a_recipient() {
    let (bed, here) = (Testbed::new().unwrap(), Runtime::on(Arbiter::current()));
    let (driver, pool) = (parrot(&bed).runtime(here.clone()), pool(|options| options.runtime = here));
    for is_pooled in [false, true] {
        let (collected, mut events) = mpsc::unbounded_channel();
        let collector = Collector(collected).start();
        let session = if is_pooled {
            let session = pool.open(driver.session()).await.unwrap();
            actix::spawn(session.subscribe(1).forward_to(collector.recipient()));
            turnwise::Session::clone(&session)
        } else {
            let (session, events) = driver.session().open().await.unwrap();
            actix::spawn(events.forward_to(collector.recipient()));
            session
        };
        let accepted = session.recipient().send(Command::Submit("FLOOD 1000".into())).await.unwrap();
        assert_eq!(accepted, Ok(Accepted::Turn(TurnId(1))));
        session.finish().await.unwrap();
        let mut seen = Vec::new();
        while events.recv_many(&mut seen, 100).await > 0 {}
        assert_eq!(checked(seen).len(), 1004);
    }
}
