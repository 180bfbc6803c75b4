//! What shows only in a whole process's resources. It is one test, so that nothing else runs meanwhile.

use std::{fs, path::Path};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use turnwise::{
    Claude, Driver, Outcome, Session,
    messages::ErrorCode,
    testkit::{Act, FakeAgent, Testbed, Tui},
};

fn count(folder: impl AsRef<Path>) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// Descriptors, threads and child processes.
fn holdings() -> [usize; 3] {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let children = tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("children")).ok());
    let children = children.map(|listed| listed.split_whitespace().count()).sum();
    [count("/proc/self/fd"), count("/proc/self/task"), children]
}

fn resident_kib() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok()).unwrap()
}

/// A session's actors stop just after its last event, and nothing announces that.
///
/// There may be fewer threads than expected, since an idle one that plans sessions ends by itself.
async fn until_holdings_are(expected: [usize; 3]) {
    let mut ticks = tokio::time::interval(std::time::Duration::from_millis(5));
    for _ in 0..10_000 {
        let [descriptors, threads, children] = holdings();
        if [descriptors, threads.max(expected[1]), children] == expected {
            return;
        }
        ticks.tick().await;
    }
    assert_eq!(holdings(), expected);
}

/// Headless Claude, as a shell script that answers every prompt with this many deltas.
fn headless(bed: &Testbed, deltas: usize) -> Driver {
    let ready = json!({"type": "control_response", "response": {"subtype": "success", "request_id": "initialize"}});
    let delta = json!({"type": "stream_event", "event": {"delta": {"text": "word"}}});
    let flood = if deltas > 0 { format!("yes '{delta}' | head -n {deltas}") } else { ":".to_owned() };
    let [init, result] = [("system", "init"), ("result", "success")].map(|(a, b)| json!({"type": a, "subtype": b}));
    let body = format!("read -r _; echo '{ready}'; while read -r _; do echo '{init}'; {flood}; echo '{result}'; done");
    bed.driver(Claude::at(bed.add_script(&format!("claude-{deltas}"), &body).unwrap())).unwrap()
}

async fn succeed(session: &Session) {
    assert_eq!(session.submit("hi").await.unwrap().await.unwrap().outcome, Outcome::Success);
}

async fn sessions_that_each_leave_a_child_leak_nothing(bed: &Testbed) {
    let turn = [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt, Tui::Say("hi".into()), Tui::EndTurn].map(Act::Tui);
    let pids = bed.project().join("pids");
    let daemon = Act::Run(format!("setsid sleep 600 >/dev/null 2>&1 & echo $! >>{}", pids.display()));
    let agent = FakeAgent::new([daemon].into_iter().chain(turn).chain([Act::Hang])).unwrap();
    let driver = bed.driver(Claude::at(agent.program()).tui()).unwrap();
    let run = async || {
        assert!(driver.run("hi").await.unwrap().is_success());
        let settings = agent.invocation().unwrap().value_of("--settings").unwrap().to_owned();
        assert!(!Path::new(&settings).parent().unwrap().exists());
    };
    // The first starts the threads that all sessions share. The second lets the first's actors stop.
    run().await;
    let (session, _) = headless(bed, 1).session().open().await.unwrap();
    let [descriptors, threads, _] = holdings();
    session.close().await.unwrap();
    for _ in 0..200 {
        run().await;
    }
    until_holdings_are([descriptors - DESCRIPTORS, threads, 0]).await;
    let pids = fs::read_to_string(pids).unwrap();
    assert!(pids.lines().count() == 201 && pids.lines().all(|pid| !Path::new("/proc").join(pid).exists()));
}

/// Of a headless session, as docs/pool.md states.
const DESCRIPTORS: usize = 5;

async fn running_out_of_descriptors_fails_that_session_alone(bed: &Testbed, driver: &Driver) {
    let (bystander, _) = driver.session().open().await.unwrap();
    let (limit, before) = (getrlimit(Resource::Nofile), holdings());
    let tui = FakeAgent::new([Tui::Start.into(), Act::Hang]).unwrap();
    for driver in [driver, &bed.driver(Claude::at(tui.program()).tui()).unwrap()] {
        for room in 0..12 {
            setrlimit(Resource::Nofile, Rlimit { current: Some(before[0] as u64 + room), ..limit }).unwrap();
            let mut sessions = Vec::new();
            let fault = loop {
                match driver.session().open().await {
                    Ok((session, _)) => sessions.push(session),
                    Err(fault) => break fault,
                }
            };
            succeed(&bystander).await;
            setrlimit(Resource::Nofile, limit).unwrap();
            assert!(fault.code == ErrorCode::Startup && fault.message.contains("ulimit -n"), "{fault}");
            drop(sessions);
            until_holdings_are(before).await;
        }
    }
}

async fn ten_thousand_turns_do_not_grow(driver: &Driver) {
    let (session, _) = driver.session().open().await.unwrap();
    let mut sizes = Vec::new();
    for turns in [1000, 10_000] {
        for _ in 0..turns {
            succeed(&session).await;
        }
        sizes.push(resident_kib());
    }
    assert!(sizes[1] < sizes[0] + 200, "{sizes:?} KiB");
}

async fn a_million_deltas_pass_a_slow_reader_in_flat_memory(bed: &Testbed) {
    let (session, mut events) = headless(bed, 1_000_000).session().deltas().open().await.unwrap();
    let (before, mut deltas) = (resident_kib(), 0);
    session.submit("hi").await.unwrap();
    while let Some(event) = events.next().await {
        deltas += usize::from(<&str>::from(&event.kind) == "text_delta");
        if event.seq % 100_000 == 5 {
            // Many round trips in which the agent could run ahead.
            for _ in 0..1000 {
                session.cancel(turnwise::messages::TurnId(9)).await.unwrap_err();
            }
            assert!(resident_kib() < before + (16 << 10), "{before} KiB became {}", resident_kib());
        }
        if event.seq > 1 && event.outstanding.is_idle() {
            break;
        }
    }
    assert_eq!(deltas, 1_000_000);
}

#[tokio::test]
async fn resources() {
    let bed = Testbed::new().unwrap();
    let driver = headless(&bed, 0);
    sessions_that_each_leave_a_child_leak_nothing(&bed).await;
    running_out_of_descriptors_fails_that_session_alone(&bed, &driver).await;
    ten_thousand_turns_do_not_grow(&driver).await;
    a_million_deltas_pass_a_slow_reader_in_flat_memory(&bed).await;
}
