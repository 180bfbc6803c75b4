//! How a session ends: the closing sequence, signals and exit codes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Act, Step, Tui, script};

use crate::harness::*;

#[test]
fn an_idle_session_closes_without_a_word_or_a_trace() {
    let faked = Faked::idle();
    let files = || fs::read_dir(faked.bed.tmp()).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
    let proxy = Proxy::start(&mut faked.proxy());
    let agent = proxy.agent();
    assert_eq!(Vec::from_iter(files().map(|file| file.permissions().mode() & 0o777)), [0o700]);

    assert_eq!(proxy.finish_cleanly().types(), ["ready"]);
    assert!(!agent.is_alive());
    assert_eq!(files().count(), 0);
}

#[test]
fn closing_stdin_does_not_wait_for_tasks() {
    let (bed, never) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.submit(&script([background_bash(&never.waiter()), Step::say("launched")]));

    let Ended { code, stream } = proxy.finish();
    stream.assert_answered("launched");
    assert!(stream.types().ends_with(&["turn_end", "error", "task_end"]), "{stream}");
    assert_eq!(stream.only("error")["error"], "client closed stdin with background work still running");
    assert_has(stream.only("task_end"), json!({"status": "failed", "exit_code": null}));
    assert_eq!(code, Some(0));
}

#[test]
fn a_signal_ends_turns_then_tasks_then_orphans() {
    let (bed, never) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let (daemon, orphan) = crate::processes::leave_daemon(&mut proxy, &never.waiter());
    let running = proxy.submit(&script([background_bash(&never.waiter()), Step::say("never").held(FOREVER)]));
    let queued = proxy.submit(&echo("never"));
    proxy.wait_in(&running, "tool_result");
    proxy.process.signal(Signal::TERM);

    let Ended { code, stream } = proxy.wait_for_exit();
    let closing = Vec::from_iter(stream.0.iter().skip_while(|message| message["type"] != "error"));
    assert_has(closing[0], json!({"error": "interrupted by signal", "turn": null}));
    assert_has(
        closing[1],
        json!({"type": "turn_end", "turn": {"id": running}, "basis": "error", "failure": "session"}),
    );
    assert_has(closing[2], json!({"type": "turn_end", "turn": {"id": queued}, "basis": "error", "failure": "session"}));
    assert_has(closing[3], json!({"type": "task_end", "status": "failed", "exit_code": null}));
    assert!(closing[4..].iter().all(|message| message["type"] == "orphan_end"), "{stream}");
    assert_has(stream.matching(&json!({"process": orphan})).only("orphan_end"), json!({"status": "abandoned"}));
    assert!(daemon.is_alive());
    assert_eq!(code, Some(0));
}

#[test]
fn a_signal_ends_an_idle_session_even_if_the_agent_ignores_ours() {
    for signal in [Signal::TERM, Signal::INT] {
        let faked = Faked::new([Act::IgnoreTermination, Tui::Start.into(), Act::Hang]);
        let proxy = Proxy::start(&mut faked.proxy());
        let agent = proxy.agent();
        proxy.process.signal(signal);

        let Ended { code, stream } = proxy.wait_for_exit();
        assert_eq!((code, stream.types()), (Some(0), vec!["ready", "error"]));
        assert_eq!(stream.only("error")["error"], "interrupted by signal");
        assert!(!agent.is_alive());
    }
}

#[test]
fn what_the_agent_wrote_before_it_died_still_counts() {
    let never = Fifo::new();
    let turn = [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt, Tui::Say("last words".into()), Tui::EndTurn];
    // The child keeps the terminal open, so there is no end of file to wait for.
    let child = Act::LeaveChild(format!("trap '' HUP; {}", never.waiter()));
    let faked = Faked::new([child].into_iter().chain(turn.map(Act::from)).chain([Act::Crash]));
    let mut proxy = Proxy::start(&mut faked.proxy());
    proxy.submit("hello");

    let Ended { code, stream } = proxy.wait_for_exit();
    stream.assert_answered("last words");
    assert!(text(&stream.only("error")["error"]).starts_with("inner claude exited"), "{stream}");
    assert_eq!(code, Some(0));
}
