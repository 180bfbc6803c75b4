//! What a run waits for, what it names as stopped, and which answer it keeps.

use serde_json::json;
use turnwise::{
    EventKind, Progress, RunErrorKind,
    testkit::{Cli, Step, script},
};

use crate::{harness::*, run};

#[tokio::test]
async fn a_command_that_outlasts_its_timeout_holds_the_run() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    let build = Step::tool("Bash", json!({"command": format!("{}; touch built", gate.waiter()), "timeout": 500}));
    let prompt = script([build, Step::say("building"), Step::say("built")]);
    let mut stream = run(&bed, prompt).bypass_permissions().stream().await.unwrap();
    loop {
        let Some(Progress::Event(event)) = stream.next().await else { panic!("no turn ended") };
        if let EventKind::TurnEnd(end) = event.kind {
            assert_eq!(end.awaited.len(), 1);
            break;
        }
    }
    gate.release();
    assert_eq!(stream.verdict().await.unwrap().text, "built");
    assert!(bed.project().join("built").exists());
}

#[test]
fn what_the_end_of_a_run_stops_is_named() {
    let session = Step::tool("exec_command", json!({"cmd": "tail -f /dev/null", "yield_time_ms": 250}));
    let daemon = bash("(setsid tail -f /dev/null >/dev/null 2>&1 &); sleep 0.2");
    for (cli, step) in
        [(Cli::Claude, background_bash("tail -f /dev/null")), (Cli::Codex, session), (Cli::Claude, daemon)]
    {
        let bed = testbed(cli, INSTANT);
        let mut command = bed.command(env!("CARGO_BIN_EXE_turnwise"));
        command.args(["run", "--bypass-permissions", "--agent", cli.name(), &script([step, Step::say("serving")])]);
        let output = command.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && output.stdout == b"serving\n", "{stderr}");
        assert!(stderr.lines().any(|line| line.contains("stopped a") && line.contains("tail -f")), "{cli:?}: {stderr}");
    }
}

#[tokio::test]
async fn an_answer_before_the_last_tool_is_kept() {
    let bed = claude_bed(INSTANT);
    let answer = Step::say("seven").and_tool("Bash", json!({"command": "true"}));
    let verdict = run(&bed, script([answer, Step::say(""), Step::say(""), Step::say("")])).await.unwrap();
    assert_eq!((verdict.text.as_str(), verdict.failure), ("seven", None));
}

#[tokio::test]
async fn a_met_schema_outlives_a_woken_turn_in_prose() {
    let bed = claude_bed(INSTANT);
    let work = script([Step::say("found").held("subagent")]);
    let launch = Step::tool("Agent", json!({"description": "look", "prompt": work, "run_in_background": true}));
    let prompt = script([launch, Step::tool("StructuredOutput", json!({"n": 7}))]);
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let mut stream = run(&bed, prompt).schema(schema).stream().await.unwrap();
    let mut turns = 0;
    let verdict = loop {
        match stream.next().await.unwrap() {
            Progress::Event(event) if matches!(event.kind, EventKind::TurnEnd(_)) => {
                turns += 1;
                bed.model().release("subagent");
            }
            Progress::Event(_) => {}
            Progress::Done(result) => break result.unwrap(),
        }
    };
    assert_eq!((turns, verdict.failure, verdict.structured), (2, None, Some(json!({"n": 7}))));
}

#[tokio::test]
async fn a_cancelled_run_tells_what_it_used() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    let last = bash(&format!("{}; tail -f /dev/null", gate.sender("began")));
    let stream = run(&bed, script([bash("true"), last])).bypass_permissions().stream().await.unwrap();
    gate.receive();
    stream.cancel();
    let error = stream.verdict().await.unwrap_err();
    assert_eq!((error.kind, error.usage.model_turns), (RunErrorKind::Cancelled, 2));
    assert!(error.usage.cost_usd > Some(0.0), "{:?}", error.usage);
}
