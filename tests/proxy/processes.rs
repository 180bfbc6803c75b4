//! Orphans and containment.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use turnwise::testkit::{Act, Step, Tui, script};

use crate::harness::*;

at_both_speeds!(killing_the_proxy_mid_tool_leaves_no_process);

/// Runs `body` in a session of its own with no parent, out of Claude's reach, once it has sent its id.
fn daemon(pid: &Fifo, body: &str) -> String {
    format!("(setsid sh -c '{}; {body}' >/dev/null 2>&1 &)", pid.sender("$$"))
}

#[track_caller]
fn sender_of(pid: &Fifo) -> Process {
    Process::open(pid.receive().parse().unwrap()).unwrap()
}

/// Runs a turn that leaves a daemon. Gives the daemon, and the `process` field of its `orphan_start`.
#[track_caller]
pub fn leave_daemon(proxy: &mut Proxy, body: &str) -> (Process, Value) {
    let pid = Fifo::new();
    proxy.run(&script([bash(&daemon(&pid, body)), Step::say("left")])).assert_answered("left");
    let daemon = sender_of(&pid);
    let mut start = proxy.wait_for(json!({"type": "orphan_start", "process": {"pid": daemon.pid}}));
    (daemon, start["process"].take())
}

#[test]
fn an_orphan_is_counted_until_it_ends() {
    let (bed, gate, never) = (claude_bed(INSTANT), Fifo::new(), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let (_, orphan) = leave_daemon(&mut proxy, &format!("{}; exit 7", gate.waiter()));
    assert!(text(&orphan["command"]).contains("exit 7"), "{orphan}");
    assert!(proxy.stream.only("turn_end")["outstanding"]["orphan"].as_u64() > Some(0), "the session looked idle");
    assert!(proxy.status()["orphans"].as_array().unwrap().contains(&orphan));

    gate.release();
    let end = proxy.wait_for(json!({"type": "orphan_end", "process": orphan}));
    assert_has(&end, json!({"status": "exited", "exit_code": 7, "signal": null}));

    let (daemon, _) = leave_daemon(&mut proxy, &format!("exec {}", never.waiter()));
    daemon.signal(Signal::KILL);
    let end = proxy.wait_for(json!({"type": "orphan_end", "process": {"pid": daemon.pid}}));
    assert_has(&end, json!({"status": "killed", "exit_code": null, "signal": 9}));
    proxy.finish_cleanly();
}

#[test]
fn an_orphan_is_abandoned_at_a_clean_close() {
    let (bed, gate, reply) = (claude_bed(INSTANT), Fifo::new(), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let (_, orphan) = leave_daemon(&mut proxy, &format!("{}; {}", gate.waiter(), reply.sender("alive")));
    let keeper = proxy.keeper();

    let Ended { code, stream } = proxy.finish();
    assert_eq!(stream.only("error")["error"], "client closed stdin with background work still running");
    let ending = json!({"status": "abandoned", "exit_code": null, "signal": null});
    assert_has(stream.matching(&json!({"process": orphan})).only("orphan_end"), ending);
    assert_eq!(code, Some(0));
    keeper.wait_until_gone();
    gate.release();
    assert_eq!(reply.receive(), "alive");
}

#[test]
fn orphans_are_killed_on_request() {
    let (bed, never) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy = Proxy::start(agent_proxy(&bed).env("AGENTPROXY_KILL_ORPHANS", "Yes"));
    let (meek, _) = leave_daemon(&mut proxy, &format!("exec {}", never.waiter()));
    let (stubborn, _) = leave_daemon(&mut proxy, &format!(r#"trap "" TERM; exec {}"#, never.waiter()));

    let Ended { code, stream } = proxy.finish();
    for (daemon, signal) in [(meek, Signal::TERM), (stubborn, Signal::KILL)] {
        let messages = stream.matching(&json!({"process": {"pid": daemon.pid}}));
        assert_has(messages.only("orphan_end"), json!({"status": "killed", "signal": signal.as_raw()}));
        assert!(!daemon.is_alive());
    }
    assert_eq!(code, Some(0));
}

fn killing_the_proxy_mid_tool_leaves_no_process(delay: Duration) {
    let (bed, never) = (claude_bed(delay), Fifo::new());
    let pids = [Fifo::new(), Fifo::new(), Fifo::new()];
    let stubborn = format!(r#"trap "" TERM HUP; env -i {}"#, never.waiter());
    let tool = [daemon(&pids[0], &never.waiter()), daemon(&pids[1], &stubborn), pids[2].sender("$$"), never.waiter()];
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.submit(&script([bash(&tool.join("; ")), bash("touch ran-on")]));

    let named = pids.each_ref().map(sender_of);
    let tree = proxy.process.descendants();
    proxy.kill();
    named.iter().chain(&tree).for_each(Process::wait_until_gone);
    assert!(!bed.project().join("ran-on").exists());
}

#[test]
fn the_agents_death_takes_its_daemons_with_it() {
    let (bed, never) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let agent = proxy.agent();
    let (daemon, _) = leave_daemon(&mut proxy, &never.waiter());
    agent.signal(Signal::KILL);

    let Ended { code, stream } = proxy.wait_for_exit();
    assert_has(
        stream.matching(&json!({"process": {"pid": daemon.pid}})).only("orphan_end"),
        json!({"status": "killed"}),
    );
    assert!(!daemon.is_alive());
    assert_eq!(code, Some(0));
}

#[test]
fn killing_the_keeper_fails_the_session_and_stops_the_agent() {
    let turn = [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt].map(Act::from);
    let faked = Faked::new([Act::IgnoreTermination].into_iter().chain(turn).chain([Act::Hang]));
    let mut proxy = Proxy::start(&mut faked.proxy());
    let agent = proxy.agent();
    let id = proxy.submit("hello");
    proxy.wait_in(&id, "turn_start");
    proxy.keeper().signal(Signal::KILL);

    let Ended { code, stream } = proxy.wait_for_exit();
    stream.assert_end(json!({"basis": "error", "outcome": "error", "failure": "session"}));
    assert_eq!(code, Some(1));
    agent.wait_until_gone();
    assert!(text(&stream.only("error")["error"]).starts_with("proxy failed: "), "{stream}");
}
