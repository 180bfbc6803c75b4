//! Connections that are cut, at the worst moments.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::Cli;

use crate::{
    harness::{Proxy, echo, model_saw},
    rig::{COMMIT_OF_A_COMMAND, COMMIT_OF_EVENTS, Cut, Relay, Site, Stranding, Trap, WorkerProcess, eventually},
};

fn worker_behind(site: &Site, relay: &Relay, flags: &[&str]) -> WorkerProcess {
    let machine = site.machine();
    WorkerProcess::start(&machine, site.worker_command(&machine, flags).env("TURNWISE_STORE", &relay.url))
}

fn client_behind(site: &Site, relay: &Relay) -> Proxy {
    Proxy::spawn_stored(site.client_command("key").env("TURNWISE_STORE", &relay.url))
}

fn a_worker_that_is_cut_off_loses_its_agent(cli: Cli, cut: Cut) {
    let site = Site::new(cli);
    let relay = Relay::to(&site.database);
    let mut stranding = Stranding::new(&site, &relay.url);
    relay.cut(cut);
    stranding.assert_taken_over();
    relay.restore();
    stranding.assert_first_recovers();
}

#[test]
fn a_worker_whose_connections_are_reset_loses_its_agent() {
    a_worker_that_is_cut_off_loses_its_agent(Cli::Claude, Cut::Reset);
}

#[test]
fn a_worker_whose_connections_go_silent_loses_its_agent() {
    a_worker_that_is_cut_off_loses_its_agent(Cli::Codex, Cut::Silence);
}

#[test]
fn a_worker_that_is_paused_in_mid_transaction_blocks_nobody_and_commits_nothing() {
    let site = Site::new(Cli::Claude);
    let relay = Relay::to(&site.database);
    let mut stranding = Stranding::new(&site, &relay.url);
    relay.trap(COMMIT_OF_EVENTS, Trap::Hold, 1);
    stranding.client.send(json!({"type": "status", "ref": "in the transaction"}));
    relay.wait_until_trapped();
    stranding.first.pause();
    stranding.assert_taken_over();
    relay.restore();
    stranding.first.process.signal(Signal::CONT);
    // The checker would see a second reply as a repeated `seq`.
    stranding.client.wait_for(json!({"type": "state", "ref": "in the transaction"}));
    stranding.assert_first_recovers();
}

fn commits_whose_replies_are_lost_are_made_once(cut: Cut, times: usize) {
    let site = Site::new(Cli::Codex);
    let workers_relay = Relay::to(&site.database);
    let clients_relay = Relay::to(&site.database);
    let _worker = worker_behind(&site, &workers_relay, &[]);
    let mut client = client_behind(&site, &clients_relay);
    client.wait_for(json!({"type": "ready"}));
    workers_relay.trap(COMMIT_OF_EVENTS, Trap::LoseReply(cut), times);
    clients_relay.trap(COMMIT_OF_A_COMMAND, Trap::LoseReply(cut), times);
    client.run(&echo("one")).assert_answered("one");
    client.run(&echo("two")).assert_answered("two");
    assert!(workers_relay.trapped() > 0 && clients_relay.trapped() > 0);
    client.finish_cleanly();
    assert_eq!(site.finished_stream("key").said(), ["one", "two"]);
}

#[test]
fn a_commit_that_is_followed_by_a_reset_is_made_once() {
    commits_whose_replies_are_lost_are_made_once(Cut::Reset, usize::MAX);
}

#[test]
fn a_commit_that_is_followed_by_silence_is_made_once() {
    commits_whose_replies_are_lost_are_made_once(Cut::Silence, 1);
}

#[test]
fn a_large_command_that_arrives_slowly_is_not_taken_for_silence() {
    let site = Site::new(Cli::Claude);
    let relay = Relay::to(&site.database);
    let mut client = client_behind(&site, &relay);
    relay.trap("slowly", Trap::Delay(Duration::from_secs(3)), usize::MAX);
    client.send(json!({"type": "submit", "text": format!("slowly {}", "x".repeat(12 << 20))}));
    eventually("it is stored", || {
        relay.trapped() > 0 && site.database.number("SELECT count(*) FROM turnwise_commands") == 1
    });
}

#[test]
fn a_listener_whose_connection_has_gone_silent_connects_again() {
    let site = Site::new(Cli::Claude);
    let relay = Relay::to(&site.database);
    let _worker = worker_behind(&site, &relay, &[]);
    let listeners = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    eventually("the worker listens", || site.database.number(listeners) == 1);
    relay.cut(Cut::Silence);
    relay.restore();
    eventually("the worker listens anew", || site.database.number(listeners) == 2);
}

#[test]
fn a_client_that_dies_in_mid_write_leaves_no_command_and_blocks_nobody() {
    let site = Site::new(Cli::Claude);
    let relay = Relay::to(&site.database);
    let _worker = site.worker(&site.machine(), &[]);
    let mut client = client_behind(&site, &relay);
    client.wait_for(json!({"type": "ready"}));
    relay.trap(COMMIT_OF_A_COMMAND, Trap::Hold, 1);
    client.send(json!({"type": "submit", "text": echo("lost")}));
    relay.wait_until_trapped();
    // The server never hears of its death, as when its machine fails.
    client.kill();

    site.client("key").run(&echo("next")).assert_answered("next");
    assert_eq!(site.finished_stream("key").said(), ["next"]);
    assert!(!model_saw(&site.bed, &echo("lost")));
}

#[test]
fn a_prompt_with_a_key_runs_once_when_its_client_dies_just_after_the_commit() {
    let site = Site::new(Cli::Claude);
    let relay = Relay::to(&site.database);
    let _worker = site.worker(&site.machine(), &[]);
    let mut client = client_behind(&site, &relay);
    client.wait_for(json!({"type": "ready"}));
    let submit = json!({"type": "submit", "text": echo("once"), "key": "once"});
    relay.trap(COMMIT_OF_A_COMMAND, Trap::LoseReply(Cut::Silence), 1);
    client.send(submit.clone());
    eventually("it is stored", || site.database.number("SELECT count(*) FROM turnwise_commands") == 1);
    client.kill();

    let mut client = site.client("key");
    assert_eq!(client.ask(submit)["repeated"], true);
    client.finish_cleanly();
    assert_eq!(site.finished_stream("key").said(), ["once"]);
}
