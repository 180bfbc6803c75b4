//! Text on the stdin of `turnwise run` follows the prompt.

use std::{fs, io::Write};

use crate::{harness::request_for, *};

const DIFF: &str = "--- a/notes\n-quince\r\n+quince";

#[test]
fn text_on_a_pipe_follows_the_prompt_with_its_own_line_breaks() {
    for (agent, name) in Agent::HEADLESS.into_iter().zip(["claude", "codex", "codex-exec"]) {
        let (bed, _) = agent.start();
        let mut run = turnwise_run(&bed, &["--agent", name, "Review."]).stdin(Stdio::piped()).spawn().unwrap();
        run.stdin.take().unwrap().write_all(DIFF.as_bytes()).unwrap();
        assert!(run.wait_with_output().unwrap().status.success());
        request_for(&bed, &format!("Review.\n{DIFF}"));
    }
}

#[test]
fn a_file_is_read_unless_a_flag_leaves_it_alone() {
    let (bed, _) = Agent::Claude.start();
    let path = bed.tmp().join("lines");
    fs::write(&path, "next line").unwrap();
    // Both runs share its position, so the second finds only what the first has left.
    let file = fs::File::open(path).unwrap();
    for (args, prompt) in [(&["--no-stdin", "First."][..], "First."), (&["Second."], "Second.\nnext line")] {
        assert!(turnwise_run(&bed, args).stdin(file.try_clone().unwrap()).output().unwrap().status.success());
        request_for(&bed, prompt);
    }
}

#[test]
fn a_silent_pipe_gives_a_warning_and_the_run_goes_on() {
    let (bed, _) = Agent::Claude.start();
    let mut run = turnwise_run(&bed, &["hi"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = run.stdin.take();
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"OK\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("nothing came on stdin"));
}

#[test]
fn piped_bytes_that_are_no_text_are_refused() {
    let (bed, _) = Agent::Claude.start();
    let mut run = turnwise_run(&bed, &["Look."]).stdin(Stdio::piped()).spawn().unwrap();
    run.stdin.take().unwrap().write_all(b"\x89PNG\0").unwrap();
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("stdin: line 1 is not UTF-8 text"));
}
