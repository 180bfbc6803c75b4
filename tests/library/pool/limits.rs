//! The cap, the queue and the shutdown.

use futures::future::join_all;
use turnwise::Isolated;

use super::*;

#[tokio::test]
async fn a_thousand_sessions_pass_through_ten_slots() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|options| options.max_agents = 10));
    let sessions = join_all((0..1000).map(async |number| {
        let session = pool.start(driver.session()).await.unwrap();
        succeed(&session, &format!("first-{number}")).await;
        let PoolStats { busy, idle, .. } = pool.stats().await;
        assert!(busy + idle <= 10);
        succeed(&session, "second").await;
        session
    }))
    .await;
    assert!(agents(&bed, "parrot").len() <= 10);
    assert_eq!(pool.sessions().len(), 1000);
    pool.shutdown(PATIENCE).await;
    assert_eq!(processes(&bed, ""), [0; 0]);
    for (number, session) in sessions.iter().enumerate() {
        let events = stream(session).await;
        assert_eq!(kinds(&events).join(" "), "ready ack turn_start text turn_end ack turn_start text turn_end");
        assert_eq!(events[3].kind, EventKind::Text { text: format!("first-{number}") });
    }
    assert!(pool.sessions().is_empty());
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_and_loses_no_session() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|options| (options.max_agents, options.max_waiting) = (1, 1)));
    let parked = pool.open(driver.session()).await.unwrap();
    succeed(&parked, "hi").await;
    let busy = pool.open(driver.session()).await.unwrap();
    let held = busy.submit("HOLD").await.unwrap();
    let waiting = pool.start(driver.session()).await.unwrap();
    let queued = waiting.submit("hi").await.unwrap();

    assert_eq!(pool.open(driver.session()).await.unwrap_err().code, ErrorCode::Busy);
    assert_eq!(pool.run(driver.run("hi")).await.unwrap_err().kind, RunErrorKind::Busy);
    let refused = turn(&parked, "hi").await;
    assert!(refused.failure == Some(Failure::Undelivered) && refused.error.unwrap().contains("pool is full"));

    busy.cancel(held.id()).await.unwrap();
    assert_eq!(queued.await.unwrap().outcome, Outcome::Success);
    succeed(&parked, "again").await;
    assert_eq!(pool.stats().await.refused, 3);
    pool.shutdown(PATIENCE).await;
    stream(&parked).await;
}

#[tokio::test]
async fn a_wait_has_a_deadline_and_the_sessions_a_limit() {
    let bed = Testbed::new().unwrap();
    let pool = pool(|it| (it.max_agents, it.max_sessions, it.wait_timeout) = (1, 2, Duration::from_millis(300)));
    let driver = parrot(&bed);
    pool.open(driver.session()).await.unwrap().submit("HOLD").await.unwrap();
    // Both are planned at once, so either can get the last place.
    let (first, second) = tokio::join!(pool.open(driver.session()), pool.open(driver.session()));
    let errors = [first.unwrap_err().message, second.unwrap_err().message];
    assert!(errors.iter().any(|error| error.contains("no agent was free in 300ms")), "{errors:?}");
    assert!(errors.iter().any(|error| error.contains("holds 2 sessions")), "{errors:?}");
}

