//! Warm spares.

use super::*;

#[tokio::test]
async fn a_spare_serves_one_matching_run_and_is_replaced() {
    let (bed, driver) = claude();
    let pool = pool(|_| {});
    pool.keep_warm(driver.session().cwd(bed.project()), 1).await.unwrap();
    let spare_id = || {
        let [pid] = agents(&bed, "--session-id")[..] else { panic!("not one spare") };
        let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        line.split('\0').skip_while(|word| *word != "--session-id").nth(1).unwrap().to_owned()
    };
    let (first, run) = (spare_id(), driver.run("Reply with exactly: PONG").cwd(bed.project()));
    assert_ne!(pool.run(run.clone().model("haiku")).await.unwrap().session_id, first);
    let verdict = pool.run(run).await.unwrap();
    assert_eq!((verdict.text.as_str(), &verdict.session_id), ("PONG", &first));

    pool.keep_warm(driver.session().cwd(bed.project()), 1).await.unwrap();
    let second = spare_id();
    assert_ne!(second, first);
    assert_eq!(pool.open(driver.session().cwd(bed.project())).await.unwrap().id(), Some(second));
    pool.shutdown(PATIENCE).await;
    assert_eq!(processes(&bed, "--session-id"), [0; 0]);
}

#[tokio::test]
async fn a_spare_gives_way_to_a_session_and_takes_a_runs_time_limit() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|options| options.max_agents = 1));
    pool.keep_warm(driver.session(), 1).await.unwrap();
    let other = pool.open(driver.session().deltas()).await.unwrap();
    assert_eq!(pool.stats().await.spares, 0);
    other.close().await.unwrap();

    stats_when(&pool, |stats| stats.spares == 1).await;
    let outage = pool.run(driver.run("HOLD").timeout(Duration::from_millis(100))).await.unwrap_err();
    assert_eq!(outage.kind, RunErrorKind::Timeout);
}

#[tokio::test]
async fn a_session_that_was_a_spare_is_reopened_with_the_options_that_it_was_asked_for() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|_| {}));
    pool.keep_warm(driver.session(), 1).await.unwrap();
    let limited = driver.session().timeouts(|timeouts| timeouts.session = Some(PATIENCE));
    let session = pool.open(limited.clone()).await.unwrap();
    let id = session.id().unwrap();
    assert_eq!(pool.open(limited.resume(&id)).await.unwrap().key(), session.key());
    assert_eq!(pool.open(driver.session().resume(&id)).await.unwrap_err().code, ErrorCode::BadOptions);
}

#[tokio::test]
async fn a_spare_that_cannot_start_is_an_error_and_is_not_tried_for_ever() {
    let bed = Testbed::new().unwrap();
    bed.add_script("claude", "echo broken >&2; exit 1").unwrap();
    let (driver, pool) = (bed.driver(Claude::on_path()).unwrap(), pool(|_| {}));
    assert!(pool.keep_warm(driver.session(), 1).await.unwrap_err().message.contains("broken"));
    assert_eq!(stats_when(&pool, |stats| stats.spares == 0).await.started, 1);
}

#[tokio::test]
async fn spares_must_fit_the_cap_and_count_as_no_session() {
    let bed = Testbed::new().unwrap();
    let (driver, pool) = (parrot(&bed), pool(|options| (options.max_agents, options.max_sessions) = (2, 1)));
    assert!(pool.keep_warm(driver.session(), 3).await.unwrap_err().message.contains("room for 2"));
    pool.keep_warm(driver.session(), 2).await.unwrap();
    assert!(pool.keep_warm(driver.session().deltas(), 1).await.unwrap_err().message.contains("room for 0"));
    pool.open(driver.session()).await.unwrap();
    assert_eq!(pool.open(driver.session()).await.unwrap_err().code, ErrorCode::Busy);
}
