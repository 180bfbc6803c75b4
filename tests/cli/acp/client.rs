//! A small editor. It holds every message that it gets to the protocol's published schema.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use serde_json::{Value, json};
use turnwise::testkit::AcpSchema;

use crate::harness::{PATIENCE, Process, echo};

static SCHEMA: LazyLock<AcpSchema> = LazyLock::new(|| AcpSchema::load().unwrap());

pub struct Client {
    child: Child,
    stdin: Option<ChildStdin>,
    /// It holds no line, so an editor that takes none stops reading.
    lines: mpsc::Receiver<String>,
    cwd: PathBuf,
    methods: HashMap<u64, String>,
    /// The messages since the last [`forget`](Self::forget).
    pub seen: Vec<Value>,
}

impl Client {
    pub fn start(mut command: Command, cwd: PathBuf, capabilities: Value) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let stdin = child.stdin.take();
        let mut client = Self { child, stdin, lines, cwd, methods: HashMap::new(), seen: Vec::new() };
        client.succeed("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        client
    }

    pub fn process(&self) -> Process {
        Process::open(self.child.id()).unwrap()
    }

    pub fn write_line(&mut self, line: &str) {
        self.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        let id = self.methods.len() as u64 + 1;
        self.methods.insert(id, method.to_owned());
        self.write_line(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        id
    }

    pub fn respond(&mut self, request: &Value, result: Value) {
        self.write_line(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string());
    }

    pub fn cancel(&mut self, session: &str) {
        let params = json!({"sessionId": session});
        self.write_line(&json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}).to_string());
    }

    #[track_caller]
    pub fn read_until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.recv_timeout(PATIENCE);
            let line = line.unwrap_or_else(|error| panic!("{error}, after {:.6000}", json!(self.seen).to_string()));
            let message: Value = serde_json::from_str(&line).unwrap();
            self.validate(&message);
            self.seen.push(message.clone());
            if is_wanted(&message) {
                return message;
            }
        }
    }

    fn validate(&self, message: &Value) {
        let method = message["id"].as_u64().and_then(|id| self.methods.get(&id));
        let checked = match method.map(String::as_str) {
            _ if message.get("method").is_some() => SCHEMA.check_call(message),
            // Forking is not in the stable schema yet. Its result has the form of a new session's.
            Some("session/fork") => SCHEMA.check_reply("session/new", message),
            method => SCHEMA.check_reply(method.unwrap_or_default(), message),
        };
        checked.unwrap_or_else(|mismatch| panic!("{mismatch}"));
    }

    /// The response to this request. The agent must ask for nothing meanwhile.
    #[track_caller]
    pub fn reply_to(&mut self, id: u64) -> Value {
        let is_it = |message: &Value| message.get("method").is_none() && message["id"] == id;
        let is_request = |message: &Value| message.get("method").is_some() && message.get("id").is_some();
        let seen = self.seen.iter().find(|message| is_it(message)).cloned();
        let reply = seen.unwrap_or_else(|| self.read_until(|message| is_it(message) || is_request(message)));
        assert!(is_it(&reply), "{reply}");
        reply
    }

    #[track_caller]
    pub fn succeed(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut reply = self.reply_to(id);
        assert!(reply.get("error").is_none(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Gives the error's message.
    #[track_caller]
    pub fn fail(&mut self, method: &str, params: Value, code: i64) -> String {
        let id = self.begin(method, params);
        let reply = self.reply_to(id);
        assert_eq!(reply["error"]["code"], code, "{method}: {reply}");
        reply["error"]["message"].as_str().unwrap().to_owned()
    }

    /// The parameters that load, resume or fork this session.
    pub fn opening(&self, session: &str) -> Value {
        json!({"sessionId": session, "cwd": self.cwd, "mcpServers": []})
    }

    #[track_caller]
    pub fn new_session(&mut self) -> String {
        let result = self.succeed("session/new", json!({"cwd": self.cwd, "mcpServers": []}));
        result["sessionId"].as_str().unwrap().to_owned()
    }

    pub fn begin_prompt(&mut self, session: &str, text: &str) -> u64 {
        self.begin("session/prompt", prompt(session, text))
    }

    #[track_caller]
    pub fn expect_stop(&mut self, prompt: u64, reason: &str) {
        let reply = self.reply_to(prompt);
        assert_eq!(reply["result"]["stopReason"], reason, "{reply}");
    }

    /// Runs a prompt to a good end, and gives its answer.
    #[track_caller]
    pub fn ask(&mut self, session: &str, text: &str) -> String {
        self.forget();
        let id = self.begin_prompt(session, text);
        self.expect_stop(id, "end_turn");
        self.text("agent_message_chunk")
    }

    #[track_caller]
    pub fn echo(&mut self, session: &str, word: &str) {
        assert_eq!(self.ask(session, &echo(word)), word);
    }

    #[track_caller]
    pub fn request(&mut self, method: &str) -> Value {
        let message = self.read_until(|message| message.get("id").is_some());
        assert_eq!(message["method"], method, "{message}");
        message
    }

    /// Answers the next request for permission with its first option of this kind, and gives its call.
    #[track_caller]
    pub fn decide(&mut self, kind: &str) -> Value {
        let request = self.request("session/request_permission");
        let option = request["params"]["options"].as_array().unwrap().iter().find(|option| option["kind"] == kind);
        self.respond(&request, json!({"outcome": {"outcome": "selected", "optionId": option.unwrap()["optionId"]}}));
        request["params"]["toolCall"].clone()
    }

    /// Waits for such an update, unless it has come.
    #[track_caller]
    pub fn await_update(&mut self, is_wanted: impl Fn(&Value) -> bool) {
        if !self.seen.iter().any(|message| is_wanted(&message["params"]["update"])) {
            self.read_until(|message| is_wanted(&message["params"]["update"]));
        }
    }

    pub fn forget(&mut self) {
        self.seen.clear();
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.seen.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// The tool calls as an editor shows them, with all their updates.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls = Vec::from_iter(self.updates("tool_call").into_iter().cloned());
        for update in self.updates("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]).unwrap();
            call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }

    /// Closes stdin, and waits for the exit.
    pub fn quit(mut self) -> ExitStatus {
        self.stdin = None;
        self.process().wait_until_gone();
        self.child.wait().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stdin = None;
        _ = self.child.wait();
    }
}

pub fn prompt(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}
