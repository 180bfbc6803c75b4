//! A host is killed while its policy decides. The host is this test's own program, run again.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::{is_alive, pool::agents, wait_until_gone};

/// In the host's process, it names the file that the model tries to make.
const FILE_TO_MAKE: &str = "FILE_TO_MAKE";
const IS_DECIDING: &str = "the policy is deciding for ";

on_both!(the_tool_does_not_run);

async fn the_tool_does_not_run(setup: Setup) {
    if let Some(file) = env::var_os(FILE_TO_MAKE) {
        return be_the_host(setup, Path::new(&file)).await;
    }
    let test_name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &test_name, "--nocapture"]).stdout(Stdio::piped());
    // A killed host cannot remove its testbed, so that is put inside this one.
    command.env("TMPDIR", setup.bed.tmp()).env(FILE_TO_MAKE, setup.bed.project().join("made"));
    let mut host = command.spawn().unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines().map(Result::unwrap);
    let agent = lines.find_map(|line| line.split_once(IS_DECIDING)?.1.parse().ok());
    let agent: u32 = agent.expect("the policy was never called");
    let keeper = parent_of(agent);

    // The keeper would kill the agent before that could show what it does with a call that gets no answer.
    signal(keeper, Signal::STOP);
    host.kill().unwrap();
    host.wait().unwrap();
    wait_until_gone(agent);
    if is_alive(keeper) {
        signal(keeper, Signal::CONT);
    }
    wait_until_gone(keeper);
    assert!(!setup.has_file("made"));
}

async fn be_the_host(setup: Setup, file: &Path) {
    let (asked, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let request = setup.bypassing_session().policy(move |_| {
        asked.send(()).unwrap();
        pending()
    });
    let client = Client::open(request).await;
    let agent = agents(&setup.bed, "").into_iter().min().unwrap();
    client.submit([setup.command(&format!("touch '{}'", file.display()))]).await;
    questions.recv().await.unwrap();
    println!("{IS_DECIDING}{agent}");
    pending().await
}

fn parent_of(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

fn signal(pid: u32, signal: Signal) {
    _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}
