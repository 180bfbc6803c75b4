//! Workers and agents that are stopped or killed.

use std::fs;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use rustix::process::Signal;

use super::support::*;

on_both!(
    sigterm_lets_the_turn_finish_and_hands_the_queue_over,
    a_killed_workers_turn_never_runs_again_and_its_queue_goes_on,
    a_killed_agents_turn_never_runs_again_and_its_queue_goes_on,
    a_session_whose_first_turn_was_lost_goes_on_elsewhere,
    a_session_whose_first_turn_was_lost_goes_on_where_it_was,
);

const BYPASS: &[&str] = &["--bypass-permissions"];

/// Submits a turn that runs a command and then never ends. Returns once that command has noted its run in `runs`.
fn start_endless_turn(site: &Site, client: &mut Proxy) -> String {
    let note = site.shell(&format!("echo ran >> {}/runs", site.bed.project().display()));
    let turn = client.submit(&script([note, Step::say("never").held(FOREVER)]));
    client.wait_in(&turn, "tool_result");
    turn
}

#[track_caller]
fn assert_lost_and_ran_once(site: &Site, turn: &str) {
    let stream = site.finished_stream(KEY);
    stream.matching(&json!({"turn": {"id": turn}})).assert_end(json!({"outcome": "error", "failure": "session"}));
    assert_has(stream.only("error"), json!({"ends_work": true, "fatal": null}));
    assert_eq!(fs::read_to_string(site.bed.project().join("runs")).unwrap(), "ran\n");
}

fn sigterm_lets_the_turn_finish_and_hands_the_queue_over(site: Site) {
    let mut first = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    let running = client.submit(&script([Step::say("finished").held("stopping")]));
    let queued = client.submit(&echo("queued"));
    site.request_with("stopping");
    let agent = first.agent();
    first.terminate();
    let late = client.submit(&echo("late"));
    site.bed.model().release("stopping");

    client.turn(&running).assert_answered("finished");
    assert_eq!(first.wait_for_exit(), Some(0));
    assert!(!agent.is_alive() && !model_saw(&site.bed, &echo("queued")));
    let _second = site.worker(&site.machine(), &[]);
    client.turn(&queued).assert_answered("queued");
    client.turn(&late).assert_answered("late");
    assert!(site.conversation_at(&echo("queued")).contains("stopping"));
    client.finish_cleanly();
}

