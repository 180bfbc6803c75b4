//! The launcher hook, on a shell script: refusals, wrappers that misbehave, and the pool.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use turnwise::{Driver, ErrorCode, Fault, Wrapper, testkit::Testbed};

use crate::{
    echo::parrot,
    is_alive,
    pool::{pool, stats_when, succeed},
};

/// A wrapper that is a shell script, with our command as its arguments.
fn in_shell(driver: Driver, script: &'static str) -> Driver {
    driver.launcher(move |_| Ok(Wrapper::new("sh").args(["-c", script, "wrapper"])))
}

async fn refusal(driver: Driver) -> Fault {
    let fault = driver.session().open().await.unwrap_err();
    assert_eq!(fault.code, ErrorCode::Startup, "{fault}");
    fault
}

fn lines_in(bed: &Testbed, file: &str) -> Vec<String> {
    fs::read_to_string(bed.project().join(file)).unwrap_or_default().lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_launcher_that_fails_refuses_the_start_and_names_the_cause() {
    let bed = Testbed::new().unwrap();
    let driver = || parrot(&bed);
    assert!(refusal(driver().launcher(|_| Err("no such tenant".into()))).await.message.contains("no such tenant"));
    assert!(refusal(driver().launcher(|_| panic!("as scripted"))).await.message.contains("panicked"));
    assert!(refusal(driver().launcher(|_| Ok(Wrapper::new("absent")))).await.message.contains("absent"));

    let failed = refusal(in_shell(driver(), "echo no namespaces here >&2; exit 7")).await.message;
    assert!(failed.contains("exit status: 7") && failed.contains("no namespaces here"), "{failed}");
    assert!(refusal(in_shell(driver(), "true")).await.message.contains("before the agent started"));
}

#[tokio::test]
async fn orphans_cannot_be_kept() {
    let bed = Testbed::new().unwrap();
    let fault = in_shell(parrot(&bed), r#"exec "$@""#).session().keep_orphans().open().await.unwrap_err();
    assert!(fault.message.contains("under a launcher"), "{fault}");
}

#[tokio::test]
async fn a_second_launcher_goes_around_the_first() {
    let bed = Testbed::new().unwrap();
    let driver = in_shell(parrot(&bed), r#"echo first >> order; exec "$@""#);
    let driver = in_shell(driver, r#"echo second >> order; exec "$@""#);
    assert_eq!(driver.run("hello").await.unwrap().text, "hello");
    assert_eq!(lines_in(&bed, "order"), ["second", "first"]);
}

#[tokio::test]
async fn a_wrapper_may_tidy_up_but_nothing_of_it_outlives_the_session() {
    let bed = Testbed::new().unwrap();
    let lingering = r#"echo $$ >> pids; sleep 600 & echo $! >> pids; "$@"; echo done > tidied; wait"#;
    assert_eq!(in_shell(parrot(&bed), lingering).run("hello").await.unwrap().text, "hello");
    assert_eq!(lines_in(&bed, "tidied"), ["done"]);
    let pids = lines_in(&bed, "pids");
    assert_eq!(pids.len(), 2);
    assert!(!pids.iter().any(|pid| is_alive(pid.parse().unwrap())));
}

#[tokio::test]
async fn each_agent_of_a_parked_session_is_wrapped() {
    let bed = Testbed::new().unwrap();
    let driver = in_shell(parrot(&bed), r#"echo wrapped >> starts; exec "$@""#);
    let pool = pool(|options| options.park_after = Duration::from_millis(50));
    let session = pool.open(driver.session()).await.unwrap();
    succeed(&session, "before").await;
    stats_when(&pool, |stats| stats.parked == 1).await;
    let starts = lines_in(&bed, "starts").len();
    succeed(&session, "after").await;
    assert_eq!(lines_in(&bed, "starts").len(), starts + 1);
}

#[tokio::test]
async fn a_refusal_after_parking_starts_no_bare_agent() {
    let bed = Testbed::new().unwrap();
    let has_left = Arc::new(AtomicBool::new(false));
    let is_refused = has_left.clone();
    let driver = parrot(&bed).launcher(move |_| match is_refused.load(Ordering::SeqCst) {
        false => Ok(Wrapper::new("nice")),
        true => Err("the tenant has left".into()),
    });
    let pool = pool(|options| options.park_after = Duration::from_millis(50));
    let session = pool.open(driver.session()).await.unwrap();
    succeed(&session, "before").await;
    stats_when(&pool, |stats| stats.parked == 1).await;
    has_left.store(true, Ordering::SeqCst);
    let end = crate::pool::turn(&session, "after").await;
    assert!(end.error.unwrap().contains("the tenant has left"));
}

#[tokio::test]
async fn a_spare_or_an_open_session_serves_only_its_own_launcher() {
    let bed = Testbed::new().unwrap();
    let bare = parrot(&bed);
    let first = in_shell(bare.clone(), r#"echo first >> starts; exec "$@""#);
    let second = in_shell(bare.clone(), r#"echo second >> starts; exec "$@""#);
    let pool = pool(|_| {});
    pool.keep_warm(bare.session(), 1).await.unwrap();
    pool.keep_warm(first.session(), 1).await.unwrap();

    let session = pool.open(second.session()).await.unwrap();
    assert_eq!(lines_in(&bed, "starts"), ["first", "second"]);

    let id = session.ready().await.unwrap().session_id;
    for other in [&bare, &first] {
        let fault = pool.open(other.session().resume(&id)).await.unwrap_err();
        assert!(fault.message.contains("under another launcher"), "{fault}");
    }
    assert_eq!(pool.open(second.clone().session().resume(&id)).await.unwrap().key(), session.key());
}
