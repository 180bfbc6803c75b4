//! What holds only with `--agent codex`.

mod odd_lines;
mod requests;
mod startup;
mod tasks;
mod trust;
mod turns;

use std::process::Command;
use std::time::Duration;
use std::{fs, path::PathBuf};

use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

const RESTRICTED: &str = "--no-bypass-permissions";

fn codex_bed(delay: Duration) -> Testbed {
    testbed(Cli::Codex, delay)
}

fn codex(bed: &Testbed) -> Command {
    let mut command = agent_proxy(bed);
    command.args(["--agent", "codex"]);
    command
}

fn config_file(bed: &Testbed) -> PathBuf {
    bed.home().join(".codex/config.toml")
}

/// Appends to the user's settings, whose last table is the model provider's.
fn configure(bed: &Testbed, toml: &str) {
    fs::write(config_file(bed), fs::read_to_string(config_file(bed)).unwrap() + toml + "\n").unwrap();
}

/// A command that the model does not wait for.
fn in_background(command: &str) -> Step {
    Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 250}))
}

/// Only this model gives its subagent a task that the scripted model can read.
const SCRIPTABLE_SUBAGENTS: [&str; 2] = ["--model", "gpt-5.5"];

fn subagent(task: &str) -> Step {
    Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": task}))
}
