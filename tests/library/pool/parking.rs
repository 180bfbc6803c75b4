//! A parked session goes on where it was, on every dialect that has sessions.

use super::*;

macro_rules! on_each {
    ($($test:ident),+) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn claude_headless() {
                let (bed, driver) = claude();
                $test(bed, driver, false).await;
            }

            #[tokio::test]
            async fn claude_tui() {
                let (bed, _) = claude();
                let driver = bed.driver(Claude::on_path().tui()).unwrap();
                $test(bed, driver, false).await;
            }

            #[tokio::test]
            async fn codex_alone_and_shared() {
                for is_shared in [false, true] {
                    let bed = Testbed::new().unwrap().with_cli(Cli::Codex).unwrap();
                    let driver = bed.driver(Codex::on_path()).unwrap();
                    $test(bed, driver, is_shared).await;
                }
            }
        }
    )+};
}

on_each!(
    it_keeps_its_history_and_its_stream,
    it_keeps_a_first_prompt_that_failed,
    a_fork_is_of_the_history_at_its_opening,
    it_can_be_parked_before_any_answer
);

fn times_model_saw(bed: &Testbed, text: &str) -> usize {
    let request = bed.model().requests().into_iter().rfind(|request| !request.tools().is_empty()).unwrap();
    request.body.to_string().matches(text).count()
}

async fn it_keeps_its_history_and_its_stream(bed: Testbed, driver: Driver, is_shared: bool) {
    let eager = || pool(|options| (options.park_after, options.share_servers) = (Duration::ZERO, is_shared));
    let (pool, request) = (eager(), driver.session().cwd(bed.project()).append_system_prompt("Be tidy."));
    let session = pool.open(request.clone()).await.unwrap();
    for word in ["walrus", "narwhal"] {
        succeed(&session, &format!("Reply with exactly: {word}")).await;
        stats_when(&pool, |stats| stats.parked == 1).await;
        assert_eq!(processes(&bed, ""), [0; 0]);
    }
    assert_eq!([times_model_saw(&bed, "walrus"), times_model_saw(&bed, "Be tidy.")], [2, 1]);

    // The new agent counts its endings from zero, and an interrupt must still reach it.
    let held = session.submit(script([Step::say("never").held("gate")])).await.unwrap();
    bed.model().request(|request| request.last_user_texts().concat().contains("never")).await;
    session.cancel(held.id()).await.unwrap();
    assert_eq!(held.await.unwrap().outcome, Outcome::Cancelled);

    let id = session.id().unwrap();
    assert_eq!(pool.get(&id).unwrap().ready().await.unwrap().session_id, id);
    pool.shutdown(PATIENCE).await;
    assert!(!kinds(&stream(&session).await).iter().any(|kind| ["error", "session"].contains(kind)));

    let restarted = eager();
    let (one, other) = tokio::join!(restarted.open(request.clone().resume(&id)), restarted.open(request.resume(&id)));
    succeed(&one.unwrap(), "Reply with exactly: gamma").await;
    assert_eq!(times_model_saw(&bed, "narwhal"), 2);
    until(&mut other.unwrap().subscribe(1), "turn_end").await;
    restarted.shutdown(PATIENCE).await;
}

async fn it_keeps_a_first_prompt_that_failed(bed: Testbed, driver: Driver, is_shared: bool) {
    let pool = pool(|options| (options.park_after, options.share_servers) = (Duration::ZERO, is_shared));
    let session = pool.open(driver.session().cwd(bed.project())).await.unwrap();
    let refusal = script([Step::http_error(403, "permission_error", "walrus")]);
    assert_eq!(turn(&session, &refusal).await.failure, Some(Failure::Api));
    let id = session.id();
    stats_when(&pool, |stats| stats.parked == 1).await;
    succeed(&session, "Reply with exactly: again").await;
    assert!(session.id() == id && times_model_saw(&bed, "walrus") > 0);
    pool.shutdown(PATIENCE).await;
}