fn a_killed_workers_turn_never_runs_again_and_its_queue_goes_on(site: Site) {
    let first = site.worker(&site.machine(), BYPASS);
    let mut client = site.client(KEY);
    client.run(&echo("before"));
    let lost = start_endless_turn(&site, &mut client);
    fs::write(site.bed.project().join("photo.png"), png()).unwrap();
    let with_image =
        accept(&mut client, json!({"type": "submit", "text": echo("seen"), "images": [{"path": "photo.png"}]}));
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let answering = script([Step::say(r#"{"id": 7}"#)]);
    let with_schema = accept(&mut client, json!({"type": "submit", "text": answering, "schema": schema}));
    let cancelled = client.submit(&echo("cancelled"));
    client.cancel(&cancelled);
    fs::remove_file(site.bed.project().join("photo.png")).unwrap();
    site.lose(first);

    let _second = site.worker(&site.machine(), BYPASS);
    client.turn(text(&with_image["turn"]["id"])).assert_answered("seen");
    client.turn(text(&with_schema["turn"]["id"])).assert_end(json!({"outcome": "success", "structured": {"id": 7}}));
    let conversation = site.conversation_at(&echo("seen"));
    assert!(conversation.contains(&echo("before")) && conversation.contains(&BASE64_STANDARD.encode(&png()[..15])));
    assert!(!model_saw(&site.bed, &echo("cancelled")));
    assert_lost_and_ran_once(&site, &lost);
}

fn a_killed_agents_turn_never_runs_again_and_its_queue_goes_on(site: Site) {
    let worker = site.worker(&site.machine(), BYPASS);
    let mut client = site.client(KEY);
    client.run(&echo("before"));
    let lost = start_endless_turn(&site, &mut client);
    let queued = client.submit(&echo("queued"));
    worker.agent().signal(Signal::KILL);

    client.turn(&queued).assert_answered("queued");
    assert!(site.conversation_at(&echo("queued")).contains(&echo("before")));
    assert_lost_and_ran_once(&site, &lost);
    assert_eq!(client.finish().code, Some(0));
}

fn lose_the_first_turn(site: &Site, first: &Machine, second: &Machine) {
    let worker = site.worker(first, BYPASS);
    let mut client = site.client(KEY);
    let lost = start_endless_turn(site, &mut client);
    let queued = client.submit(&echo("queued"));
    site.lose(worker);

    let worker = site.worker(second, BYPASS);
    client.turn(&queued).assert_answered("queued");
    worker.stop();
    let _worker = site.worker(first, BYPASS);
    client.run(&echo("later")).assert_answered("later");
    assert!(site.conversation_at(&echo("later")).contains(&echo("queued")));
    assert_lost_and_ran_once(site, &lost);
}

fn a_session_whose_first_turn_was_lost_goes_on_elsewhere(site: Site) {
    lose_the_first_turn(&site, &site.machine(), &site.machine());
}

fn a_session_whose_first_turn_was_lost_goes_on_where_it_was(site: Site) {
    let machine = site.machine();
    lose_the_first_turn(&site, &machine, &machine);
}

#[test]
fn the_end_of_the_grace_or_a_second_signal_ends_the_turn_and_keeps_the_queue() {
    let site = Site::new(Cli::Codex);
    let mut client = site.client(KEY);
    let mut hurried = site.worker(&site.machine(), &[]);
    let turns = ["first", "second"].map(|name| client.submit(&script([Step::say(name).held(FOREVER)])));
    let queued = client.submit(&echo("queued"));
    site.request_with("first");
    hurried.terminate();
    hurried.process.signal(Signal::TERM);
    assert_eq!(hurried.wait_for_exit(), Some(0));

    let impatient = site.worker(&site.machine(), &["--grace", "0.1"]);
    site.request_with("second");
    impatient.stop();
    for turn in turns {
        client.turn(&turn).assert_end(json!({"outcome": "error", "failure": "session"}));
    }
    let _last = site.worker(&site.machine(), &[]);
    client.turn(&queued).assert_answered("queued");
    site.finished_stream(KEY);
}

#[test]
fn sigterm_waits_for_subagents_and_stops_background_shells() {
    let site = Site::new(Cli::Claude);
    let mut worker = site.worker(&site.machine(), BYPASS);
    let mut client = site.client(KEY);
    let work = script([Step::say("helped").held("stopping")]);
    let helper = json!({"description": "help", "prompt": work, "run_in_background": true});
    client.run(&script([background_bash("sleep 600"), Step::tool("Agent", helper)]));
    worker.terminate();
    site.bed.model().release("stopping");
    assert_eq!(worker.wait_for_exit(), Some(0));

    let stream = site.finished_stream(KEY);
    let end_of = |kind: &str| stream.matching(&json!({"task": {"kind": kind}})).only("task_end")["status"].clone();
    assert_eq!(end_of("agent"), "completed");
    assert_ne!(end_of("shell"), "completed");
    assert!(stream.all("turn_end").iter().all(|end| end["outcome"] == "success"), "{stream}");
}

#[test]
fn a_stopping_worker_hands_an_idle_session_over_while_another_still_runs() {
    let site = Site::new(Cli::Codex);
    let first = site.worker(&site.machine(), &[]);
    let mut idle = site.client("idle");
    idle.run(&echo("one"));
    let mut busy = site.client("busy");
    busy.submit(&script([Step::say("never").held(FOREVER)]));
    site.request_with(FOREVER);
    first.terminate();

    let _second = site.worker(&site.machine(), &[]);
    idle.run(&echo("two")).assert_answered("two");
    assert!(first.process.is_alive());
}

#[test]
fn an_agent_that_is_killed_at_rest_fails_no_turn() {
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    client.run(&echo("one"));
    worker.agent().signal(Signal::KILL);
    eventually("the worker has noticed", || !site.info(KEY).is_served);
    client.run(&echo("two")).assert_answered("two");
    assert!(site.conversation_at(&echo("two")).contains(&echo("one")));
}

#[test]
fn a_lost_workers_approval_and_steer_end_and_cannot_be_answered() {
    let site = Site::new(Cli::Claude);
    let first = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    let turn = client.submit(&script([bash("touch made")]));
    let request = client.wait_in(&turn, "input_request")["request"]["id"].clone();
    accept(&mut client, json!({"type": "steer", "turn": turn, "text": "Hurry."}));
    site.lose(first);

    let _second = site.worker(&site.machine(), &[]);
    let reply = client.ask(json!({"type": "answer", "request": request, "allow": true}));
    assert_has(&reply, json!({"type": "error", "code": "not_open"}));
    assert_eq!(site.finished_stream(KEY).only("steered")["state"], "dropped");

    let turn = client.submit(&script([bash("touch made")]));
    assert_ne!(client.wait_in(&turn, "input_request")["request"]["id"], request);
}

#[test]
fn a_worker_that_stops_while_its_agent_starts_leaves_the_session_to_another() {
    let site = Site::new(Cli::Claude);
    let slow = site.machine();
    let started = Fifo::new();
    let program = slow.add_script("slow", &format!("{}; exec sleep 600", started.sender("started"))).unwrap();
    let first = site.worker(&slow, &["--bin", program.to_str().unwrap(), "--grace", "0.1"]);
    let mut client = site.client(KEY);
    started.receive();
    first.stop();

    let _second = site.worker(&site.machine(), &[]);
    client.wait_for(json!({"type": "ready"}));
    client.run(&echo("one")).assert_answered("one");
}

#[test]
fn an_interrupted_session_that_serves_itself_keeps_its_queue() {
    let site = Site::new(Cli::Codex);
    let mut first = site.self_serving(&site.bed, &[]);
    let running = first.submit(&script([Step::say("never").held(FOREVER)]));
    let queued = first.submit(&echo("queued"));
    site.request_with(FOREVER);
    first.process.signal(Signal::TERM);
    first.turn(&running).assert_end(json!({"failure": "session"}));
    assert_eq!(first.wait_for_exit().code, Some(130));

    let mut second = site.self_serving(&site.bed, &[]);
    second.turn(&queued).assert_answered("queued");
    assert_eq!(second.finish().code, Some(0));
}
