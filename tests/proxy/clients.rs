//! Clients that are slow, that die, or that send too much.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use turnwise::testkit::{Act, Step, Tui, check, script};

use crate::harness::*;

fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn send(child: &mut Child, command: Value) {
    writeln!(child.stdin.as_mut().unwrap(), "{command}").unwrap();
}

/// A proxy that has been sent SIGTERM in the middle of a reply far larger than a pipe, and what was read so far.
fn signalled_while_writing(faked: &Faked) -> (Child, Vec<u8>) {
    let mut child = spawn(&mut faked.proxy());
    send(&mut child, json!({"type": "status", "ref": "x".repeat(300_000)}));
    let mut read = vec![0; 4096];
    child.stdout.as_mut().unwrap().read_exact(&mut read).unwrap();
    Process::open(child.id()).unwrap().signal(Signal::TERM);
    (child, read)
}

#[test]
fn after_a_signal_a_slow_client_gets_every_event() {
    let faked = Faked::idle();
    let (mut child, mut read) = signalled_while_writing(&faked);
    let mut stdout = child.stdout.take().unwrap();
    // The pauses play the slow client. Together they are longer than the proxy's patience.
    for _ in 0..40 {
        stdout.by_ref().take(100).read_to_end(&mut read).unwrap();
        thread::sleep(Duration::from_millis(100));
    }
    stdout.read_to_end(&mut read).unwrap();

    let events: Vec<Value> = read.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    check(&events).unwrap();
    assert_eq!(events.last().unwrap()["error"], "interrupted by signal");
    assert!(child.wait().unwrap().success());
}

#[test]
fn after_a_signal_a_client_that_reads_nothing_holds_nothing_up() {
    let faked = Faked::idle();
    let (mut child, _) = signalled_while_writing(&faked);
    Process::open(child.id()).unwrap().wait_until_gone();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_hangup_closes_the_session_unless_it_is_ignored() {
    for (handling, is_ignored) in [("--default-signal=HUP", false), ("--ignore-signal=HUP", true)] {
        let bed = claude_bed(INSTANT);
        let mut command = bed.command("env");
        command.args([handling, env!("CARGO_BIN_EXE_agent-proxy"), "--agent", "claude-headless"]);
        let mut proxy = Proxy::start(&mut command);
        proxy.process.signal(Signal::HUP);
        if is_ignored {
            proxy.assert_next_turn_is_clean();
            proxy.finish_cleanly();
        } else {
            assert_eq!(proxy.wait_for_exit().stream.only("error")["error"], "interrupted by signal");
        }
    }
}

#[test]
fn a_client_that_dies_in_a_silent_turn_takes_the_orphans_too() {
    let bed = claude_bed(INSTANT);
    let pid = Fifo::new();
    let never = Fifo::new();
    let daemon = format!("(setsid sh -c '{}; {}' >/dev/null 2>&1 &)", pid.sender("$$"), never.waiter());
    let mut child = spawn(agent_proxy(&bed).args(["--agent", "claude-headless"]));
    send(&mut child, json!({"type": "submit", "text": script([bash(&daemon), Step::say("never").held(FOREVER)])}));
    let daemon = Process::open(pid.receive().parse().unwrap()).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains(r#""tool_result""#)).unwrap().unwrap();
    let proxy = Process::open(child.id()).unwrap();

    drop(child.stdin.take());
    drop(lines);
    proxy.wait_until_gone();
    assert!(child.wait().unwrap().success());
    assert!(!daemon.is_alive());
}

#[test]
fn a_client_that_dies_while_the_agent_stops_takes_the_orphans_too() {
    let pid = Fifo::new();
    let never = Fifo::new();
    let daemon = format!("(setsid sh -c '{}; {}' >/dev/null 2>&1 &)", pid.sender("$$"), never.waiter());
    let faked = Faked::new([Act::IgnoreTermination, Tui::Start.into(), Act::LeaveChild(daemon), Act::Hang]);
    let mut child = spawn(&mut faked.proxy());
    let daemon = Process::open(pid.receive().parse().unwrap()).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let start = format!(r#""pid":{},"#, daemon.pid);
    lines.find(|line| line.as_ref().unwrap().contains(&start)).unwrap().unwrap();

    // The signal begins a clean close, and a refused command shows that it has begun.
    Process::open(child.id()).unwrap().signal(Signal::TERM);
    loop {
        send(&mut child, json!({"type": "cancel", "turn": "t-9"}));
        if lines.next().unwrap().unwrap().contains(r#""code":"closed""#) {
            break;
        }
    }
    drop(lines);
    child.wait().unwrap();
    assert!(!daemon.is_alive());
}

#[test]
fn a_line_of_many_small_values_is_refused_without_being_built() {
    let faked = Faked::idle();
    let mut proxy = Proxy::start(&mut faked.proxy());
    let items = "0,".repeat(8 << 20);
    proxy.write(format!("{{\"type\":\"status\",\"more\":[{items}0],\"ref\":7}}\n"));
    assert_has(&proxy.wait_for(json!({"ref": 7})), json!({"type": "error", "code": "too_large"}));
    proxy.write(format!("{{\"type\":\"status\",\"ref\":[{items}0]}}\n"));
    proxy.status();
    assert_eq!(proxy.stream.all("error").len(), 2);

    let status = fs::read_to_string(format!("/proc/{}/status", proxy.process.pid)).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    assert!(peak.trim().parse::<usize>().unwrap() < 128 << 10, "{peak} kB");
}

#[test]
fn the_version_is_the_proxys_own() {
    let output = Faked::idle().proxy().arg("--version").output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("agent-proxy {}\n", env!("CARGO_PKG_VERSION")));
}
