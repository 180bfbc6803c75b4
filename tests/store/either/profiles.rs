//! What a profile decides, and what a client may change.

use std::{
    fs,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use turnwise::{Fault, PolicyDecision, ToolAction};

use super::support::*;

on_both!(
    a_profiles_tools_and_policy_stay_on_the_worker,
    grants_and_settings_move_with_the_session,
    a_client_narrows_its_rights_and_never_widens_them,
    the_permissions_that_a_new_process_states_hold_and_are_told,
);

fn a_profiles_tools_and_policy_stay_on_the_worker(site: Site) {
    let model = site.other_model();
    let _worker = site.library_worker(move |session, request| {
        let answer = format!("The tenant of {} is {}.", session.key, text(&session.parameters["tenant"]));
        Ok(request.model(model).tool("tenant", "Names the tenant.", move |()| ready(answer.clone())).policy(|call| {
            ready(match call.action {
                ToolAction::Run { .. } => PolicyDecision::deny("No shell today."),
                _ => PolicyDecision::Allow,
            })
        }))
    });
    let store = site.store();
    let session = wait(store.session(KEY).profile(PROFILE).parameters(json!({"tenant": "acme"})).open()).unwrap();
    wait(session.ask(script([site.host_tool("tenant"), site.shell("touch made")]))).unwrap();
    let stream = site.finished_stream(KEY);
    for text in ["The tenant of ticket-7 is acme.", "No shell today"] {
        assert!(model_saw(&site.bed, text), "{text} in\n{stream}");
    }

    for other in [store.session(KEY).profile("admin"), store.session(KEY).parameters(json!({"tenant": "other"}))] {
        assert_eq!(wait(other.open()).unwrap_err().code, ErrorCode::BadOptions);
    }
}

fn grants_and_settings_move_with_the_session(site: Site) {
    let folder = site.bed.project();
    let flags = ["--cwd", folder.to_str().unwrap()];
    let granted = || script([site.shell_with_approval("echo ran >> runs")]);
    let first = site.worker(&site.machine(), &flags);
    let mut client = site.client(KEY);
    let turn = client.submit(&granted());
    let request = client.wait_in(&turn, "input_request")["request"]["id"].clone();
    accept(&mut client, json!({"type": "answer", "request": request, "allow": "session"}));
    client.turn(&turn);
    accept(&mut client, json!({"type": "configure", "model": site.other_model()}));
    site.lose(first);

    let second = site.worker(&site.machine(), &flags);
    client.run(&granted()).assert_end(json!({"outcome": "success", "model": site.other_model()}));
    assert_eq!(fs::read_to_string(folder.join("runs")).unwrap(), "ran\nran\n");
    second.stop();
    let _third = site.worker(&site.machine(), &flags);
    client.run(&echo("still")).assert_end(json!({"model": site.other_model()}));
    site.finished_stream(KEY).only("input_request");
}

fn a_client_narrows_its_rights_and_never_widens_them(site: Site) {
    let wide = site.right_to_write(true);
    let narrow = site.right_to_write(false);
    let start = |right: &Right| site.worker(&site.machine(), &[&right.flags()[..], &["--no-input"]].concat());
    let can_write = |client: &mut Proxy, worker: &WorkerProcess| {
        client.run(&script([site.shell("touch made")])).assert_answered("OK");
        fs::remove_file(worker.machine.project().join("made")).is_ok()
    };
    let mut client = site.client(KEY);
    let first = start(&wide);
    accept(&mut client, narrow.command());
    assert!(!can_write(&mut client, &first));
    first.stop();

    let second = start(&wide);
    assert!(!can_write(&mut client, &second));
    accept(&mut client, wide.command());
    assert!(can_write(&mut client, &second));
    second.stop();

    // The profile has become stricter than what the client chose.
    let third = start(&narrow);
    assert_has(&client.ask(wide.command()), json!({"type": "error", "code": "unsupported"}));
    assert!(!can_write(&mut client, &third));
}

#[test]
fn a_client_cannot_widen_what_the_workers_own_settings_allow() {
    let site = Site::new(Cli::Claude);
    let machine = site.machine();
    fs::create_dir_all(machine.home().join(".claude")).unwrap();
    let settings = json!({"permissions": {"defaultMode": "dontAsk"}});
    fs::write(machine.home().join(".claude/settings.json"), settings.to_string()).unwrap();
    let _worker = site.worker(&machine, &[]);
    let reply = site.client(KEY).ask(json!({"type": "configure", "permission_mode": "manual"}));
    assert_has(&reply, json!({"type": "error", "code": "unsupported"}));
}

fn the_permissions_that_a_new_process_states_hold_and_are_told(site: Site) {
    let narrow = site.right_to_write(false);
    let mut first = site.self_serving(&site.bed, &[]);
    accept(&mut first, site.right_to_write(true).command());
    first.run(&echo("one"));
    first.finish_cleanly();

    let mut second = site.self_serving(&site.bed, &[&narrow.flags()[..], &["--no-input"]].concat());
    second.run(&script([site.shell("touch made")])).assert_answered("OK");
    assert!(!site.bed.project().join("made").exists());
    let stream = second.finish_cleanly();
    let stated = stream.all("configured").last().unwrap()["permissions"].to_string();
    assert!(stated.contains(narrow.value), "{stream}");
}

#[test]
fn a_session_is_refused_on_another_agent() {
    let site = Site::new(Cli::Codex);
    let mut first = site.self_serving(&site.bed, &[]);
    first.run(&echo("one"));
    first.finish_cleanly();
    let machine = Arc::new(site.bed.sibling().unwrap().with_cli(Cli::Claude).unwrap());
    let reply = site.self_serving(&machine, &["--agent", "claude"]).ask(json!({"type": "submit", "text": "two"}));
    assert!(text(&reply["error"]).contains("this session is codex's"), "{reply}");
}

#[test]
fn a_client_that_cannot_approve_a_plan_cannot_leave_plan_mode() {
    let site = Site::new(Cli::Claude);
    let _worker = site.worker(&site.machine(), &["--permission-mode", "plan", "--allow", "Edit", "--no-input"]);
    let mut client = site.client(KEY);
    for mode in ["manual", "dontAsk", "bypassPermissions"] {
        let reply = client.ask(json!({"type": "configure", "permission_mode": mode}));
        assert_has(&reply, json!({"type": "error", "code": "unsupported"}));
    }
}

#[test]
fn a_profiles_error_or_panic_fails_the_command_and_a_later_one_tries_again() {
    let site = Site::new(Cli::Codex);
    let stage = Arc::new(AtomicUsize::new(0));
    let stage_of_profile = stage.clone();
    let _worker = site.library_worker(move |_, request| match stage_of_profile.load(Ordering::SeqCst) {
        0 => Err(Fault::new(ErrorCode::Startup, "The tenant is unknown.")),
        1 => panic!("a secret of the host's"),
        _ => Ok(request),
    });
    let refusal = wait(site.open(KEY).submit(echo("refused"))).unwrap_err();
    assert_eq!(refusal.to_string(), "The tenant is unknown.");
    let store = site.store();
    wait(store.session("run").profile(PROFILE).run(echo("refused"))).unwrap();
    assert_eq!(wait(store.verdict("run")).unwrap_err().code, ErrorCode::Startup);

    stage.store(1, Ordering::SeqCst);
    assert_eq!(wait(site.open(KEY).submit(echo("refused"))).unwrap_err().code, ErrorCode::Internal);
    assert!(!site.holds("a secret"));

    stage.store(2, Ordering::SeqCst);
    assert_eq!(wait(site.open(KEY).ask(echo("served"))).unwrap().text, "served");
    assert_eq!(site.finished_stream(KEY).said(), ["served"]);
}

#[test]
fn a_handle_outlives_a_refusal() {
    let site = Site::new(Cli::Codex);
    let session = site.open(KEY);
    let working = site.library_worker(|_, request| Ok(request));
    wait(session.ask(echo("one"))).unwrap();
    drop(working);

    let failing = site.library_worker(|_, _| Err(Fault::new(ErrorCode::Startup, "The disk is full.")));
    assert_eq!(wait(session.submit(echo("refused"))).unwrap_err().to_string(), "The disk is full.");
    drop(failing);

    let _working = site.library_worker(|_, request| Ok(request));
    assert_eq!(wait(session.ask(echo("two"))).unwrap().text, "two");
    assert_eq!(site.finished_stream(KEY).said(), ["one", "two"]);
}

#[test]
fn a_profiles_error_ends_the_queue_that_it_takes_over() {
    let site = Site::new(Cli::Codex);
    let first = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    client.submit(&script([Step::say("never").held(FOREVER)]));
    let queued = client.submit(&echo("queued"));
    site.lose(first);

    let _failing = site.library_worker(|_, _| Err(Fault::new(ErrorCode::Startup, "The disk is full.")));
    client.turn(&queued).assert_end(json!({"outcome": "error", "error": "The disk is full."}));
    let refusal = client.ask(json!({"type": "submit", "text": echo("refused")}));
    assert_has(&refusal, json!({"type": "error", "code": "startup", "ends_work": null}));
    assert_eq!(client.finish().code, Some(0));
    site.finished_stream(KEY);
}

#[test]
fn a_budget_counts_what_earlier_workers_have_spent() {
    let site = Site::new(Cli::Claude);
    let mut client = site.client(KEY);
    let expensive = script([Step::say("done").input_tokens(120_000)]);
    let failures = [(); 3].map(|()| {
        let worker = site.worker(&site.machine(), &["--max-budget-usd", "1"]);
        let turn = client.run(&expensive);
        worker.stop();
        turn.only("turn_end")["failure"].clone()
    });
    assert_eq!([&failures[0], &failures[2]], [&Value::Null, &json!("budget_limit")]);
}

#[test]
fn an_agent_that_cannot_start_fails_the_prompts_with_its_reason() {
    let site = Site::new(Cli::Claude);
    let broken = site.machine();
    let program = broken.add_script("broken", "echo 'no licence' >&2; exit 3").unwrap();
    let start_broken = || site.worker(&broken, &["--bin", program.to_str().unwrap()]);
    let worker = start_broken();
    let mut client = site.client(KEY);
    client.send(json!({"type": "submit", "text": echo("refused")}));
    let ended = client.wait_for_exit();
    assert_eq!(ended.code, Some(4));
    assert!(text(&ended.stream.only("error")["error"]).contains("no licence"), "{}", ended.stream);
    worker.stop();

    let worker = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    client.run(&echo("one"));
    worker.stop();

    let worker = start_broken();
    for turn in [client.submit(&echo("failed")), client.submit(&echo("failed"))] {
        let end = client.wait_in(&turn, "turn_end");
        assert!(text(&end["error"]).contains("no licence"), "{end}");
    }
    worker.stop();

    let _worker = site.worker(&site.machine(), &[]);
    client.run(&echo("two"));
    assert_eq!(site.finished_stream(KEY).said(), ["one", "two"]);
    assert!(site.conversation_at(&echo("two")).contains(&echo("one")));
}
