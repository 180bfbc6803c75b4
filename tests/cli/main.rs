//! The `turnwise` command, on the real CLIs and the scripted model.

mod acp;
mod control;
mod endings;
mod fallback;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;
mod history;
mod inputs;
mod leftovers;
mod options;
mod pty;
mod session;
mod setup;
mod terminal;
mod wrapper;

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use turnwise::testkit::{Cli, Testbed, check};

const TURNWISE: &str = env!("CARGO_BIN_EXE_turnwise");
const AGENTS: [(Cli, &str); 3] = [(Cli::Claude, "claude"), (Cli::Codex, "codex"), (Cli::Codex, "codex-exec")];
const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {"größe": {"type": "integer"}},
  "required": ["größe"],
  "additionalProperties": false
}"#;

fn bed(cli: Cli) -> Testbed {
    harness::testbed(cli, harness::INSTANT)
}

/// `turnwise run`, with no terminal.
fn run(bed: &Testbed, args: &[&str]) -> Command {
    let mut command = bed.command(TURNWISE);
    command.arg("run").args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn ran(bed: &Testbed, args: &[&str]) -> Ran {
    fed(&mut run(bed, args), b"")
}

fn fed(command: &mut Command, stdin: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    Ran::from(child)
}

fn write(bed: &Testbed, name: &str, contents: impl AsRef<[u8]>) {
    std::fs::write(bed.project().join(name), contents).unwrap();
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    fn assert_answer(&self, answer: &str) {
        assert_eq!((self.code, &*self.stdout, &*self.stderr), (Some(0), &*format!("{answer}\n"), ""));
    }

    #[track_caller]
    fn assert_failure(&self, code: i32, words: &str) {
        assert!(self.code == Some(code) && self.stdout.is_empty() && self.stderr.contains(words), "{self:#?}");
    }

    /// The wire events on stdout, held to the protocol's invariants.
    #[track_caller]
    fn events(&self) -> Vec<Value> {
        let events = Vec::from_iter(self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()));
        check(&events).unwrap_or_else(|breach| panic!("{breach}: {self:#?}"));
        events
    }
}

#[test]
fn completions_know_the_flags_and_their_values() {
    let bed = Testbed::new().unwrap();
    for shell in ["bash", "zsh", "fish"] {
        let output = bed.command(TURNWISE).args(["completions", shell]).output().unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && script.contains("mcp-config") && script.contains("workspace-write"));
    }
}
