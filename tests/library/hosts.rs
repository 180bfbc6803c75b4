//! The real Claude TUI, under each runtime that a host may have.

use turnwise::{
    Claude, Driver, EventKind, Events, Outcome, Runtime, Session, Turn,
    messages::ErrorCode,
    testkit::{Cli, Testbed},
};

use crate::{finished, kinds};

async fn ping(configure: impl FnOnce(Driver) -> Driver) {
    let testbed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let driver = configure(testbed.driver(Claude::on_path().tui()).unwrap());
    let (session, events) = driver.session().cwd(testbed.project()).open().await.unwrap();
    let end = session.submit("Reply with exactly: PONG").await.unwrap().await.unwrap();
    assert_eq!(end.outcome, Outcome::Success);
    session.finish().await.unwrap();

    let mut events = finished(Vec::new(), events).await;
    events.retain(|event| !matches!(event.kind, EventKind::OrphanStart { .. } | EventKind::OrphanEnd(_)));
    assert_eq!(kinds(&events), ["ready", "ack", "turn_start", "text", "turn_end"]);
    assert_eq!(events[3].kind, EventKind::Text { text: "PONG".to_owned() });
}

#[tokio::test(flavor = "multi_thread")]
async fn under_tokio_in_a_spawned_task() {
    tokio::spawn(ping(|driver| driver)).await.unwrap();
}

#[actix::test]
async fn under_actix() {
    ping(|driver| driver).await;
}

#[actix::test]
async fn on_the_hosts_own_arbiter() {
    ping(|driver| driver.runtime(Runtime::on(actix::Arbiter::current()))).await;
}

#[test]
fn with_no_runtime_at_all() {
    futures::executor::block_on(ping(|driver| driver));
}

#[test]
fn a_missing_working_directory_is_refused_and_never_becomes_home() {
    fn shareable<T: Send + Sync>() {}
    let _ = (shareable::<Driver>, shareable::<Session>, shareable::<Events>, shareable::<Turn>);

    let (driver, agent) = crate::echo::driver([]);
    for cwd in ["/no/such/folder".into(), agent.program()] {
        let fault = tokio_test::block_on(driver.session().cwd(&cwd).open()).unwrap_err();
        assert_eq!(fault.code, ErrorCode::BadOptions);
        assert!(fault.message.contains(cwd.to_str().unwrap()), "{fault}");
    }
    assert!(agent.invocation().is_err(), "it was never run");
}
