//! The host, which is `turnwise run`, is killed while a tool runs.

use std::process::Stdio;

use turnwise::testkit::script;

use super::setup::{EndlessCommand, Setup};
use crate::support::{processes, wait_until_gone};

pub async fn nothing_survives_the_hosts_sigkill(setup: &Setup) {
    let mut endless = EndlessCommand::add_to(&setup.bed);
    let mut command = setup.bed.command(env!("CARGO_BIN_EXE_turnwise"));
    command.args(["run", "--agent", setup.agent.cli.name(), "--bypass-permissions", "--trust", "--bin"]);
    command.arg(&setup.program).arg(script([setup.run(EndlessCommand::NAME)]));
    let mut host = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

    let tool = endless.started().await;
    let mut family = processes(&setup.bed, "");
    assert!(family.iter().any(|process| ![host.id(), tool].contains(process)), "no agent is among {family:?}");
    // The tool may be in the middle of its `exec`, when it shows no environment.
    family.push(tool);
    host.kill().unwrap();
    host.wait().unwrap();
    for process in family {
        wait_until_gone(process);
    }
}
