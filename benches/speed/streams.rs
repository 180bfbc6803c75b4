//! Deltas as a real agent writes them: a few at a time.

use std::process::Stdio;

use serde_json::{Value, json};
use turnwise::testkit::{Step, script};

use crate::{
    Scenario,
    fake::unix_microseconds,
    figures::{compare, percentile},
    hosts::{Host, PROMPT, PROXY, Peer, Rig},
    procfs,
};

pub const SCENARIOS: &[Scenario] = &[("real-deltas", real_deltas), ("many-streams", many_streams)];
pub const DELTAS: usize = 50_000;
const CLAUDE_FLAGS: &str =
    "-p --verbose --output-format stream-json --input-format stream-json --include-partial-messages";

pub fn long_answer(deltas: usize) -> String {
    script([Step::say("ab ").repeated(deltas, std::time::Duration::ZERO)])
}

/// One session whose deltas pass through `agent-proxy`, or through `cat` from the bare agent.
struct Relay {
    peer: Peer,
    /// The bare agent, which `cat` reads.
    agent: Option<std::process::Child>,
}

impl Relay {
    fn start(rig: &Rig, way: &str, agent: &std::path::Path) -> Self {
        let mut relay = if way == "cat" {
            let mut command = rig.bed.command(agent);
            command.args(CLAUDE_FLAGS.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut agent = command.spawn().unwrap();
            let peer = Peer::reading(&mut rig.bed.command("cat"), agent.stdout.take().unwrap().into());
            Self { peer, agent: Some(agent) }
        } else {
            let mut command = rig.bed.command(PROXY);
            command.args(["--agent", "claude-headless", "--deltas"]).env("AGENTPROXY_CLAUDE_BIN", agent);
            Self { peer: Peer::start(&mut command), agent: None }
        };
        relay.submit(PROMPT);
        relay.wait_for_end();
        relay
    }

    fn submit(&mut self, text: &str) {
        match &self.agent {
            Some(agent) => {
                let line = format!("{}\n", json!({"type": "user", "message": {"role": "user", "content": text}}));
                std::io::Write::write_all(&mut agent.stdin.as_ref().unwrap(), line.as_bytes()).unwrap();
            }
            None => self.peer.send(json!({"type": "submit", "text": text})),
        }
    }

    fn wait_for_end(&mut self) {
        self.peer.skip_to(if self.agent.is_some() { r#""type":"result""# } else { r#""type":"turn_end""# });
    }

    /// How long ago the fake wrote the next delta, in ms.
    fn next_delay(&mut self) -> f64 {
        let line = self.peer.until("text_delta");
        let written = line.pointer("/event/delta/text").unwrap_or(&line["text"]);
        (unix_microseconds() - written.as_str().unwrap().parse::<u64>().unwrap()) as f64 / 1e3
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(agent) = &mut self.agent {
            _ = agent.wait();
        }
    }
}

fn real_deltas(rig: &Rig) {
    const PACED: usize = 3000;
    let ways = ["agent-proxy", "cat"];
    compare(5, &ways, |way| {
        let mut relay = Relay::start(rig, way, &rig.bed.bin().join("claude"));
        let before = procfs::cpu_ms(relay.peer.pid());
        relay.submit(&long_answer(DELTAS));
        relay.wait_for_end();
        assert!(relay.peer.lines_read > DELTAS);
        vec![("Claude, CPU ms", procfs::cpu_ms(relay.peer.pid()) - before)]
    });
    compare(3, &ways, |way| {
        let mut relay = Relay::start(rig, way, &rig.fake);
        relay.submit(&format!("PACED {PACED} EVERY 100"));
        let delays = Vec::from_iter((0..PACED).map(|_| relay.next_delay()));
        relay.wait_for_end();
        vec![("fake, median delay ms", percentile(delays.clone(), 50)), ("99th percentile", percentile(delays, 99))]
    });
}

/// 200 sessions on the fake, each of which streams 50 deltas a second for 5 s.
fn many_streams(rig: &Rig) {
    const SESSIONS: usize = 200;
    const DELTAS_IN_A_SESSION: usize = 250;
    let hosts = [Host::Ours, Host::TypeScript];
    rig.prepare(&hosts);
    compare(3, &hosts, |host| {
        let prompt = format!("PACED {DELTAS_IN_A_SESSION} EVERY 20000");
        let report = rig.host(host, "streams", &rig.fake, &prompt, SESSIONS).report();
        let delays = Vec::from_iter(report["delay_ms"].as_array().unwrap().iter().filter_map(Value::as_f64));
        assert_eq!(delays.len(), SESSIONS * DELTAS_IN_A_SESSION);
        vec![("host CPU ms", report["cpu_ms"].as_f64().unwrap()), ("99th percentile delay ms", percentile(delays, 99))]
    });
}
