//! What the machine can do to a session, with each real agent behind the proxy.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

struct Case {
    bed: Testbed,
    agent: &'static str,
    shell: fn(&str) -> Step,
}

macro_rules! cases {
    ($module:ident, $cli:ident, $agent:literal, $shell:ident) => {
        cases!($module, $cli, $agent, $shell: the_host_is_killed, the_keeper_is_killed, the_folder_is_deleted,
            the_disk_fills_up, stdout_is_closed);
    };
    ($module:ident, $cli:ident, $agent:literal, $shell:ident: $($case:ident),*) => {
        mod $module {
            use super::*;
            $(#[test]
            fn $case() {
                super::$case(&Case { bed: testbed(Cli::$cli, INSTANT), agent: $agent, shell: $shell });
            })*
        }
    };
}

cases!(claude_tui, Claude, "claude", bash);
cases!(claude_headless, Claude, "claude-headless", bash);
cases!(codex, Codex, "codex", exec_command);

impl Case {
    fn command(&self) -> Command {
        let mut command = agent_proxy(&self.bed);
        command.args(["--agent", self.agent]);
        command
    }

    /// A prompt whose tool never ends, and whose next tool must never run.
    fn stuck_prompt(&self, started: &Fifo, never: &Fifo) -> String {
        script(
            [format!("{}; {}", started.sender("up"), never.waiter()), "touch ran-on".into()]
                .map(|it| (self.shell)(&it)),
        )
    }

    fn assert_stopped(&self, tree: &[Process]) {
        tree.iter().for_each(Process::wait_until_gone);
        assert!(!self.bed.project().join("ran-on").exists());
    }
}

fn the_host_is_killed(case: &Case) {
    let (started, never, mut proxy) = (Fifo::new(), Fifo::new(), Proxy::start(&mut case.command()));
    proxy.submit(&case.stuck_prompt(&started, &never));
    started.receive();
    let tree = proxy.process.descendants();
    // A tool can do this, and the keeper must still see the host's death.
    proxy.keeper().signal(Signal::STOP);
    proxy.kill();
    case.assert_stopped(&tree);
}

fn the_keeper_is_killed(case: &Case) {
    let (started, never, mut proxy) = (Fifo::new(), Fifo::new(), Proxy::start(&mut case.command()));
    proxy.submit(&case.stuck_prompt(&started, &never));
    started.receive();
    let agent = proxy.agent();
    proxy.keeper().signal(Signal::KILL);
    proxy.wait_for_exit().stream.assert_end(json!({"failure": "session"}));
    case.assert_stopped(&[agent]);
}

/// An agent may go on or give up. Either way the turn ends, and is a success only with its answer.
fn assert_ends_truthfully(mut proxy: Proxy) {
    let tree = proxy.process.descendants();
    proxy.send(json!({"type": "submit", "text": echo("still here")}));
    let stream = proxy.finish().stream;
    let turn = stream.matching(&json!({"turn": {"id": "t-2"}}));
    if turn.all("turn_end").iter().any(|end| end["outcome"] == "success") {
        turn.assert_answered("still here");
    } else {
        assert!(!turn.all("turn_end").is_empty() || !stream.all("error").is_empty(), "{stream}");
    }
    tree.iter().for_each(Process::wait_until_gone);
}

fn impatient(command: &mut Command) -> &mut Command {
    command.envs(["IDLE", "UNMATCHED"].map(|name| (format!("AGENTPROXY_FALLBACK_{name}_S"), "3")))
}

fn the_folder_is_deleted(case: &Case) {
    let mut proxy = Proxy::start(impatient(&mut case.command()));
    proxy.assert_next_turn_is_clean();
    fs::remove_dir_all(case.bed.project()).unwrap();
    assert_ends_truthfully(proxy);
}

/// A limit of zero on file sizes fails every write to a file, as a full disk does, and needs no privilege.
fn the_disk_fills_up(case: &Case) {
    let mut command = case.bed.command("sh");
    command.args(["-c", r#"trap "" XFSZ; exec "$0" "$@""#, env!("CARGO_BIN_EXE_agent-proxy"), "--agent", case.agent]);
    let mut proxy = Proxy::start(impatient(&mut command).env("AGENTPROXY_LOG", case.bed.tmp().join("log")));
    proxy.assert_next_turn_is_clean();
    for pid in proxy.process.descendants().iter().chain([&proxy.process]).map(|process| process.pid) {
        _ = prlimit(Pid::from_raw(pid as i32), Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) });
    }
    assert_ends_truthfully(proxy);
}

fn stdout_is_closed(case: &Case) {
    let (started, never) = (Fifo::new(), Fifo::new());
    let mut child = case.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    writeln!(stdin, "{}", json!({"type": "submit", "text": case.stuck_prompt(&started, &never)})).unwrap();
    started.receive();
    let tree = Process::open(child.id()).unwrap().descendants();
    drop(child.stdout.take());
    _ = writeln!(stdin, "{}", json!({"type": "status"}));
    assert_eq!(child.wait().unwrap().code(), Some(0));
    case.assert_stopped(&tree);
}

#[test]
fn a_full_stdout_is_a_failure() {
    let faked = Faked::idle();
    let mut child = faked.proxy().stdin(Stdio::piped()).stdout(File::create("/dev/full").unwrap()).spawn().unwrap();
    let _open = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn stdio_that_does_not_block_loses_nothing() {
    const COMMANDS: usize = 5000;
    let (faked, (mut ours, its)) = (Faked::idle(), UnixStream::pair().unwrap());
    its.set_nonblocking(true).unwrap();
    let stdio = || std::os::fd::OwnedFd::from(its.try_clone().unwrap());
    let mut child = faked.proxy().stdin(stdio()).stdout(stdio()).spawn().unwrap();
    drop(its);
    let mut replies = BufReader::new(ours.try_clone().unwrap());
    replies.read_line(&mut String::new()).unwrap();
    ours.write_all("{\"type\":\"status\"}\n".repeat(COMMANDS).as_bytes()).unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(replies.by_ref().lines().count(), COMMANDS);
    assert!(child.wait().unwrap().success());
}