#[tokio::test]
async fn each_credential_has_its_own_limit() {
    let (bed, driver) = claude();
    let with_key = |key: &str| {
        let url = Isolated::api_key(key).variable("ANTHROPIC_BASE_URL", bed.model().url());
        let quiet = url.variable("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        driver.clone().isolated(quiet).unwrap().session().cwd(bed.project())
    };
    let pool = pool(|options| options.max_agents_per_credential = 1);
    let first = pool.start(with_key("sk-a")).await.unwrap();
    first.submit(script([Step::say("late").held("gate")])).await.unwrap();
    let second = pool.start(with_key("sk-a")).await.unwrap().submit("hi").await.unwrap();
    succeed(&pool.start(with_key("sk-b")).await.unwrap(), "hi").await;
    assert_eq!(pool.stats().await.waiting, 1);
    bed.model().release("gate");
    assert_eq!(second.await.unwrap().outcome, Outcome::Success);
    pool.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn a_shutdown_lets_queued_turns_finish_and_closes_the_rest_after_its_grace() {
    let bed = Testbed::new().unwrap();
    let driver = parrot(&bed);
    for (prompt, grace, outcome) in [("hi", PATIENCE, Outcome::Success), ("HOLD", Duration::ZERO, Outcome::Error)] {
        let pool = pool(|options| options.max_agents = 1);
        let sessions = [pool.open(driver.session()).await.unwrap(), pool.start(driver.session()).await.unwrap()];
        let turns = join_all(sessions.iter().map(|session| session.submit(prompt))).await;
        pool.shutdown(grace).await;
        assert_eq!(processes(&bed, ""), [0; 0]);
        for turn in turns {
            assert_eq!(turn.unwrap().await.map_or(Outcome::Error, |end| end.outcome), outcome);
        }
        assert_eq!(pool.open(driver.session()).await.unwrap_err().code, ErrorCode::Closed);
    }
}

#[tokio::test]
async fn dropping_a_pool_or_a_wait_ends_what_nobody_could_reach() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|options| options.max_agents = 1));
    let busy = pool.open(driver.session()).await.unwrap();
    let held = busy.submit("HOLD").await.unwrap();
    tokio::select! {
        _ = async { tokio::join!(pool.open(driver.session()), pool.run(driver.run("hi"))) } => panic!("over the cap"),
        _ = stats_when(&pool, |stats| stats.waiting == 2) => {}
    }
    stats_when(&pool, |stats| stats.waiting == 0).await;
    drop(pool);
    assert_eq!(held.await.unwrap().failure, Some(Failure::Session));
    stream(&busy).await;
    assert_eq!(processes(&bed, ""), [0; 0]);
}

#[tokio::test]
async fn a_conversation_has_one_writer_and_one_credential() {
    let (bed, driver) = claude();
    let (pool, request) = (pool(|_| {}), driver.session().cwd(bed.project()));
    let session = pool.open(request.clone()).await.unwrap();
    succeed(&session, "Reply with exactly: walrus").await;
    let id = session.id().unwrap();
    assert!(!format!("{pool:?}").contains("walrus"));

    let stranger = driver.clone().isolated(Isolated::api_key("sk-another")).unwrap();
    let refusal = pool.open(stranger.session().cwd(bed.project()).resume(&id)).await.unwrap_err();
    assert!(refusal.message.contains("another credential"), "{refusal}");
    assert!(pool.open(request.clone().session_id(&id)).await.unwrap_err().message.contains("open in this pool"));
    session.close().await.unwrap();

    let run = |prompt: String| pool.run(driver.run(prompt).cwd(bed.project()).resume(&id));
    let (first, ()) = tokio::join!(run(script([Step::say("late").held("gate")])), async {
        bed.model().request(|request| request.last_user_texts().concat().contains("late")).await;
        assert!(run("hi".into()).await.unwrap_err().to_string().contains("open in this pool"));
        assert!(pool.open(request.resume(&id)).await.unwrap_err().message.contains("open in this pool"));
        bed.model().release("gate");
    });
    assert!(first.unwrap().is_success() && run("hi".into()).await.unwrap().is_success());
}

#[tokio::test]
async fn a_shutdown_lets_a_run_wait_for_its_subagent() {
    let ((bed, driver), pool) = (claude(), pool(|_| {}));
    let helper = json!({"description": "helping", "prompt": script([Step::say("helped").held("helper")])});
    let steps = [Step::tool("Agent", helper), Step::say("launched").held("launch"), Step::say("all done")];
    let run = async {
        let mut stream = pool.stream(driver.run(script(steps)).cwd(bed.project())).await.unwrap();
        crate::claude::through_first_turn(&mut stream).await;
        bed.model().release("helper");
        stream.verdict().await
    };
    let shut_down = async {
        stats_when(&pool, |stats| stats.busy == 1).await;
        let release = async {
            // The pool has heard of the shutdown when it answers this.
            pool.stats().await;
            bed.model().release("launch");
        };
        futures::join!(pool.shutdown(PATIENCE), release);
    };
    assert_eq!(tokio::join!(run, shut_down).0.unwrap().text, "all done");
}