async fn a_fork_is_of_the_history_at_its_opening(bed: Testbed, driver: Driver, is_shared: bool) {
    let pool = pool(|options| (options.park_after, options.share_servers) = (Duration::ZERO, is_shared));
    let request = driver.session().cwd(bed.project());
    let parent = pool.open(request.clone()).await.unwrap();
    succeed(&parent, "Reply with exactly: walrus").await;
    let fork = pool.open(request.clone().resume(parent.id().unwrap()).fork()).await.unwrap();
    // The fork would have been parked by the time that a later, unused session is.
    let _later = pool.open(request).await.unwrap();
    stats_when(&pool, |stats| stats.parked == 2).await;
    succeed(&parent, "Reply with exactly: narwhal").await;
    succeed(&fork, "hi").await;
    assert_eq!([times_model_saw(&bed, "walrus"), times_model_saw(&bed, "narwhal")], [2, 0]);
    stats_when(&pool, |stats| stats.parked == 3).await;
    pool.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn plan_mode_outlasts_parking() {
    let (bed, headless) = claude();
    let (tui, enter) = (bed.driver(Claude::on_path().tui()).unwrap(), script([Step::tool("EnterPlanMode", json!({}))]));
    let pool = pool(|options| options.park_after = Duration::ZERO);
    for (driver, prompt) in [(&headless, enter.as_str()), (&tui, &enter), (&tui, "/plan")] {
        let request = driver.session().cwd(bed.project()).permission_mode("acceptEdits").take_input();
        let session = pool.open(request).await.unwrap();
        succeed(&session, prompt).await;
        stats_when(&pool, |stats| stats.parked == 1).await;
        let write = Step::tool("Write", json!({"file_path": bed.project().join("edited"), "content": "x"}));
        let writing = session.submit(script([write])).await.unwrap();
        // Finishing denies whatever is asked.
        session.finish().await.unwrap();
        assert_eq!(writing.await.unwrap().denied, ["Write"], "after {prompt}");
    }
}

#[tokio::test]
async fn an_approved_plan_outlasts_parking() {
    let (bed, headless) = claude();
    let pool = pool(|options| options.park_after = Duration::ZERO);
    for driver in [headless, bed.driver(Claude::on_path().tui()).unwrap()] {
        let request = driver.session().cwd(bed.project()).permission_mode("plan").allow("Write").take_input();
        let session = pool.open(request).await.unwrap();
        let planning = session.submit(script([Step::tool("ExitPlanMode", json!({}))])).await.unwrap();
        let EventKind::InputRequest { request, .. } = until(&mut session.subscribe(1), "input_request").await.kind
        else {
            panic!()
        };
        session.answer(request.id, Reply::Allow).await.unwrap();
        planning.await.unwrap();
        stats_when(&pool, |stats| stats.parked == 1).await;
        let file = bed.project().join(session.id().unwrap());
        session.submit(script([Step::tool("Write", json!({"file_path": file, "content": "x"}))])).await.unwrap();
        session.shutdown(turnwise::Shutdown::Finish);
        stream(&session).await;
        assert!(file.exists());
    }
}

async fn it_can_be_parked_before_any_answer(bed: Testbed, driver: Driver, is_shared: bool) {
    let pool = pool(|options| (options.park_after, options.share_servers) = (Duration::ZERO, is_shared));
    let session = pool.open(driver.session().cwd(bed.project())).await.unwrap();
    let first_id = session.id().unwrap();
    stats_when(&pool, |stats| stats.parked == 1).await;

    let held = session.submit(script([Step::say("never").held("gate")])).await.unwrap();
    bed.model().request(|request| request.last_user_texts().concat().contains("never")).await;
    session.cancel(held.id()).await.unwrap();
    held.await.unwrap();
    stats_when(&pool, |stats| stats.parked == 1).await;

    succeed(&pool.get(&first_id).unwrap(), "hi").await;
    assert_eq!(pool.sessions().len(), 1);
    pool.shutdown(PATIENCE).await;
    stream(&session).await;
}

#[tokio::test]
async fn open_work_and_a_scheduled_wake_up_keep_the_agent() {
    let (bed, driver) = claude();
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let request = driver.session().cwd(bed.project()).allow("Bash(sleep *)").allow("CronCreate").take_input();
    let steps = [
        Step::tool("Bash", json!({"command": "sleep 600", "run_in_background": true})),
        Step::tool("CronCreate", json!({"cron": "0 0 1 7 *", "prompt": "wake up"})),
        Step::tool("Bash", json!({"command": "touch asked"})),
    ];
    for (step, awaited) in steps.into_iter().zip(["turn_end", "turn_end", "input_request"]) {
        let session = pool.open(request.clone()).await.unwrap();
        session.submit(script([step])).await.unwrap();
        until(&mut session.subscribe(1), awaited).await;
    }
    // The event to wait for: a session that fell idle later is parked.
    succeed(&pool.open(request).await.unwrap(), "hi").await;
    let stats = stats_when(&pool, |stats| stats.parked > 0).await;
    assert_eq!((stats.busy, stats.parked), (3, 1));
    pool.shutdown(Duration::ZERO).await;
}

#[tokio::test]
async fn a_parked_session_expires_without_an_error() {
    let bed = Testbed::new().unwrap();
    let pool = pool(|options| (options.park_after, options.expire_after) = Default::default());
    let session = pool.start(parrot(&bed).session()).await.unwrap();
    succeed(&session, "hi").await;
    assert_eq!(kinds(&stream(&session).await).last(), Some(&"turn_end"));
    assert!(session.closed().await.is_ok() && pool.get(&session.id().unwrap()).is_none());
}

#[tokio::test]
async fn a_history_that_is_gone_fails_the_session_and_never_starts_an_empty_one() {
    let (bed, driver) = claude();
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let session = pool.open(driver.session().cwd(bed.project())).await.unwrap();
    succeed(&session, "hi").await;
    stats_when(&pool, |stats| stats.parked == 1).await;
    std::fs::remove_dir_all(bed.home().join(".claude/projects")).unwrap();
    let end = turn(&session, "hi").await;
    assert!(end.failure == Some(Failure::Session) && end.error.unwrap().contains("No conversation found"));
    stream(&session).await;
}

#[tokio::test]
async fn a_session_with_a_budget_parks_and_wakes_with_what_is_left() {
    let (bed, driver) = claude();
    let (pool, request) = (pool(|options| options.park_after = Duration::ZERO), driver.session().cwd(bed.project()));
    let cost = pool.run(driver.run("hi").cwd(bed.project())).await.unwrap().usage.cost_usd.unwrap();
    let session = pool.open(request.max_budget_usd(2.5 * cost)).await.unwrap();
    let mut failures = Vec::new();
    for _ in 0..4 {
        failures.push(turn(&session, "walrus").await.failure);
        stats_when(&pool, |stats| stats.parked == 1).await;
    }
    assert_eq!(failures, [None, None, Some(Failure::BudgetLimit), Some(Failure::BudgetLimit)]);
    let requests = bed.model().requests();
    assert_eq!(requests.iter().filter(|request| request.last_user_texts().contains(&"walrus")).count(), 3);
    pool.shutdown(PATIENCE).await;
    stream(&session).await;
}

#[tokio::test]
async fn an_idle_session_that_cannot_be_parked_expires() {
    let ((bed, driver), pool) = (claude(), pool(|options| options.expire_after = Duration::ZERO));
    let parent = pool.run(driver.run("hi").cwd(bed.project())).await.unwrap().session_id;
    let fork = pool.open(driver.session().cwd(bed.project()).resume(parent).fork()).await.unwrap();
    tokio::time::timeout(PATIENCE, fork.closed()).await.unwrap().unwrap();
    stats_when(&pool, |stats| stats.busy == 0).await;
}
