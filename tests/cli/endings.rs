//! Each way that a run ends: its exit status, and what it prints.

use std::fs::File;

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

#[test]
fn the_answer_alone_is_printed_and_nothing_is_left() {
    for (cli, agent) in AGENTS {
        let bed = bed(cli);
        ran(&bed, &["--agent", agent, &echo("PONG")]).assert_answer("PONG");
        let left = bed.tmp().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.filter(|name| name.to_string_lossy().contains("turnwise")).count(), 0);
    }
}

#[test]
fn json_prints_the_wire_events_in_its_place() {
    for (cli, agent) in AGENTS {
        let ran = ran(&bed(cli), &["--agent", agent, "--json", &echo("PONG")]);
        let events = ran.events();
        assert_eq!(ran.code, Some(0));
        assert!(events.iter().any(|event| event["text"] == "PONG"), "{ran:#?}");
        assert_has(events.last().unwrap(), json!({"type": "turn_end", "outcome": "success"}));
    }
}

#[test]
fn a_failed_verdict_is_1() {
    for (cli, agent) in AGENTS {
        let prompt = script([Step::http_error(400, "invalid_request_error", "no such luck")]);
        ran(&bed(cli), &["--agent", agent, &prompt]).assert_failure(1, "no such luck");
    }
}

#[test]
fn a_refusal_is_2_and_with_json_a_lone_error() {
    let bed = bed(Cli::Codex);
    for (flag, value, words) in [("--allow", "Edit", "tool lists"), ("--schema", "absent.json", "absent.json")] {
        ran(&bed, &["--agent", "codex", flag, value, "hi"]).assert_failure(2, words);
        let ran = ran(&bed, &["--agent", "codex", flag, value, "--json", "hi"]);
        let [error] = &ran.events()[..] else { panic!("{ran:#?}") };
        assert!(ran.code == Some(2) && text(&error["error"]).contains(words), "{ran:#?}");
    }
    ran(&bed, &["--timeout", "nan", "hi"]).assert_failure(2, "seconds above 0");
    assert!(bed.model().requests().is_empty());
}

#[test]
fn a_block_is_3_and_says_when_it_resets() {
    let limit = Step::http_error(429, "usage_limit_reached", "no more")
        .header("x-codex-primary-used-percent", "100")
        .header("x-codex-primary-reset-at", "4102444800");
    ran(&bed(Cli::Codex), &["--agent", "codex", &script([limit])]).assert_failure(3, "resets at 2100-01-01 00:00 UTC");
    let rejection = script([Step::http_error(401, "authentication_error", "bad key")]);
    ran(&bed(Cli::Claude), &[&rejection]).assert_failure(3, "blocked");
}

#[test]
fn an_outage_is_4() {
    let bed = bed(Cli::Claude);
    ran(&bed, &["--bin", "./absent", "hi"]).assert_failure(4, "./absent is not an executable file");
    ran(&bed, &["--timeout", "0.001", &script([Step::say("late").held(FOREVER)])]).assert_failure(4, "time limit");
}

#[test]
fn an_outage_names_the_session_to_resume() {
    let bed = bed(Cli::Claude);
    let prompt = script([Step::say("late").held(FOREVER)]);
    let child = run(&bed, &[&prompt]).spawn().unwrap();
    request_for(&bed, &prompt);
    let keeper = Process::open(child.id()).unwrap().children().remove(0);
    keeper.children()[0].signal(Signal::TERM);
    let died = Ran::from(child);
    died.assert_failure(4, "--resume ");

    let id = died.stderr.split_whitespace().last().unwrap();
    ran(&bed, &["--resume", id, &echo("BACK")]).assert_answer("BACK");
}

#[test]
fn a_signal_in_the_middle_of_a_tool_is_130_and_leaves_no_process() {
    for ((cli, agent), signal) in AGENTS.into_iter().zip([Signal::INT, Signal::TERM, Signal::INT]) {
        let (bed, started, never) = (bed(cli), Fifo::new(), Fifo::new());
        let command = format!("{}; {}", started.sender("started"), never.waiter());
        let tool = if cli == Cli::Claude { bash(&command) } else { exec_command(&command) };
        let child = run(&bed, &["--agent", agent, "--bypass-permissions", &script([tool])]).spawn().unwrap();
        started.receive();
        let turnwise = Process::open(child.id()).unwrap();
        let tree = turnwise.descendants();
        assert!(tree.len() >= 3, "no keeper, agent and shell in {tree:?}");

        turnwise.signal(signal);
        Ran::from(child).assert_failure(130, "interrupted");
        assert!(!tree.iter().any(Process::is_alive), "{tree:?}");
    }
}

#[test]
fn a_closed_stdout_is_no_panic_and_a_full_one_is_no_success() {
    let bed = bed(Cli::Codex);
    let closed = || std::io::pipe().unwrap().1;
    let answered = fed(run(&bed, &["--agent", "codex", "hi"]).stdout(closed()), b"");
    assert_eq!((answered.code, &*answered.stderr), (Some(0), ""));

    let endless = script([Step::say("late").held(FOREVER)]);
    let stopped = fed(run(&bed, &["--agent", "codex", "--json", &endless]).stdout(closed()).stderr(closed()), b"");
    assert_eq!(stopped.code, Some(130));

    let full = File::options().write(true).open("/dev/full").unwrap();
    fed(run(&bed, &["--agent", "codex", "hi"]).stdout(full), b"").assert_failure(4, "cannot write to stdout");
}
