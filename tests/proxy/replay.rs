//! `turnwise replay`, on transcripts that the real Claude has just written.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Output,
};

use serde_json::{Value, json};
use turnwise::testkit::{self, Step, Testbed, script};

use crate::harness::*;

fn replay(bed: &Testbed, file: &Path, flags: &[&str]) -> Output {
    bed.command(env!("CARGO_BIN_EXE_turnwise")).arg("replay").arg(file).args(flags).output().unwrap()
}

fn stream(output: &Output) -> Stream {
    let messages: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    testkit::check(&messages).unwrap();
    Stream(messages)
}

fn transcript(bed: &Testbed, session_id: &str) -> PathBuf {
    let projects = fs::read_dir(bed.home().join(".claude/projects")).unwrap();
    let mut files = projects.map(|project| project.unwrap().path().join(format!("{session_id}.jsonl")));
    files.find(|file| file.exists()).unwrap()
}

/// The events that a replay of this conversation makes.
pub fn replayed(bed: &Testbed, session_id: &str) -> Stream {
    stream(&replay(bed, &transcript(bed, session_id), &[]))
}

#[test]
fn a_replay_tells_what_the_live_session_told() {
    let (bed, gate) = (claude_bed(INSTANT), Fifo::new());
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.run(&script([background_bash(&gate.waiter()), Step::say("launched"), Step::say("woken")]));
    let file = transcript(&bed, &proxy.session_id());
    let undrained = replay(&bed, &file, &["--assert-drained"]);
    assert_eq!(undrained.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&undrained.stderr).contains(r#""background":1"#));
    assert_has(stream(&undrained).only("task_end"), json!({"status": "failed"}));
    assert_eq!(replay(&bed, &file, &[]).status.code(), Some(0));

    gate.release();
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
    proxy.run(&script([Step::http_error(400, "invalid_request_error", "no")]));
    proxy.run(&echo("last"));
    let live = proxy.finish_cleanly();

    let output = replay(&bed, &file, &["--assert-drained"]);
    let replayed = stream(&output);
    assert_eq!((output.status.code(), replayed.types(), replayed.said()), (Some(0), live.types(), live.said()));
    for (replayed, live) in replayed.all("turn_end").into_iter().zip(live.all("turn_end")) {
        assert_has(replayed, json!({"turn": live["turn"], "basis": live["basis"], "usage": live["usage"]}));
    }

    // As an editor on Windows would save it.
    let resaved = bed.tmp().join(file.file_name().unwrap());
    fs::write(&resaved, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().trim_end().replace('\n', "\r\n\r\n")))
        .unwrap();
    assert_eq!(replay(&bed, &resaved, &[]).stdout, output.stdout);
    let quiet = replay(&bed, &file, &["--quiet", "--assert-drained"]);
    assert_eq!((quiet.status.code(), quiet.stdout), (Some(0), Vec::new()));
}

#[test]
fn what_is_no_transcript_is_an_error() {
    let bed = Testbed::new().unwrap();
    fs::write(bed.project().join("notes.txt"), "not\njson\n").unwrap();
    for (name, cause) in [("notes.txt", "not a Claude Code transcript"), ("missing.jsonl", "No such file")] {
        let output = replay(&bed, name.as_ref(), &["--quiet"]);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(name) && stderr.contains(cause), "{stderr}");
    }
}
