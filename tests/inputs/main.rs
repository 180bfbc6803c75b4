//! What users hand in, on the real CLIs: each part of it is honoured, or refused by name.

mod errors;
mod features;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;
mod images;
mod manual;
mod mcp_servers;
mod piped_text;
mod requests;
mod schemas;
mod strict_form;
mod subagents;

use std::process::{Command, Stdio};

use turnwise::{
    Claude, Codex, Driver, ForRun, Request, RunErrorKind,
    testkit::{Cli, Testbed},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Agent {
    Claude,
    ClaudeTui,
    Codex,
    CodexExec,
}

impl Agent {
    const HEADLESS: [Self; 3] = [Self::Claude, Self::Codex, Self::CodexExec];
    const CLAUDES: [Self; 2] = [Self::Claude, Self::ClaudeTui];
    const CODEXES: [Self; 2] = [Self::Codex, Self::CodexExec];

    fn start(self) -> (Testbed, Driver) {
        let cli = if Self::CLAUDES.contains(&self) { Cli::Claude } else { Cli::Codex };
        let bed = Testbed::new().unwrap().with_cli(cli).unwrap();
        let driver = match self {
            Self::Claude => bed.driver(Claude::on_path()),
            Self::ClaudeTui => bed.driver(Claude::on_path().tui()),
            Self::Codex => bed.driver(Codex::on_path()),
            Self::CodexExec => bed.driver(Codex::on_path().exec()),
        };
        (bed, driver.unwrap())
    }
}

async fn assert_refused<T: std::fmt::Debug>(request: Request<ForRun<T>>, words: &str) {
    let error = request.stream().await.unwrap_err();
    assert!(error.kind == RunErrorKind::Refused && error.message.contains(words), "not {words}: {error:?}");
}

fn turnwise_run(bed: &Testbed, args: &[&str]) -> Command {
    let mut command = bed.command(env!("CARGO_BIN_EXE_turnwise"));
    command.arg("run").args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The body of the model's last request for a turn.
fn last_request(bed: &Testbed) -> serde_json::Value {
    bed.model().requests().iter().rfind(|request| !request.tools().is_empty()).unwrap().body.clone()
}
