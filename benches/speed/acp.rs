//! Both directions of the Agent Client Protocol: our front beside the Node adapters, and our dialect beside a bare client.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use serde_json::{Value, json};
use turnwise::testkit::{Cli, Testbed};

use crate::{
    Scenario,
    figures::{compare, median, ms_since, timed},
    hosts::{PEERS, PROMPT, Peer, Rig, TURNWISE, run},
    procfs,
    streams::{DELTAS, long_answer},
};

pub const SCENARIOS: &[Scenario] = &[("acp-front", front), ("acp-agent", agent)];
const LATER_TURNS: usize = 11;

/// The least that an editor does.
struct Editor {
    peer: Peer,
    session: Value,
    last_id: u64,
}

impl Editor {
    fn open(command: &mut Command, folder: &Path) -> Self {
        let mut editor = Self { peer: Peer::start(command), session: Value::Null, last_id: 0 };
        editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        editor.session = editor.call("session/new", json!({"cwd": folder, "mcpServers": []}))["sessionId"].take();
        editor
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let id = format!("call-{}", self.last_id);
        self.peer.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        let mut reply = self.peer.until(&format!(r#""id":"{id}""#));
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    fn turn(&mut self, text: &str) {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        assert_eq!(self.call("session/prompt", params)["stopReason"], "end_turn");
    }
}

/// Gives the folder of their programs.
fn install_adapters() -> PathBuf {
    let place = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers/adapters");
    fs::create_dir_all(&place).unwrap();
    fs::copy(Path::new(PEERS).join("adapters/package.json"), place.join("package.json")).unwrap();
    run(Command::new("npm").args(["install", "--omit=optional", "--ignore-scripts"]).current_dir(&place));
    place.join("node_modules/.bin")
}

/// The sum of a figure over a process and all that it has started, less the agent and what that has started.
fn sum_without_agent(pid: u32, agent: &Path, figure: fn(u32) -> f64) -> f64 {
    if fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| program == agent) {
        return 0.0;
    }
    figure(pid) + procfs::children(pid).into_iter().map(|child| sum_without_agent(child, agent, figure)).sum::<f64>()
}

fn front(rig: &Rig) {
    let adapters = install_adapters();
    for (cli, adapter) in [(Cli::Claude, "claude-agent-acp"), (Cli::Codex, "codex-acp")] {
        // acpx brings the Node that the adapters need.
        let bed = rig.bed.sibling().unwrap().with_cli(cli).unwrap().with_cli(Cli::Acpx).unwrap();
        let agent = bed.bin().join(cli.name()).canonicalize().unwrap();
        let command_of = |way| {
            let mut command = bed.command(if way == adapter { adapters.join(adapter) } else { TURNWISE.into() });
            if way != adapter {
                command.args(["acp", "--agent", cli.name()]);
            }
            command.env("CLAUDE_CODE_EXECUTABLE", &agent).env("CODEX_PATH", &agent).env("NO_BROWSER", "1");
            command
        };
        let ways = ["turnwise acp", adapter];
        compare(7, &ways, |way| {
            let start = Instant::now();
            let mut editor = Editor::open(&mut command_of(way), &bed.project());
            editor.turn(PROMPT);
            vec![
                ("first answer ms", ms_since(start)),
                ("later turn ms", median((0..LATER_TURNS).map(|_| timed(|| editor.turn(PROMPT))))),
                ("PSS MB", sum_without_agent(editor.peer.pid(), &agent, procfs::pss_mb)),
            ]
        });
        compare(1, &ways, |way| {
            let mut editor = Editor::open(&mut command_of(way), &bed.project());
            editor.turn(PROMPT);
            let pid = editor.peer.pid();
            let before = sum_without_agent(pid, &agent, procfs::cpu_ms);
            editor.turn(&long_answer(DELTAS));
            vec![("50,000 deltas, CPU ms", sum_without_agent(pid, &agent, procfs::cpu_ms) - before)]
        });
    }
}

fn agent(_: &Rig) {
    let bed = Testbed::new().unwrap().with_cli(Cli::OpenCode).unwrap();
    compare(3, &["turnwise session", "bare OpenCode"], |way| {
        let start = Instant::now();
        let mut turn: Box<dyn FnMut(&str)> = if way == "turnwise session" {
            let mut peer = Peer::start(bed.command(TURNWISE).args(["session", "--agent", "opencode", "--deltas"]));
            Box::new(move |text| peer.turn(text))
        } else {
            let mut editor = Editor::open(bed.command("opencode").arg("acp"), &bed.project());
            Box::new(move |text| editor.turn(text))
        };
        turn(PROMPT);
        vec![
            ("first answer ms", ms_since(start)),
            ("later turn ms", median((0..LATER_TURNS).map(|_| timed(|| turn(PROMPT))))),
            ("5,000 deltas ms", timed(|| turn(&long_answer(DELTAS / 10)))),
        ]
    });
}
