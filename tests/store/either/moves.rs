//! A session passes from worker to worker, and the model has the conversation.

use std::{fs, io::Write, os::unix::fs::PermissionsExt};

use turnwise::Isolated;

use super::support::*;

on_both!(
    a_session_serves_itself_and_goes_on_elsewhere,
    a_stale_copy_is_brought_up_to_date,
    a_copy_that_has_diverged_is_replaced,
    a_fork_moves_without_its_source,
    a_resumed_conversation_is_kept_and_so_are_the_users_own_turns,
    half_a_line_that_a_killed_agent_left_spoils_nothing,
    a_conversation_moves_between_temporary_homes_without_its_credential,
    a_session_whose_turns_were_cancelled_or_failed_moves,
);

/// Runs one turn on a worker that then stops.
fn visit(site: &Site, machine: &Machine, client: &mut Proxy, answer: &str, flags: &[&str]) {
    let worker = site.worker(machine, flags);
    client.run(&echo(answer)).assert_answered(answer);
    worker.stop();
}

#[track_caller]
fn assert_remembers(site: &Site, answer: &str, earlier: &[&str]) {
    let conversation = site.conversation_at(&echo(answer));
    for earlier in earlier {
        assert_eq!(conversation.matches(&echo(earlier)).count(), 1, "of {earlier:?} at {answer:?}");
    }
}

fn a_session_serves_itself_and_goes_on_elsewhere(site: Site) {
    let mut first = site.self_serving(&site.bed, &[]);
    first.send(json!({"type": "submit", "text": echo("one")}));
    let first = first.finish_cleanly();
    first.assert_answered("one");
    assert!(!site.info(KEY).is_served);

    let next_seq = first.0.last().unwrap()["seq"].as_u64().unwrap() + 1;
    let elsewhere = site.machine();
    let mut second = site.self_serving(&elsewhere, &["--from", &next_seq.to_string()]);
    second.send(json!({"type": "submit", "text": echo("two")}));
    let second = second.finish_cleanly();
    second.assert_answered("two");
    assert_remembers(&site, "two", &["one"]);
    assert_eq!(site.finished_stream(KEY).0, [first.0, second.0].concat());

    // It takes the first profile that is named.
    visit(&site, &site.machine(), &mut site.client(KEY), "three", &[]);
    assert_remembers(&site, "three", &["one", "two"]);
}

fn a_stale_copy_is_brought_up_to_date(site: Site) {
    let home = site.machine();
    let mut client = site.client(KEY);
    visit(&site, &home, &mut client, "one", &[]);
    visit(&site, &site.machine(), &mut client, "two", &[]);
    visit(&site, &home, &mut client, "three", &[]);

    assert_remembers(&site, "two", &["one"]);
    assert_remembers(&site, "three", &["one", "two"]);
    assert_eq!(client.finish_cleanly().0, site.finished_stream(KEY).0);
}

fn a_copy_that_has_diverged_is_replaced(site: Site) {
    let home = site.machine();
    let worker = site.worker(&home, &[]);
    let mut client = site.client(KEY);
    client.run(&echo("one"));
    client.submit(&script([Step::say("only-here".repeat(2000)).held(FOREVER)]));
    let copy = transcript(&home, &client.session_id());
    eventually("the prompt is on disk", || contains(&fs::read(&copy).unwrap(), "only-here"));
    site.lose(worker);

    visit(&site, &site.machine(), &mut client, "two", &[]);
    visit(&site, &home, &mut client, "three", &[]);
    visit(&site, &site.machine(), &mut client, "four", &[]);
    assert_remembers(&site, "three", &["one", "two"]);
    assert_remembers(&site, "four", &["one", "two", "three"]);
    assert!(!site.conversation_at(&echo("three")).contains("only-here"));
    site.finished_stream(KEY);
}

fn a_fork_moves_without_its_source(site: Site) {
    let mut plain = Proxy::start(site.bed.command(TURNWISE).args(["session", "--agent", site.cli.name()]));
    plain.run(&echo("source"));
    let source = plain.session_id();
    plain.finish_cleanly();

    let flags = ["--resume", &source, "--fork"];
    for (machine, answer) in [(site.bed.clone(), "fork"), (site.machine(), "moved")] {
        let mut client = site.self_serving(&machine, &flags);
        client.run(&echo(answer)).assert_answered(answer);
        assert_ne!(client.session_id(), source);
        client.finish_cleanly();
    }
    assert_remembers(&site, "moved", &["source", "fork"]);
}

