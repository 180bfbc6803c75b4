//! Runs, which are queued and awaited by key.

use turnwise::{Failure, Prompt};

use super::support::*;

#[test]
fn a_run_is_queued_and_awaited_by_its_key() {
    let site = Site::new(Cli::Claude);
    let store = site.store();
    let helper = json!({"description": "help", "prompt": echo("helped"), "run_in_background": true});
    let prompt = script([Step::tool("Agent", helper), Step::say("launched")]);
    for _ in 0..2 {
        wait(store.session("report").profile(PROFILE).run(prompt.as_str())).unwrap();
    }
    let worker = site.worker(&site.machine(), &[]);
    let verdict = wait(store.verdict("report")).unwrap();
    assert_eq!(verdict.failure, None);
    eventually("the run's agent is gone", || worker.agents().is_empty() && !site.info("report").is_served);
    worker.stop();

    assert_eq!(wait(site.store().verdict("report")).unwrap().text, verdict.text);
    let stream = site.finished_stream("report");
    stream.matching(&json!({"turn": {"kind": "user"}})).only("turn_start");
    assert_eq!(stream.only("task_end")["status"], "completed");
    assert_eq!(stream.said().last(), Some(&verdict.text.as_str()));

    site.open(KEY);
    assert_eq!(wait(store.verdict(KEY)).unwrap_err().code, ErrorCode::BadOptions);
    assert_eq!(wait(store.verdict("unknown")).unwrap_err().code, ErrorCode::NotOpen);
    assert_eq!(wait(store.session(KEY).run("Hello.")).unwrap_err().code, ErrorCode::BadOptions);
}

#[test]
fn a_run_has_its_schema_and_stops_its_background_work() {
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &["--bypass-permissions"]);
    let store = site.store();
    let prompt = Prompt::from(script([background_bash("sleep 600"), Step::say(r#"{"id": 7}"#)]));
    wait(store.session(KEY).profile(PROFILE).run(prompt.schema(json!({"type": "object"})))).unwrap();
    let verdict = wait(store.verdict(KEY)).unwrap();
    assert_eq!(verdict.structured, Some(json!({"id": 7})));
    eventually("the run is let go", || !site.info(KEY).is_served);
    assert!(worker.agents().is_empty());
    assert_eq!(wait(store.verdict(KEY)).unwrap().failure, None::<Failure>);
    site.finished_stream(KEY).only("task_end");
}

#[test]
fn a_run_whose_worker_is_lost_is_an_outage_and_never_runs_again() {
    let site = Site::new(Cli::Codex);
    let first = site.worker(&site.machine(), &[]);
    let store = site.store();
    let queue = || wait(store.session(KEY).profile(PROFILE).run(script([Step::say("never").held(FOREVER)]))).unwrap();
    queue();
    site.request_with(FOREVER);
    site.lose(first);

    queue();
    let _second = site.worker(&site.machine(), &[]);
    assert_eq!(wait(store.verdict(KEY)).unwrap_err().code, ErrorCode::AgentExited);
    eventually("the run is let go", || !site.info(KEY).is_served);
    assert!(site.finished_stream(KEY).all("turn_start").len() <= 1);
}

#[test]
fn a_run_that_was_refused_can_be_queued_again() {
    let site = Site::new(Cli::Codex);
    let store = site.store();
    let _worker = site.worker(&site.machine(), &[]);
    let request = || store.session(KEY).profile(PROFILE);
    assert_eq!(wait(request().run(" ")).unwrap_err().code, ErrorCode::BadPrompt);
    wait(request().run(Prompt::from("Hello.").schema(json!({"type": 7})))).unwrap();
    let refusal = wait(store.verdict(KEY)).unwrap_err();
    assert!(refusal.to_string().contains("schema"), "{refusal}");
    wait(request().run(echo("mended"))).unwrap();
    assert_eq!(wait(store.verdict(KEY)).unwrap().text, "mended");
}

#[test]
fn a_run_that_loses_its_subagent_is_no_success() {
    let site = Site::new(Cli::Claude);
    let first = site.worker(&site.machine(), &[]);
    let store = site.store();
    let work = script([Step::say("never").held(FOREVER)]);
    let helper = json!({"description": "help", "prompt": work, "run_in_background": true});
    wait(store.session(KEY).profile(PROFILE).run(script([Step::tool("Agent", helper)]))).unwrap();
    site.client(KEY).turn("t-1").assert_answered("OK");
    site.lose(first);

    let _second = site.worker(&site.machine(), &[]);
    assert_eq!(wait(store.verdict(KEY)).unwrap_err().code, ErrorCode::AgentExited);
}
