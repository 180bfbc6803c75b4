//! One session's client: a `turnwise session` process that is killed and started again.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread,
};

use rand::{Rng, rngs::StdRng};
use serde_json::{Value, json};
use turnwise::testkit::{Step, script};

use super::{Chaos, moment};
use crate::{
    harness::{PATIENCE, Stream, text},
    rig::shell_step,
};

/// What a session's client has sent and seen.
#[derive(Default)]
pub struct Record {
    pub key: String,
    pub prompts: Vec<Prompt>,
    /// By `seq`.
    pub seen: BTreeMap<u64, Value>,
}

pub struct Prompt {
    /// It is the command's `ref`, the answer, and the name of the file that the tool writes.
    pub mark: String,
    pub has_tool: bool,
    /// One with a key is sent again until it is acknowledged. Any other is sent once, and may be lost with its client.
    pub has_key: bool,
    command: Value,
}

pub struct Client<'a> {
    chaos: &'a Chaos,
    random: StdRng,
    record: Record,
    process: ClientProcess,
    /// The marks of the prompts whose `ack` is awaited.
    unacknowledged: BTreeSet<String>,
    open_turns: BTreeSet<String>,
}

impl<'a> Client<'a> {
    pub fn new(chaos: &'a Chaos, key: String, random: StdRng) -> Self {
        let process = ClientProcess::spawn(chaos, &key, 1);
        let record = Record { key, ..Record::default() };
        Self { chaos, random, record, process, unacknowledged: BTreeSet::new(), open_turns: BTreeSet::new() }
    }

    /// Returns once this many turns have ended.
    pub fn drive(mut self, turns: u64) -> Record {
        loop {
            let ended = self.record.seen.values().filter(|event| event["type"] == "turn_end").count();
            let open = self.unacknowledged.len() + self.open_turns.len();
            let turns_left = (turns as usize).saturating_sub(ended + open);
            if turns_left > 0 && open < self.random.gen_range(1..4) {
                // Commands are applied in order, so the `ack` of the last one settles the fate of all.
                let has_key = turns_left == 1 || self.random.r#gen();
                self.submit(has_key);
            } else if open > 0 {
                self.read();
            } else {
                return self.record;
            }
        }
    }

    fn submit(&mut self, has_key: bool) {
        let mark = format!("mark-{}-{}-", self.record.key, self.record.prompts.len());
        let has_tool = self.random.gen_ratio(1, 3);
        let file = self.chaos.tool_runs.path().join(&mark);
        let tool = shell_step(self.chaos.site.cli, &format!("echo >>{file:?}; sleep 0.1"));
        let answer = Step::say(&mark).delayed(moment(&mut self.random, 300));
        let mut command = json!({"type": "submit", "ref": mark});
        command["text"] = script(has_tool.then_some(tool).into_iter().chain([answer])).into();
        if has_key {
            command["key"] = mark.as_str().into();
        }
        self.process.send(&command);
        self.unacknowledged.insert(mark.clone());
        self.record.prompts.push(Prompt { mark, has_tool, has_key, command });
        if self.random.gen_ratio(1, 12) {
            thread::sleep(moment(&mut self.random, 15));
            self.chaos.count("KillClient");
            self.restart();
        }
    }

    fn read(&mut self) {
        let event = match self.process.events.recv_timeout(2 * PATIENCE) {
            Ok(event) if event["seq"] != 0 && event["code"] != "store" => event,
            Err(RecvTimeoutError::Timeout) => {
                panic!("{} hangs after\n{}", self.record.key, Stream(self.record.seen.values().cloned().collect()))
            }
            failure => {
                // A process that starts during an outage gives up after a few seconds.
                let is_about_the_store = failure.as_ref().is_ok_and(|error| error["code"] == "store");
                assert!(is_about_the_store, "the client of {} has failed: {failure:?}", self.record.key);
                self.chaos.count("clients that gave up");
                return self.restart();
            }
        };
        if let Some(earlier) = self.record.seen.insert(event["seq"].as_u64().unwrap(), event.clone()) {
            return assert_eq!(earlier, event, "an event has changed");
        }
        if let Some(mark) = event["ref"].as_str() {
            assert_eq!(event["type"], "ack", "{event}");
            self.unacknowledged.remove(mark);
            if event["repeated"] != true {
                self.open_turns.insert(text(&event["turn"]["id"]).to_owned());
            }
        }
        if event["type"] == "turn_end" {
            self.open_turns.remove(text(&event["turn"]["id"]));
        }
    }

    fn restart(&mut self) {
        let next_seq = self.record.seen.keys().next_back().map_or(1, |seq| seq + 1);
        self.process.kill();
        self.process = ClientProcess::spawn(self.chaos, &self.record.key, self.random.gen_range(1..=next_seq));
        for prompt in &self.record.prompts {
            if !prompt.has_key {
                self.unacknowledged.remove(&prompt.mark);
            } else if self.unacknowledged.contains(&prompt.mark) {
                self.process.send(&prompt.command);
            }
        }
    }
}

/// Dropping it kills it.
struct ClientProcess {
    child: Child,
    events: Receiver<Value>,
}

impl ClientProcess {
    fn spawn(chaos: &Chaos, key: &str, from: u64) -> Self {
        let mut command = chaos.site.client_command(key);
        if let Some(relay) = &chaos.clients_relay {
            command.env("TURNWISE_STORE", &relay.url);
        }
        command.args(["--from", &from.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, events) = channel();
        // The last line of a killed process can be cut short.
        let mut parsed = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        thread::spawn(move || parsed.try_for_each(|event| sender.send(event)));
        Self { child, events }
    }

    /// That the process has ended shows when it is read.
    fn send(&mut self, command: &Value) {
        _ = self.child.stdin.as_ref().unwrap().write_all(format!("{command}\n").as_bytes());
    }

    fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for ClientProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
