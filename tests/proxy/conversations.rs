//! A conversation belongs to one folder, and has one writer at a time.

use std::{fs, process::Command, time::Duration};

use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

const AGENTS: [(Cli, &str); 3] = [(Cli::Claude, "claude"), (Cli::Claude, "claude-headless"), (Cli::Codex, "codex")];

fn proxy(bed: &Testbed, agent: &str, args: &[&str]) -> Command {
    let mut command = agent_proxy(bed);
    command.args(["--agent", agent]).args(args);
    command
}

#[test]
fn a_second_writer_is_refused_and_a_fork_is_not() {
    for (cli, agent) in AGENTS {
        let bed = testbed(cli, INSTANT);
        let mut first = Proxy::start(&mut proxy(&bed, agent, &[]));
        first.run(&echo("one")).assert_answered("one");
        let id = first.session_id();
        let mut second = Proxy::spawn(&mut proxy(&bed, agent, &["--resume", &id]));
        assert_has(&second.wait_for(json!({"seq": 1})), json!({"type": "error", "code": "busy"}));
        Proxy::start(&mut proxy(&bed, agent, &["--resume", &id, "--fork-session"])).assert_next_turn_is_clean();
        first.assert_next_turn_is_clean();
    }
}

#[test]
fn a_writer_that_is_exiting_is_waited_for_and_its_last_turn_stays_its_own() {
    for (cli, agent) in AGENTS {
        let bed = testbed(cli, INSTANT);
        let mut first = Proxy::start(&mut proxy(&bed, agent, &[]));
        let prompt = script([Step::say("old").delayed(Duration::from_secs(1))]);
        first.submit(&prompt);
        request_for(&bed, &prompt);
        first.close_stdin();
        let mut second = Proxy::spawn(&mut proxy(&bed, agent, &["--resume", &first.session_id()]));
        second.send(json!({"type": "submit", "text": echo("new")}));
        assert_eq!(second.finish_cleanly().said(), ["new"], "{agent}");
    }
}

#[test]
fn the_lock_follows_the_conversation_through_a_clear() {
    let bed = claude_bed(INSTANT);
    let mut first = Proxy::start(&mut agent_proxy(&bed));
    first.run(&echo("one"));
    let old_id = first.session_id();
    first.run("/clear");
    let new_id = first.wait_for(json!({"type": "session"}))["session_id"].clone();
    first.run(&echo("two"));
    Proxy::start(&mut proxy(&bed, "claude-headless", &["--resume", &old_id])).assert_next_turn_is_clean();
    let error = Proxy::startup_error(&mut proxy(&bed, "claude-headless", &["--resume", text(&new_id)]));
    assert!(error.contains("open in another session"), "{error}");
}

#[test]
fn continuing_passes_over_a_folder_with_a_similar_name() {
    let bed = claude_bed(INSTANT);
    let continue_in = |folder: &str| {
        fs::create_dir_all(bed.project().join(folder)).unwrap();
        let mut command = proxy(&bed, "claude-headless", &["--continue"]);
        let mut session = Proxy::start(command.current_dir(bed.project().join(folder)));
        session.run(&echo(folder));
        let id = session.session_id();
        session.finish_cleanly();
        id
    };
    let ids = ["項目", "工程", "項目"].map(continue_in);
    assert!(ids[0] != ids[1] && ids[0] == ids[2], "{ids:?}");
}