fn a_resumed_conversation_is_kept_and_so_are_the_users_own_turns(site: Site) {
    let talk = |mut client: Proxy, answer: &str| {
        client.run(&echo(answer)).assert_answered(answer);
        let id = client.session_id();
        client.finish_cleanly();
        id
    };
    let plain = |flags: &[&str]| {
        Proxy::start(site.bed.command(TURNWISE).args(["session", "--agent", site.cli.name()]).args(flags))
    };
    let id = talk(plain(&[]), "source");
    // No turn runs, and the flag is not given again.
    site.self_serving(&site.bed, &["--resume", &id]).finish_cleanly();
    let elsewhere = site.machine();
    talk(site.self_serving(&elsewhere, &[]), "stored");
    assert_remembers(&site, "stored", &["source"]);

    talk(plain(&["--resume", &id]), "only-mine");
    talk(site.self_serving(&site.bed, &[]), "returned");
    assert_remembers(&site, "returned", &["source", "stored"]);
    let copies = files_in(&site.bed.home()).into_iter().filter(|file| file.extension().is_some_and(|it| it == "bak"));
    assert_eq!(copies.filter(|copy| contains(&fs::read(copy).unwrap(), "only-mine")).count(), 1);
}

fn half_a_line_that_a_killed_agent_left_spoils_nothing(site: Site) {
    let home = site.machine();
    let mut client = site.client(KEY);
    visit(&site, &home, &mut client, "one", &[]);
    let mut copy = fs::File::options().append(true).open(transcript(&home, &client.session_id())).unwrap();
    copy.write_all(br#"{"type":"half"#).unwrap();

    visit(&site, &home, &mut client, "two", &[]);
    let elsewhere = site.machine();
    visit(&site, &elsewhere, &mut client, "three", &[]);
    assert_remembers(&site, "three", &["one", "two"]);
    let restored = transcript(&elsewhere, &client.session_id());
    assert_eq!(restored.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let moved = fs::read_to_string(restored).unwrap();
    assert!(!moved.contains(r#"half{"#), "a line was appended to the half");
}

fn a_conversation_moves_between_temporary_homes_without_its_credential(site: Site) {
    const API_KEY: &str = "sk-made-up-for-this-test";
    let session = site.open(KEY);
    for answer in ["one", "two"] {
        let driver = site.driver().isolated(Isolated::api_key(API_KEY)).unwrap();
        let _worker = site.library_worker(move |_, _| Ok(driver.session()));
        assert_eq!(wait(session.ask(echo(answer))).unwrap().text, answer);
    }
    assert_remembers(&site, "two", &["one"]);
    assert!(!site.holds(API_KEY));
}

fn a_session_whose_turns_were_cancelled_or_failed_moves(site: Site) {
    let first = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    let cancelled = client.submit(&script([Step::say("never").held(FOREVER)]));
    site.request_with(FOREVER);
    client.cancel(&cancelled);
    client.run(&script([Step::http_error(400, "invalid_request_error", "no")])).assert_end(json!({"outcome": "error"}));
    site.lose(first);

    visit(&site, &site.machine(), &mut client, "one", &[]);
    visit(&site, &site.machine(), &mut client, "two", &[]);
    assert_remembers(&site, "two", &["one"]);
}

#[test]
fn claudes_subagents_move_with_it() {
    let site = Site::new(Cli::Claude);
    let first = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    let launch = json!({"description": "help", "prompt": echo("from the helper")});
    wait(site.open(KEY).ask(script([Step::tool("Agent", launch)]))).unwrap();
    first.stop();

    let elsewhere = site.machine();
    visit(&site, &elsewhere, &mut client, "moved", &[]);
    let files = files_in(&elsewhere.home().join(".claude/projects"));
    let mut of_subagents = files.iter().filter(|path| path.parent().unwrap().ends_with("subagents"));
    assert!(of_subagents.any(|path| contains(&fs::read(path).unwrap(), "from the helper")), "{files:?}");
    site.finished_stream(KEY);
}

#[test]
fn a_conversation_that_was_cleared_moves_under_its_new_id() {
    let site = Site::new(Cli::Claude);
    let first = site.worker(&site.machine(), &["--interpret"]);
    let mut client = site.client(KEY);
    for prompt in [&echo("forgotten"), "/clear"] {
        client.run(prompt).assert_end(json!({"outcome": "success"}));
    }
    first.stop();

    visit(&site, &site.machine(), &mut client, "kept", &[]);
    visit(&site, &site.machine(), &mut client, "moved", &[]);
    assert_remembers(&site, "moved", &["kept"]);
    assert!(!site.conversation_at(&echo("moved")).contains("forgotten"));
    assert_eq!(
        wait(site.open(KEY).ready()).unwrap().session_id,
        client.stream.all("session").last().unwrap()["session_id"]
    );
}

#[test]
fn the_tui_moves() {
    let site = Site::new(Cli::Claude);
    let mut client = site.client(KEY);
    for answer in ["one", "two"] {
        visit(&site, &site.machine(), &mut client, answer, &["--agent", "claude-tui", "--trust"]);
    }
    assert_remembers(&site, "two", &["one"]);
    site.finished_stream(KEY);
}

#[test]
fn a_session_that_has_had_no_turn_moves() {
    for cli in [Cli::Claude, Cli::Codex] {
        let site = Site::new(cli);
        let first = site.worker(&site.machine(), &[]);
        let mut client = site.client(KEY);
        client.wait_for(json!({"type": "ready"}));
        first.stop();
        visit(&site, &site.machine(), &mut client, "one", &[]);
        site.finished_stream(KEY);
    }
}
