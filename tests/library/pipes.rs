//! The runtime's own promises, on a fake agent behind pipes.

use std::time::Duration;

use turnwise::{
    EventKind, Failure, Outcome,
    messages::{ErrorCode, OrphanStatus},
    testkit::Act,
};

use crate::{echo, finished, is_alive, kinds};

fn say(text: &str) -> Act {
    Act::Stdout(format!("{text}\n"))
}

/// Several times what may wait for a client.
fn flood() -> Act {
    Act::FloodStdout(format!("{}\n", "x".repeat(999)), 5000)
}

#[tokio::test]
async fn a_caller_who_only_awaits_the_turn_loses_nothing_and_never_deadlocks() {
    let (driver, _agent) = echo::driver([Act::AwaitLine, flood(), say("END"), Act::Hang]);
    let (session, events) = driver.session().open().await.unwrap();
    assert_eq!(session.submit("go").await.unwrap().await.unwrap().outcome, Outcome::Success);
    session.finish().await.unwrap();
    assert_eq!(kinds(&finished(Vec::new(), events).await).iter().filter(|kind| **kind == "text").count(), 5000);
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_its_agent_back_and_is_no_stall() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("flooded");
    let script = [
        Act::AwaitLine,
        flood(),
        Act::Append(mark.clone(), "x".into()),
        Act::Await("STOP".into()),
        say("STOPPED"),
        Act::Hang,
    ];
    let (driver, _agent) = echo::driver(script);
    let stall = Duration::from_secs(1);
    let (session, events) = driver.session().timeouts(|timeouts| timeouts.stall = stall).open().await.unwrap();
    let turn = session.submit("go").await.unwrap();

    // The event to wait for: another session, begun later, stalls for twice as long.
    let (silent, _agent) = echo::driver([Act::Await("STOP".into()), say("STOPPED"), Act::Hang]);
    let (other, _events) = silent.session().timeouts(|timeouts| timeouts.stall = 2 * stall).open().await.unwrap();
    assert_eq!(other.submit("go").await.unwrap().await.unwrap().failure, Some(Failure::Stalled));

    assert!(!mark.exists(), "the agent was not held back");
    session.cancel(turn.id()).await.unwrap();
    session.shutdown(turnwise::Shutdown::Finish);
    let events = finished(Vec::new(), events).await;
    assert_eq!(kinds(&events).iter().filter(|kind| **kind == "text").count(), 5000);
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
}

#[tokio::test]
async fn an_exit_never_overtakes_the_last_line_nor_waits_for_a_held_pipe() {
    let last_words = [Act::LeaveChild("sleep 600".into()), flood(), Act::Stdout("END".into()), Act::Exit(0)];
    let (driver, _agent) = echo::driver([Act::AwaitLine].into_iter().chain(last_words));
    let (session, events) = driver.session().open().await.unwrap();
    assert_eq!(session.submit("go").await.unwrap().await.unwrap().outcome, Outcome::Success);
    assert_eq!(session.closed().await.unwrap_err().code, ErrorCode::AgentExited);
    finished(Vec::new(), events).await;
}

#[tokio::test]
async fn a_crash_quotes_the_end_of_stderr_without_secrets() {
    let script = [
        Act::AwaitLine,
        Act::FloodStderr("noise ".into(), 200_000),
        Act::Stderr("key sk-abcdefgh1234 is bad".into()),
        Act::Exit(1),
    ];
    let (driver, _agent) = echo::driver(script);
    let (session, events) = driver.session().open().await.unwrap();
    let error = session.submit("go").await.unwrap().await.unwrap().error.unwrap();
    assert!(error.ends_with("key [REDACTED] is bad") && error.len() < 3000, "{error}");
    finished(Vec::new(), events).await;
}

#[tokio::test]
async fn dropping_the_session_ends_it_and_its_daemons() {
    let daemon = Act::Run("(setsid sleep 600 >/dev/null 2>&1 &)".into());
    let (driver, agent) = echo::driver([Act::IgnoreTermination, Act::AwaitLine, daemon, say("END"), Act::Hang]);
    let (session, events) = driver.session().open().await.unwrap();
    session.submit("go").await.unwrap().await.unwrap();
    let orphans = session.status().await.unwrap().orphans.unwrap();
    assert_eq!(orphans.len(), 1, "the turn's end already counts its daemon");
    drop(session);

    let events = finished(Vec::new(), events).await;
    assert!(matches!(&events.last().unwrap().kind, EventKind::OrphanEnd(end) if end.status == OrphanStatus::Killed));
    assert!(!is_alive(orphans[0].pid) && !is_alive(agent.invocation().unwrap().pid));
}

