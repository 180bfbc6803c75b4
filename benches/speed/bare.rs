//! The floors: each CLI driven with the least that works, and no library.

use std::{
    fs,
    io::{Read, Write},
    path::PathBuf,
    sync::mpsc,
    thread,
    time::Duration,
};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use serde_json::json;
use turnwise::testkit::{Cli, Testbed};

use crate::hosts::Peer;

/// A process that takes turns.
pub struct Session {
    pub peer: Peer,
    /// Codex's.
    thread: Option<serde_json::Value>,
}

impl Session {
    pub fn open(bed: &Testbed, cli: Cli, extra: &[&str]) -> Self {
        if cli == Cli::Claude {
            let flags = "-p --verbose --output-format stream-json --input-format stream-json --allowedTools Bash";
            let mut peer = Peer::start(bed.command("claude").args(flags.split(' ')).args(extra));
            peer.send(json!({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}));
            peer.skip_to(r#""control_response""#);
            return Self { peer, thread: None };
        }
        let mut peer = Peer::start(bed.command("codex").arg("app-server"));
        peer.send(json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "bare", "version": "0"}}}));
        peer.send(json!({"id": 2, "method": "thread/start", "params": {}}));
        let thread = peer.until(r#"{"id":2,"#)["result"]["thread"]["id"].take();
        Self { peer, thread: Some(thread) }
    }

    pub fn turn(&mut self, text: &str) {
        match &self.thread {
            None => {
                self.peer.send(json!({"type": "user", "message": {"role": "user", "content": text}}));
                self.peer.skip_to(r#""type":"result""#);
            }
            Some(thread) => {
                let params = json!({"threadId": thread, "input": [{"type": "text", "text": text}]});
                self.peer.send(json!({"id": 3, "method": "turn/start", "params": params}));
                self.peer.skip_to(r#""turn/completed""#);
            }
        }
    }
}

/// The TUI with an exact prompt and an end that the transcript confirms: the editor route, no hooks, no waits.
pub struct Tui {
    child: Box<dyn portable_pty::Child>,
    keys: Box<dyn Write + Send>,
    screen: mpsc::Receiver<Vec<u8>>,
    prompt_file: PathBuf,
    transcript: PathBuf,
    turns: usize,
}

impl Tui {
    pub fn open(bed: &Testbed) -> Self {
        let (id, prompt_file) = (uuid::Uuid::new_v4().to_string(), bed.tmp().join("floor-prompt"));
        let mut command = CommandBuilder::new(bed.bin().join("claude"));
        command.args(["--dangerously-skip-permissions", "--name", "floor", "--session-id", &id]);
        command.args(["--settings", r#"{"skipDangerousModePermissionPrompt":true}"#]);
        command.cwd(bed.project());
        command.env_clear();
        bed.env().into_iter().for_each(|(name, value)| command.env(name, value));
        command.env("CLAUDE_CODE_SANDBOXED", "1");
        command.env("VISUAL", format!("cp {}", prompt_file.display()));

        let pty = native_pty_system().openpty(PtySize { rows: 40, cols: 120, ..PtySize::default() }).unwrap();
        let (mut output, (drawn, screen)) = (pty.master.try_clone_reader().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(size @ 1..) = output.read(&mut buffer) {
                _ = drawn.send(buffer[..size].to_vec());
            }
        });
        let project = bed.project().to_string_lossy().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let transcript = bed.home().join(format!(".claude/projects/{project}/{id}.jsonl"));
        let (child, keys) = (pty.slave.spawn_command(command).unwrap(), pty.master.take_writer().unwrap());
        let mut tui = Self { child, keys, screen, prompt_file, transcript, turns: 0 };
        tui.wait_for("\x1b]7501;?");
        tui.keys.write_all(b"\x1b]7501;?\x07\x1b[?62;22c").unwrap();
        tui.wait_for("7501;state=idle");
        tui
    }

    fn wait_for(&mut self, mark: &str) {
        let mut seen = String::new();
        while !seen.contains(mark) {
            seen += &String::from_utf8_lossy(&self.screen.recv_timeout(Duration::from_secs(30)).unwrap());
        }
    }

    pub fn turn(&mut self, text: &str) {
        fs::write(&self.prompt_file, text).unwrap();
        self.screen.try_iter().for_each(drop);
        self.keys.write_all(b"\x07").unwrap();
        self.wait_for("\x1b[?2004h");
        self.keys.write_all(b"\x18\r").unwrap();
        self.turns += 1;
        while fs::read_to_string(&self.transcript).unwrap_or_default().matches(r#""turn_duration""#).count()
            < self.turns
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Tui {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
