//! A database that stops, for a while or for good.

use std::{sync::Arc, time::Duration};

use futures::executor::block_on;
use rustix::process::Signal;
use serde_json::json;
use turnwise::{
    ErrorCode,
    testkit::{Cli, Step, script},
};

use crate::{
    harness::{FOREVER, Fifo, echo, request_for},
    rig::{Cluster, Database, PASSWORD, PROFILE, Site, shell_step},
};

fn site_with_its_own_cluster(cli: Cli) -> (Site, Arc<Cluster>) {
    let cluster = Cluster::new();
    (Site::on(Database::in_cluster(&cluster), cli), cluster)
}

fn a_restart_within_the_lease_fails_no_turn(cli: Cli, stop: fn(&Cluster)) {
    let (site, cluster) = site_with_its_own_cluster(cli);
    let worker = site.worker(&site.machine(), &["--lease", "60", "--deltas", "--bypass-permissions"]);
    let mut client = site.client("key");
    let tool_has_run = Fifo::new();
    let prompt = script([shell_step(cli, &tool_has_run.sender("yes")).held("outage"), Step::say("running")]);
    let running = client.submit(&prompt);
    let queued = client.submit(&echo("queued"));
    request_for(&site.bed, &prompt);
    let agent = worker.agent();

    stop(&cluster);
    site.bed.model().release("outage");
    tool_has_run.receive();
    client.send(json!({"type": "submit", "text": echo("meanwhile")}));
    worker.wait_for_log("the lease cannot be renewed");
    worker.wait_for_log("a session waits");
    cluster.start();

    client.turn(&running).assert_answered("running");
    client.turn(&queued).assert_answered("queued");
    client.turn("t-3").assert_answered("meanwhile");
    assert!(agent.is_alive());
    client.finish_cleanly();
    assert_eq!(site.finished_stream("key").said(), ["running", "queued", "meanwhile"]);
}

#[test]
fn an_orderly_restart_within_the_lease_fails_no_turn() {
    a_restart_within_the_lease_fails_no_turn(Cli::Claude, Cluster::stop);
}

#[test]
fn a_crash_within_the_lease_fails_no_turn() {
    a_restart_within_the_lease_fails_no_turn(Cli::Codex, Cluster::crash);
}

#[test]
fn an_outage_beyond_the_lease_ends_the_running_turn_and_the_worker_goes_on_with_the_queue() {
    let (site, cluster) = site_with_its_own_cluster(Cli::Claude);
    let worker = site.worker(&site.machine(), &["--lease", "3"]);
    let mut client = site.client("key");
    client.run(&echo("earlier")).assert_answered("earlier");
    let running = client.submit(&script([Step::say("never").held(FOREVER)]));
    let queued = client.submit(&echo("queued"));
    client.wait_in(&running, "turn_start");
    let agent = worker.agent();
    cluster.stop();
    agent.wait_until_gone();
    cluster.start();
    client.turn(&running).assert_end(json!({"outcome": "error", "failure": "session"}));
    client.turn(&queued).assert_answered("queued");
    site.finished_stream("key");
}

#[test]
fn a_signal_during_an_outage_ends_a_worker_and_a_client_and_loses_no_prompt() {
    let (site, cluster) = site_with_its_own_cluster(Cli::Claude);
    let mut worker = site.worker(&site.machine(), &["--lease", "3"]);
    let mut client = site.client("key");
    let running = client.submit(&script([Step::say("never").held(FOREVER)]));
    let queued = client.submit(&echo("queued"));
    client.wait_in(&running, "turn_start");
    let agent = worker.agent();

    cluster.stop();
    worker.terminate();
    assert_eq!(worker.wait_for_exit(), Some(0));
    agent.wait_until_gone();
    client.process.signal(Signal::TERM);
    let ended = client.wait_for_exit();
    assert!(ended.stream.matching(&json!({"code": "store"})).0.is_empty(), "the client waited the outage out");

    cluster.start();
    let _successor = site.worker(&site.machine(), &[]);
    let mut client = site.client("key");
    client.turn(&running).assert_end(json!({"outcome": "error", "failure": "session"}));
    client.turn(&queued).assert_answered("queued");
}

#[test]
fn a_client_that_runs_out_of_patience_names_the_store() {
    let (site, cluster) = site_with_its_own_cluster(Cli::Claude);
    let store = site.store().patience(Duration::from_millis(300));
    let session = block_on(store.session("key").profile(PROFILE).open()).unwrap();
    let mut events = session.subscribe(1).unwrap();
    cluster.stop();
    let faults = [
        block_on(session.submit("lost")).map(drop).unwrap_err(),
        block_on(events.next()).unwrap().unwrap_err(),
        block_on(store.list("", 1)).unwrap_err(),
    ];
    for fault in faults {
        assert_eq!(fault.code, ErrorCode::Store, "{fault}");
        assert!(fault.to_string().contains(&format!("PostgreSQL at 127.0.0.1:{}", cluster.port)), "{fault}");
        assert!(!format!("{fault:?}").contains(PASSWORD));
    }
}