#[tokio::test]
async fn a_panic_in_a_dialect_ends_that_session_alone() {
    let (healthy, _agent) = echo::driver([Act::AwaitLine, say("END"), Act::Hang]);
    let (bystander, _events) = healthy.session().open().await.unwrap();
    let (driver, agent) = echo::driver([Act::AwaitLine, say("PANIC"), Act::Hang]);
    let (session, events) = driver.session().open().await.unwrap();
    assert_eq!(session.submit("go").await.unwrap().await.unwrap().failure, Some(Failure::Session));
    assert_eq!(kinds(&finished(Vec::new(), events).await), ["ready", "ack", "turn_start", "error", "turn_end"]);
    assert!(!is_alive(agent.invocation().unwrap().pid));
    assert_eq!(bystander.submit("go").await.unwrap().await.unwrap().outcome, Outcome::Success);
}

#[tokio::test]
async fn a_panic_in_an_actor_ends_that_session_alone() {
    let (healthy, _agent) = echo::driver([Act::AwaitLine, say("END"), Act::Hang]);
    let (bystander, _events) = healthy.session().open().await.unwrap();
    let (driver, agent) = echo::driver([Act::AwaitLine, say("working"), Act::Hang]);
    let (session, mut events) = driver.session().open().await.unwrap();
    let turns = [session.submit("go").await.unwrap(), session.submit("queued").await.unwrap()];
    let mut seen = Vec::new();
    while !kinds(&seen).contains(&"text") {
        seen.extend(events.next().await);
    }
    // The provider's filter runs in the tracker's actor.
    assert_eq!(session.submit("PANIC").await.unwrap_err().code, ErrorCode::Internal);
    for turn in turns {
        assert_eq!(turn.await.unwrap().failure, Some(Failure::Session));
    }
    assert!(kinds(&finished(seen, events).await).ends_with(&["error", "turn_end", "turn_end"]));
    crate::wait_until_gone(agent.invocation().unwrap().pid);
    assert_eq!(bystander.submit("go").await.unwrap().await.unwrap().outcome, Outcome::Success);
}

#[tokio::test]
async fn a_stopped_keeper_holds_up_nothing_and_a_stopped_agent_fails_a_cancel() {
    let script = [Act::AwaitLine, Act::Run("kill -STOP $(ps -o ppid= $PPID)".into()), say("END"), Act::AwaitLine];
    let (driver, agent) = echo::driver(script.into_iter().chain([Act::Run("kill -STOP $PPID".into()), Act::Hang]));
    let request = driver.session().timeouts(|timeouts| timeouts.confirmation = Duration::from_millis(200));
    let (session, events) = request.open().await.unwrap();
    assert_eq!(session.submit("go").await.unwrap().await.unwrap().outcome, Outcome::Success);
    let turn = session.submit("go").await.unwrap();
    session.cancel(turn.id()).await.unwrap();
    assert_eq!(session.closed().await.unwrap_err().code, ErrorCode::Unresponsive);
    finished(Vec::new(), events).await;
    assert!(!is_alive(agent.invocation().unwrap().pid));
}

#[test]
fn a_host_that_stops_its_arbiter_gets_an_error_and_no_hang() {
    let (driver, _agent) = echo::driver([Act::Hang]);
    actix::System::new().block_on(async {
        let arbiter = actix::Arbiter::new();
        let driver = driver.runtime(turnwise::Runtime::on(arbiter.handle()));
        let (session, mut events) = driver.session().open().await.unwrap();
        let turn = session.submit("go").await.unwrap();
        let seen = vec![events.next().await.unwrap(), events.next().await.unwrap()];
        arbiter.stop();
        assert_eq!(turn.await.unwrap().failure, Some(Failure::Session));
        assert_eq!(session.closed().await.unwrap_err().code, ErrorCode::Internal);
        finished(seen, events).await;
        arbiter.join().unwrap();
        assert_eq!(driver.session().open().await.unwrap_err().code, ErrorCode::Startup);
    });
}
