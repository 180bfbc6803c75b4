//! Any lines from an editor to the ACP front. Each request must get one reply, and each line of output must be JSON-RPC.
//!
//! The front takes over stdin and stdout, so one connection serves every input. `$S` stands for the newest session's id.

#![no_main]

use std::{
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write},
    path::Path,
    sync::{LazyLock, Mutex},
    thread,
    time::Instant,
};

use serde_json::{Value, json};
use turnwise::{
    Driver, Fault, Options, PoolOptions,
    dialects::{Dialect, Effects, History, Input, Launch, Plan, Provider, Site},
    messages::{Action, Basis, Content, Ending, ErrorCode, Feature, Features, Observation},
};

/// An agent that repeats each prompt. Its process does nothing, and it starts none of the editor's MCP servers.
#[derive(Default)]
struct Echo {
    resumed: Option<String>,
}

impl Provider for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn program(&self) -> &Path {
        Path::new("cat")
    }

    fn install_hint(&self) -> &str {
        "install coreutils"
    }

    fn features(&self) -> Features {
        use Feature::*;
        [Resume, Fork, Images, McpServers, ExtraDirs, AppendSystemPrompt, Model, Effort, PermissionMode, Configure]
            .into()
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        let resumed = match &options.history {
            History::Resume(id) if !options.fork => Some(id.clone()),
            _ => None,
        };
        Ok(Plan { launch: Launch { env: site.env, ..Launch::default() }, dialect: Box::new(Echo { resumed }) })
    }
}

impl Dialect for Echo {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match input {
            Input::Started { pid } => {
                let session_id = self.resumed.take().unwrap_or_else(|| pid.to_string());
                effects.observe(Observation::Ready { session_id, project_trusted: false });
            }
            Input::Exited(_) => effects.observe(Observation::Failed(Fault::new(ErrorCode::AgentExited, "cat exited"))),
            _ => {}
        }
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => {
                effects.observe(Observation::PromptAccepted(ticket));
                effects.observe(Observation::Content(Content::Text(prompt.text)));
                effects.observe(Observation::TurnEnded(Ending::success(Basis("marker:echo"))));
            }
            Action::Configure(_) => effects.observe(Observation::Configured(Ok(None))),
            _ => {}
        }
    }
}

struct Editor {
    to_front: PipeWriter,
    from_front: BufReader<PipeReader>,
    last_request: u64,
    /// The sessions to close, which include those of lines that the front can read and we cannot.
    sessions: Vec<Value>,
}

impl Editor {
    fn start() -> Self {
        assert!(std::env::var_os("XDG_STATE_HOME").is_some(), "set XDG_STATE_HOME to a throwaway folder");
        let (stdin, to_front) = io::pipe().unwrap();
        let (from_front, stdout) = io::pipe().unwrap();
        rustix::stdio::dup2_stdin(stdin).unwrap();
        rustix::stdio::dup2_stdout(stdout).unwrap();
        let driver = Driver::new(Echo::default()).unwrap();
        thread::spawn(move || {
            // A fork that has had no prompt keeps its agent, so the pool has room for more than one input can open.
            let limits = PoolOptions { max_agents: 128, ..PoolOptions::default() };
            let end = turnwise::acp::serve(driver, Options::default(), limits);
            panic!("the connection has ended: {end:?}");
        });
        Self { to_front, from_front: BufReader::new(from_front), last_request: 0, sessions: Vec::new() }
    }

    fn write(&mut self, line: &[u8]) {
        self.to_front.write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// Sends a request under an id of our own. A reply that never comes is the fuzzer's timeout.
    fn ask(&mut self, mut request: Value) -> Value {
        self.last_request += 1;
        request["id"] = json!(format!("editor's request {}", self.last_request));
        self.write(request.to_string().as_bytes());
        for line in (&mut self.from_front).lines() {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let parts = ["method", "result", "error"].into_iter().filter(|part| message.get(part).is_some());
            assert!(message["jsonrpc"] == "2.0" && parts.count() == 1, "{message}");
            self.sessions.extend(message.pointer("/result/sessionId").cloned());
            if message["id"].as_str().is_some_and(|id| id.starts_with("editor's request")) {
                assert_eq!(message["id"], request["id"], "a request was answered twice");
                return message;
            }
        }
        panic!("the front has closed its output");
    }
}

static EDITOR: LazyLock<Mutex<Editor>> = LazyLock::new(|| Mutex::new(Editor::start()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut editor = EDITOR.lock().unwrap();
    for line in bytes.split(|byte| *byte == b'\n') {
        match serde_json::from_slice::<Value>(line) {
            Ok(mut request) if request["method"].is_string() && request.get("id").is_some() => {
                if let Some(session) = request.pointer_mut("/params/sessionId").filter(|session| **session == "$S") {
                    *session = editor.sessions.last().cloned().unwrap_or_default();
                }
                let named = request["params"].get("sessionId").cloned();
                let reply = editor.ask(request);
                if reply.get("result").is_some_and(|result| result.get("sessionId").is_none()) {
                    editor.sessions.extend(named);
                }
            }
            _ => editor.write(line),
        }
    }
    while let Some(session) = editor.sessions.pop() {
        editor.ask(json!({"jsonrpc": "2.0", "method": "session/close", "params": {"sessionId": session}}));
    }
    // The connection still serves, and has taken every line.
    let reply = editor.ask(json!({"jsonrpc": "2.0", "method": "initialize", "params": {"protocolVersion": 1}}));
    assert_eq!(reply["result"]["protocolVersion"], 1);
});
