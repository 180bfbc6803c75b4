//! The same handle from anywhere: commands, replies, replays and approvals.

use std::{fs, time::Duration};

use turnwise::{EventKind, Outcome, Pool, PoolOptions, Prompt, SteerOutcome, TurnId, store::Worker};

use super::support::*;

on_both!(
    any_handle_steers_cancels_and_awaits_a_turn,
    an_approval_survives_its_client_and_is_answered_once,
    a_live_reader_gets_the_deltas_and_a_replay_does_not,
);

fn any_handle_steers_cancels_and_awaits_a_turn(site: Site) {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Order {
        id: u32,
    }

    let _worker = site.worker(&site.machine(), &["--bypass-permissions"]);
    let submitter = site.open(KEY);
    let steered = wait(submitter.submit(script([site.shell("true").held("steered")]))).unwrap().id();
    let cancelled = wait(submitter.submit(script([Step::say("never").held(FOREVER)]))).unwrap().id();
    wait(submitter.close()).unwrap();

    let other = site.open(KEY);
    site.request_with("steered");
    let steer = other.steer(steered, "Mind the gap.");
    assert_eq!(wait(other.status()).unwrap().turns.len(), 2);
    site.bed.model().release("steered");
    assert!(!matches!(wait(steer).unwrap(), SteerOutcome::Dropped));
    assert_eq!(wait(other.turn_end(steered)).unwrap().outcome, Outcome::Success);
    site.request_with(FOREVER);
    assert!(model_saw(&site.bed, "Mind the gap."));
    wait(other.cancel(cancelled)).unwrap();
    assert_eq!(wait(site.open(KEY).turn_end(cancelled)).unwrap().outcome, Outcome::Cancelled);

    let asked = wait(other.ask(script([Step::say(r#"{"id": 7}"#)])).typed::<Order>().submit()).unwrap();
    let turn = asked.id();
    assert_eq!(wait(asked).unwrap().structured.unwrap().id, 7);
    let verdict = wait(site.open(KEY).verdict(turn)).unwrap();
    assert_eq!(verdict.structured, Some(json!({"id": 7})));
    assert_eq!(wait(other.turn_end(TurnId(99))).unwrap_err().code, ErrorCode::NotOpen);
    assert_eq!(wait(other.cancel(steered)).unwrap_err().code, ErrorCode::NotOpen);
    site.finished_stream(KEY);
}

fn an_approval_survives_its_client_and_is_answered_once(site: Site) {
    let worker = site.worker(&site.machine(), &[]);
    let mut first = site.client(KEY);
    let turn = first.submit(&script([site.shell_with_approval("echo ran >> runs")]));
    let request = first.wait_in(&turn, "input_request")["request"]["id"].clone();
    first.kill();
    // A client that only looks dismisses nothing either.
    site.client(KEY).finish_cleanly().only("input_request");

    let mut rivals = [site.client(KEY), site.client(KEY)];
    for (index, client) in rivals.iter_mut().enumerate() {
        client.send(json!({"type": "answer", "request": request, "allow": true, "ref": index}));
    }
    let mut replies = [0, 1].map(|index| text(&rivals[index].wait_for(json!({"ref": index}))["type"]).to_owned());
    replies.sort();
    assert_eq!(replies, ["ack", "error"]);
    rivals[0].turn(&turn).assert_answered("OK");
    assert_eq!(fs::read_to_string(worker.machine.project().join("runs")).unwrap(), "ran\n");
    site.finished_stream(KEY);
}

fn a_live_reader_gets_the_deltas_and_a_replay_does_not(site: Site) {
    let _worker = site.worker(&site.machine(), &["--deltas"]);
    let mut live = site.client(KEY);
    let turn = live.submit(&script([Step::say("piece by piece").held_mid_text("read")]));
    live.wait_in(&turn, "text_delta");
    // A reader that joins in the middle of a block gets its beginning.
    site.client(KEY).wait_in(&turn, "text_delta");
    site.bed.model().release("read");
    let mut seen = live.finish_cleanly().0;
    assert!(seen.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));

    seen.retain(|event| event["type"] != "text_delta");
    assert_eq!(site.finished_stream(KEY).0, seen);
    let deltas = "SELECT count(*) FROM turnwise_events WHERE class = 0";
    eventually("the deltas are deleted", || site.database.number(deltas) == 0);
}

#[test]
fn a_prompt_with_a_repeated_key_runs_once_even_after_a_move() {
    let site = Site::new(Cli::Codex);
    let prompt = || Prompt::from(echo("once")).key("order-1");
    let first = site.worker(&site.machine(), &[]);
    let turn = wait(site.open(KEY).submit(prompt())).unwrap().id();
    assert_eq!(wait(site.open(KEY).ask(prompt())).unwrap().text, "once");
    first.stop();

    let second = site.worker(&site.machine(), &[]);
    let session = site.open(KEY);
    let repeated = wait(session.submit(prompt())).unwrap();
    assert_eq!(repeated.id(), turn);
    assert_eq!(wait(repeated).unwrap().answer.as_deref(), Some("once"));
    wait(session.finish()).unwrap();
    site.finished_stream(KEY).only("turn_start");
    assert!(second.agents().is_empty());
}

#[test]
fn commands_wait_for_a_worker_and_are_applied_in_order() {
    let site = Site::new(Cli::Codex);
    site.store();
    let mut client = site.client(KEY);
    for line in ["one", "two", "three"].map(|answer| json!({"type": "submit", "text": echo(answer)})) {
        client.send(line);
        client.write("not JSON\n");
    }
    eventually("the commands are stored", || site.rows("turnwise_commands") == 6);
    client.kill();

    let _worker = site.worker(&site.machine(), &[]);
    let session = site.open(KEY);
    wait(session.turn_end(TurnId(3))).unwrap();
    let stream = site.finished_stream(KEY);
    assert_eq!(stream.said(), ["one", "two", "three"]);
    assert_eq!(stream.matching(&json!({"code": "bad_command"})).0.len(), 3);

    for from in 0..=stream.0.len() {
        let first = wait(session.subscribe(from as u64).unwrap().next()).unwrap().unwrap();
        assert_eq!(json!(first), stream.0[from.max(1) - 1]);
    }
    let mut later = session.subscribe(stream.0.len() as u64 + 1).unwrap();
    wait(site.open(KEY).status()).unwrap();
    assert!(matches!(wait(later.next()).unwrap().unwrap().kind, EventKind::State(_)));
    wait(session.close()).unwrap();
    assert!(wait(later.next()).is_none());
}

#[test]
fn a_session_that_serves_itself_dismisses_requests_at_the_end_of_stdin() {
    let site = Site::new(Cli::Claude);
    let mut client = site.self_serving(&site.bed, &[]);
    client.send(json!({"type": "submit", "text": script([bash("touch made")])}));
    client.finish_cleanly().assert_answered("OK");
    assert!(!site.bed.project().join("made").exists());
}

#[test]
fn a_session_is_never_served_by_other_flags_than_those_given() {
    let site = Site::new(Cli::Codex);
    let mut first = site.self_serving(&site.bed, &[]);
    first.run(&echo("one"));
    let store = site.store();
    let session = wait(store.session(KEY).open()).unwrap();
    let rival = Worker::new(store, Pool::new(PoolOptions::default()).unwrap()).lease(Duration::from_millis(500));
    assert_eq!(wait(rival.only(&session, site.driver().session()).start()).unwrap_err().code, ErrorCode::Busy);

    let elsewhere = site.machine();
    let mut second = site.self_serving(&elsewhere, &[]);
    first.finish_cleanly();
    second.run(&echo("two")).assert_answered("two");
    assert_eq!(second.finish_cleanly().said(), ["one", "two"]);

    site.open(KEY);
    let refused = site.self_serving(&site.bed, &[]).finish();
    assert!(text(&refused.stream.only("error")["error"]).contains("give --profile"), "{}", refused.stream);
}

#[test]
fn any_client_replies_to_a_tool_call_and_an_interrupted_one_leaves_the_turn_alone() {
    let site = Site::new(Cli::Claude);
    let machine = site.machine();
    let tools = json!([{"name": "order", "description": "Finds it.", "input_schema": {"type": "object"}}]);
    fs::write(machine.project().join("tools.json"), tools.to_string()).unwrap();
    let _worker = site.worker(&machine, &["--tools", "tools.json"]);
    let mut first = site.client(KEY);
    let turn = first.submit(&script([site.host_tool("order")]));
    let call = first.wait_in(&turn, "tool_call")["call"]["id"].clone();
    first.process.signal(rustix::process::Signal::INT);
    assert_eq!(first.wait_for_exit().code, Some(130));

    let mut second = site.client(KEY);
    accept(&mut second, json!({"type": "tool_reply", "call": call, "text": "It has shipped."}));
    second.turn(&turn).assert_answered("OK");
    assert!(model_saw(&site.bed, "It has shipped."));
}

#[test]
fn a_client_that_is_ahead_of_the_stream_still_ends() {
    let site = Site::new(Cli::Codex);
    let ended = site.self_serving(&site.bed, &["--from", &u64::MAX.to_string()]).finish();
    assert!(ended.code == Some(0) && ended.stream.0.is_empty());
}
