//! The session flags, and where Claude keeps its transcripts.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::Testbed;

use crate::harness::*;

const ID: &str = "11111111-2222-4333-8444-555555555555";
const OTHER_ID: &str = "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee";

/// Runs a session of one turn. Gives its id and the earlier answers that the model was reminded of.
#[track_caller]
fn visit(bed: &Testbed, command: &mut Command, answer: &str) -> (String, Vec<String>) {
    let mut proxy = Proxy::start(command);
    proxy.run(&echo(answer)).assert_answered(answer);
    let id = proxy.session_id();
    assert_eq!(proxy.finish_cleanly().types(), ["ready", "ack", "turn_start", "text", "turn_end"]);
    let request = request_for(bed, &echo(answer));
    let asked = request.user_texts().into_iter().filter_map(|text| text.strip_prefix(&echo("")));
    (id, asked.filter(|earlier| *earlier != answer).map(String::from).collect())
}

fn session(id: &str, history: &[&str]) -> (String, Vec<String>) {
    (id.into(), history.iter().map(ToString::to_string).collect())
}

#[test]
fn ids_can_be_chosen_and_the_last_flag_wins() {
    let bed = claude_bed(INSTANT);
    let run = |args: &[&str], answer| visit(&bed, agent_proxy(&bed).args(args), answer);
    assert_eq!(run(&["--session-id", OTHER_ID, &format!("--session-id={ID}")], "a"), session(ID, &[]));
    assert_eq!(run(&["--resume", OTHER_ID, "-r", ID], "b"), session(ID, &["a"]));
    let fork = [&format!("--resume={ID}"), "--fork-session", "--session-id", OTHER_ID];
    assert_eq!(run(&fork, "c"), session(OTHER_ID, &["a", "b"]));

    let error = Proxy::startup_error(agent_proxy(&bed).args(["--session-id", ID]));
    assert!(error.contains(ID), "{error}");
}

#[test]
fn continue_takes_the_newest_session_or_starts_one() {
    let bed = claude_bed(INSTANT);
    let run = |args: &[&str], answer| visit(&bed, agent_proxy(&bed).args(args), answer);
    let (older, history) = run(&["--continue"], "a");
    assert!(history.is_empty());
    let (newer, history) = run(&[], "b");
    assert!(newer != older && history.is_empty());

    assert_eq!(run(&["-c"], "c"), session(&newer, &["b"]));
    assert_eq!(run(&["--resume", "--model", "haiku"], "d"), session(&newer, &["b", "c"]));
    let (fork, history) = run(&["--continue", "--fork-session"], "e");
    assert!(fork != newer && fork != older);
    assert_eq!(history, ["b", "c", "d"]);
}

#[test]
fn a_new_id_for_a_resumed_session_needs_a_fork() {
    let bed = claude_bed(INSTANT);
    for resume in [&["--resume", OTHER_ID][..], &["--continue"]] {
        let error = Proxy::startup_error(agent_proxy(&bed).args(resume).args(["--session-id", ID]));
        assert!(error.contains("`fork`"), "{error}");
    }
}

#[test]
fn a_session_stopped_by_sigterm_resumes_even_from_another_folder() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.run(&echo("a")).assert_end(json!({"outcome": "success"}));
    let id = proxy.session_id();
    proxy.process.signal(Signal::TERM);
    assert_eq!(proxy.wait_for_exit().code, Some(0));

    let elsewhere = bed.home().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    assert_eq!(
        visit(&bed, agent_proxy(&bed).args(["--resume", &id]).current_dir(elsewhere), "b"),
        session(&id, &["a"])
    );
}

#[test]
fn an_odd_folder_and_a_moved_config_are_followed() {
    let bed = claude_bed(INSTANT);
    let (folder, config) =
        (bed.project().join("with space, 日本語 😀").join("long".repeat(60)), bed.home().join("config"));
    for path in [&folder, &config] {
        fs::create_dir_all(path).unwrap();
    }
    fs::rename(bed.home().join(".claude.json"), config.join(".claude.json")).unwrap();
    let run = |answer| {
        visit(&bed, agent_proxy(&bed).arg("-c").current_dir(&folder).env("CLAUDE_CONFIG_DIR", &config), answer)
    };
    let (id, _) = run("a");
    assert_eq!(run("b"), session(&id, &["a"]));
}

#[test]
fn variables_that_would_silence_claude_are_overridden() {
    let bed = claude_bed(INSTANT);
    let silencers =
        ["CLAUDE_CODE_SKIP_PROMPT_HISTORY", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_DISABLE_TERMINAL_TITLE"];
    let mut proxy = Proxy::start(agent_proxy(&bed).envs(silencers.map(|name| (name, "1"))));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
