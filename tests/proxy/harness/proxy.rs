//! A client of the proxy. Every message that it reads goes through the invariant checker and the schema.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Instant;
use std::{mem, thread};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use turnwise::testkit::{Checker, Step, Testbed, script};

use super::stream::has;
use super::{PATIENCE, Process, Stream, assert_has, echo, text};

pub struct Proxy {
    pub process: Process,
    /// Everything read so far.
    pub stream: Stream,
    child: Child,
    lines: Receiver<String>,
    stderr: NamedTempFile,
    /// Absent if the stream is read from its middle.
    checker: Option<Checker>,
    /// A stored session goes on after its client, so its stream may end anywhere.
    is_stored: bool,
    last_ref: u32,
}

pub struct Ended {
    pub code: Option<i32>,
    pub stream: Stream,
}

impl Proxy {
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        // With no buffer, a test that is not waiting for a message is a client that is not reading.
        let (sender, lines) = sync_channel(0);
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let process = Process::open(child.id()).unwrap();
        let checker = Some(Checker::default());
        Self { process, stream: Stream::default(), child, lines, stderr, checker, is_stored: false, last_ref: 0 }
    }

    /// Spawns a client of a stored session. The invariants are checked unless it has `--from`.
    #[allow(dead_code, reason = "the store's tests use it")]
    pub fn spawn_stored(command: &mut Command) -> Self {
        let mut client = Self::spawn(command);
        client.is_stored = true;
        client.checker = command.get_args().all(|argument| argument != "--from").then(Checker::stored);
        client
    }

    /// Spawns the proxy and waits for `ready`.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut proxy = Self::spawn(command);
        proxy.wait_for(json!({"type": "ready"}));
        proxy
    }

    /// Expects a lone `error` and exit code 2 while stdin is still open, and gives the error's text.
    #[track_caller]
    pub fn startup_error(command: &mut Command) -> String {
        let mut proxy = Self::spawn(command);
        let first = proxy.wait_for(json!({"seq": 1}));
        assert_has(&first, json!({"type": "error"}));
        assert!(first["code"].is_string(), "{first}");
        assert_eq!(proxy.wait_for_exit().code, Some(2), "{first}");
        text(&first["error"]).into()
    }

    pub fn ready(&self) -> &Value {
        self.stream.only("ready")
    }

    pub fn session_id(&self) -> String {
        text(&self.ready()["session_id"]).into()
    }

    /// The proxy's only child.
    #[track_caller]
    pub fn keeper(&self) -> Process {
        let [keeper] = self.process.children().try_into().expect("the keeper should be the only child");
        keeper
    }

    /// The keeper's oldest child. Any others are orphans.
    #[track_caller]
    pub fn agent(&self) -> Process {
        self.keeper().children().into_iter().min_by_key(Process::start_time).expect("the agent should be running")
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send(&mut self, command: Value) {
        self.write(format!("{command}\n"));
    }

    /// Sends a command under a fresh `ref` and gives its reply.
    #[track_caller]
    pub fn ask(&mut self, mut command: Value) -> Value {
        self.last_ref += 1;
        let token = format!("ref-{}-{}", self.process.pid, self.last_ref);
        command["ref"] = token.as_str().into();
        self.send(command);
        self.wait_for(json!({"ref": token}))
    }

    /// Gives the id of the new turn.
    #[track_caller]
    pub fn submit(&mut self, prompt: &str) -> String {
        let ack = self.ask(json!({"type": "submit", "text": prompt}));
        assert_has(&ack, json!({"type": "ack", "turn": {"kind": "user"}}));
        text(&ack["turn"]["id"]).into()
    }

    #[track_caller]
    pub fn cancel(&mut self, turn: &str) {
        assert_has(&self.ask(json!({"type": "cancel", "turn": turn})), json!({"type": "ack", "turn": {"id": turn}}));
    }

    #[track_caller]
    pub fn status(&mut self) -> Value {
        self.ask(json!({"type": "status"}))
    }

    /// The first message that has the pattern's fields, whether it was read before or is yet to come.
    #[track_caller]
    pub fn wait_for(&mut self, pattern: Value) -> Value {
        let deadline = Instant::now() + PATIENCE;
        let mut searched = 0;
        loop {
            if let Some(message) = self.stream.0[searched..].iter().find(|message| has(message, &pattern)) {
                return message.clone();
            }
            searched = self.stream.0.len();
            if let Err(error) = self.read(deadline) {
                panic!("no message with {pattern}: {error}");
            }
        }
    }

    #[track_caller]
    pub fn wait_in(&mut self, turn: &str, kind: &str) -> Value {
        self.wait_for(json!({"type": kind, "turn": {"id": turn}}))
    }

    /// Waits for the end of a turn and gives its messages.
    #[track_caller]
    pub fn turn(&mut self, id: &str) -> Stream {
        self.wait_in(id, "turn_end");
        self.stream.matching(&json!({"turn": {"id": id}}))
    }

    #[track_caller]
    pub fn run(&mut self, prompt: &str) -> Stream {
        let id = self.submit(prompt);
        self.turn(&id)
    }

    /// Runs a turn that must hold its own answer and nothing left over from an earlier one. Gives its prompt.
    #[track_caller]
    pub fn assert_next_turn_is_clean(&mut self) -> String {
        let answer = format!("clean-{}", self.last_ref);
        let turn = self.run(&echo(&answer));
        assert_eq!(turn.types(), ["ack", "turn_start", "text", "turn_end"]);
        turn.assert_answered(&answer);
        echo(&answer)
    }

    /// Begins a turn that the model never answers, and cancels it once the model has the prompt.
    #[track_caller]
    pub fn assert_cancels_a_waiting_turn(&mut self, bed: &Testbed) {
        let prompt = script([Step::say("never").held(super::FOREVER)]);
        let id = self.submit(&prompt);
        super::request_for(bed, &prompt);
        self.cancel(&id);
        self.turn(&id).assert_end(json!({"outcome": "cancelled"}));
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Reads to the end of stdout, which no other process may hold open.
    #[track_caller]
    pub fn wait_for_exit(mut self) -> Ended {
        let code = self.drain();
        if let Some(checker) = self.checker.take().filter(|_| !self.is_stored) {
            checker.finish().unwrap();
        }
        Ended { code, stream: mem::take(&mut self.stream) }
    }

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.close_stdin();
        self.wait_for_exit()
    }

    /// Finishes an ordinary session: exit code 0, no `error` but replies, and no turn ended by a timer.
    #[track_caller]
    pub fn finish_cleanly(self) -> Stream {
        let Ended { code, stream } = self.finish();
        assert_eq!(code, Some(0), "after\n{stream}");
        assert!(stream.all("error").iter().all(|error| error.get("ref").is_some()), "an error in\n{stream}");
        let by_timer = |end: &&Value| text(&end["basis"]).starts_with("fallback:");
        assert!(!stream.all("turn_end").iter().any(by_timer), "a fallback in\n{stream}");
        stream
    }

    /// SIGKILL. The stream is checked as far as it goes.
    #[track_caller]
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        assert_eq!(self.drain(), None);
    }

    #[track_caller]
    fn drain(&mut self) -> Option<i32> {
        let deadline = Instant::now() + PATIENCE;
        let end = loop {
            if let Err(end) = self.read(deadline) {
                break end;
            }
        };
        assert_eq!(end, RecvTimeoutError::Disconnected, "stdout is still open");
        self.process.wait_until_gone();
        assert_eq!(fs::read_to_string(&self.stderr).unwrap(), "", "stderr should be quiet");
        self.child.wait().unwrap().code()
    }

    #[track_caller]
    fn read(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        let message = serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
        assert!(EVENT_SCHEMA.is_valid(&message), "the schema does not allow {message}");
        let is_outside_the_stream = self.is_stored && message["seq"] == 0;
        let checker = self.checker.as_mut().filter(|_| !is_outside_the_stream);
        let verdict = checker.map_or(Ok(()), |checker| checker.push(&message));
        self.stream.0.push(message);
        verdict.unwrap();
        Ok(())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the stream so far:\n{}stderr: {:?}", self.stream, fs::read_to_string(&self.stderr));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

static EVENT_SCHEMA: std::sync::LazyLock<jsonschema::Validator> = std::sync::LazyLock::new(|| {
    let schema = json!({"$ref": "#/$defs/Event", "$defs": turnwise::messages::wire_schema()["$defs"]});
    jsonschema::validator_for(&schema).unwrap()
});
