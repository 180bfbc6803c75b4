//! Finding an agent's processes where no subreaper hands them over: as on macOS, or after the keeper was killed.

use std::{fs, process::Command};

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

const NO_SUBREAPER: &str = "TURNWISE_TEST_NO_SUBREAPER";

struct Case {
    bed: Testbed,
    agent: &'static str,
    never: Fifo,
}

impl Case {
    fn new(agent: &'static str) -> Self {
        let cli = if agent == "codex" { Cli::Codex } else { Cli::Claude };
        Self { bed: testbed(cli, INSTANT), agent, never: Fifo::new() }
    }

    fn command(&self) -> Command {
        let mut command = agent_proxy(&self.bed);
        command.args(["--agent", self.agent]).env("AGENTPROXY_KILL_ORPHANS", "1");
        command
    }

    fn without_subreaper(&self) -> Proxy {
        Proxy::start(self.command().env(NO_SUBREAPER, "1"))
    }

    fn shell(&self, command: &str) -> Step {
        if self.agent == "codex" { exec_command(command) } else { bash(command) }
    }

    /// A command that sends its id and then runs for ever, whatever it is sent but SIGKILL.
    fn stubborn(&self, pid: &Fifo) -> String {
        format!(r#"sh -c 'trap "" TERM HUP; {}; exec {}'"#, pid.sender("$$"), self.never.waiter())
    }

    /// Runs a turn that leaves a process with no parent, in a session of its own.
    fn leave_daemon(&self, proxy: &mut Proxy) -> Process {
        let pid = Fifo::new();
        let detached = Fifo::new();
        // The tool waits until the daemon has left its process group, which Codex kills.
        let tool = format!("(setsid {} >/dev/null 2>&1 &); {}", self.stubborn(&pid), detached.waiter());
        let turn = proxy.submit(&script([self.shell(&tool), Step::say("left")]));
        let daemon = sender_of(&pid);
        detached.release();
        proxy.turn(&turn).assert_answered("left");
        daemon
    }

    /// Starts a tool that never ends, outside the agent's reach.
    fn start_tool(&self, proxy: &mut Proxy) -> Process {
        let pid = Fifo::new();
        proxy.submit(&script([self.shell(&format!("setsid -w {}; true", self.stubborn(&pid)))]));
        sender_of(&pid)
    }
}

fn sender_of(pid: &Fifo) -> Process {
    Process::open(pid.receive().parse().unwrap()).unwrap()
}

#[test]
fn a_daemon_is_counted_and_stopped_with_its_session() {
    for agent in ["claude", "claude-headless", "codex"] {
        let case = Case::new(agent);
        let mut proxy = case.without_subreaper();
        let daemon = case.leave_daemon(&mut proxy);
        assert!(proxy.keeper().children().iter().all(|child| child.pid != daemon.pid), "it is a subreaper");
        assert!(proxy.stream.only("turn_end")["outstanding"]["orphan"].as_u64() > Some(0), "{}", proxy.stream);

        let stream = proxy.finish().stream.matching(&json!({"process": {"pid": daemon.pid}}));
        assert_has(stream.only("orphan_end"), json!({"status": "killed", "signal": 9}));
        assert!(!daemon.is_alive());
    }
}

#[test]
fn a_daemons_own_end_is_reported_and_another_can_be_kept() {
    let case = Case::new("claude-headless");
    let mut proxy = Proxy::start(case.command().env(NO_SUBREAPER, "1").env_remove("AGENTPROXY_KILL_ORPHANS"));
    let ended = case.leave_daemon(&mut proxy);
    let kept = case.leave_daemon(&mut proxy);
    ended.signal(Signal::KILL);
    proxy.wait_for(json!({"type": "orphan_end", "process": {"pid": ended.pid}}));
    proxy.finish();
    assert!(kept.is_alive());
}

#[test]
fn a_killed_host_takes_its_own_processes_and_no_others() {
    for agent in ["claude-headless", "codex"] {
        let case = Case::new(agent);
        let mut neighbour = case.without_subreaper();
        let mut proxy = case.without_subreaper();
        let daemon = case.leave_daemon(&mut proxy);
        let neighbours_daemon = case.leave_daemon(&mut neighbour);
        let tool = case.start_tool(&mut proxy);
        let keeper = proxy.keeper();
        proxy.kill();

        keeper.wait_until_gone();
        assert!(!daemon.is_alive() && !tool.is_alive());
        assert!(neighbours_daemon.is_alive());
        neighbour.finish();
    }
}

#[test]
fn a_process_without_the_marker_is_found_by_its_parent_or_its_session() {
    let case = Case::new("claude-headless");
    let by_parent = Fifo::new();
    let by_session = Fifo::new();
    let body =
        format!("(env -i {} &)\nenv -i setsid -w {}\ntrue", case.stubborn(&by_session), case.stubborn(&by_parent));
    case.bed.add_script("daemon", &body).unwrap();
    let mut proxy = case.without_subreaper();
    proxy.run(&script([bash("(setsid daemon >/dev/null 2>&1 &)")]));
    let unmarked = [sender_of(&by_parent), sender_of(&by_session)];

    proxy.finish();
    assert!(!unmarked.iter().any(Process::is_alive));
}

#[test]
fn codex_may_filter_its_tools_environment() {
    for policy in [r#"inherit = "core""#, r#"include_only = ["PATH"]"#] {
        let case = Case::new("codex");
        let config = case.bed.home().join(".codex/config.toml");
        let settings = fs::read_to_string(&config).unwrap();
        fs::write(config, format!("{settings}\n[shell_environment_policy]\n{policy}\n")).unwrap();
        let mut proxy = case.without_subreaper();
        let daemon = case.leave_daemon(&mut proxy);
        let environment = fs::read_to_string(format!("/proc/{}/environ", daemon.pid)).unwrap();
        assert!(!environment.contains("TURNWISE"), "Codex filtered nothing");

        proxy.finish();
        assert!(!daemon.is_alive());
    }
}

#[test]
fn what_a_nested_session_leaves_goes_with_the_outer_one() {
    let case = Case::new("claude-headless");
    let pid = Fifo::new();
    let inner_tool = bash(&format!("(setsid {} >/dev/null 2>&1 &)", case.stubborn(&pid)));
    fs::write(case.bed.project().join("prompt"), script([inner_tool, Step::say("inner")])).unwrap();
    // An isolated agent inherits next to nothing from its host.
    let isolated = "--api-key-env K --pass-env ANTHROPIC_BASE_URL --pass-env CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";
    let turnwise = env!("CARGO_BIN_EXE_turnwise");
    let inner = format!("K=made-up {turnwise} run {isolated} --allow Bash --keep-orphans <prompt");
    let mut proxy = case.without_subreaper();
    let turn = proxy.run(&script([bash(&inner), Step::say("outer")]));
    assert!(turn.only("tool_result").to_string().contains("inner"), "{turn}");
    let daemon = sender_of(&pid);
    let environment = fs::read_to_string(format!("/proc/{}/environ", daemon.pid)).unwrap();
    let sessions = environment.split('\0').find_map(|variable| variable.strip_prefix("TURNWISE_SESSIONS=")).unwrap();
    assert_eq!(sessions.split(':').count(), 2);

    proxy.finish();
    assert!(!daemon.is_alive());
}

#[test]
fn the_host_stops_what_a_killed_keeper_leaves() {
    for agent in ["claude", "claude-headless", "codex"] {
        let case = Case::new(agent);
        let mut proxy = Proxy::start(&mut case.command());
        let daemon = case.leave_daemon(&mut proxy);
        let tool = case.start_tool(&mut proxy);
        proxy.keeper().signal(Signal::KILL);

        let stream = proxy.wait_for_exit().stream.matching(&json!({"process": {"pid": daemon.pid}}));
        assert_has(stream.only("orphan_end"), json!({"status": "killed"}));
        assert!(!daemon.is_alive() && !tool.is_alive());
    }
}

#[test]
fn proc_may_belong_to_an_outer_pid_namespace() {
    for variables in [vec![], vec![(NO_SUBREAPER, "1")]] {
        let case = Case::new("claude-headless");
        let mut command = case.bed.command("unshare");
        // The shell is the namespace's init, so the proxy's exit kills nothing by itself.
        command.args(["--map-current-user", "--pid", "--fork", "--kill-child", "sh", "-c", r#""$@"; true"#, "sh"]);
        command.args([env!("CARGO_BIN_EXE_agent-proxy"), "--agent", case.agent]);
        let mut proxy = Proxy::start(command.env("AGENTPROXY_KILL_ORPHANS", "1").envs(variables));
        let pid = Fifo::new();
        let detached = Fifo::new();
        let tool = format!("(setsid {} >/dev/null 2>&1 &); {}", case.stubborn(&pid), detached.waiter());
        let turn = proxy.submit(&script([bash(&tool)]));
        let daemon: u32 = pid.receive().parse().unwrap();
        detached.release();
        proxy.turn(&turn);

        let stream = proxy.finish().stream;
        let ends = stream.matching(&json!({"type": "orphan_end", "status": "killed", "process": {"pid": daemon}}));
        assert!(text(&ends.only("orphan_end")["process"]["command"]).contains("head -c1"), "{stream}");
        assert!(stream.all("orphan_end").iter().all(|end| end["status"] != "abandoned"), "{stream}");
    }
}

/// A library's constructor may own the number, so the keeper must not give it to something else.
#[test]
fn a_leaked_descriptor_reaches_no_agent_and_its_number_is_not_reused() {
    let faked = Faked::idle();
    let mut command = faked.bed.command("sh");
    command.args(["-c", r#"exec "$0" 3>leaked"#, env!("CARGO_BIN_EXE_agent-proxy")]);
    let proxy = Proxy::start(command.env("AGENTPROXY_CLAUDE_BIN", faked.agent.program()));
    let third = |process: Process| fs::read_link(format!("/proc/{}/fd/3", process.pid)).unwrap_or_default();
    assert_eq!(third(proxy.keeper()).as_os_str(), "/dev/null");
    assert!(!third(proxy.agent()).ends_with("leaked"));
}
