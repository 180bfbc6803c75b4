//! What holds for a run, whichever dialect serves it.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use turnwise::{
    Claude, Codex, Driver, Event, EventKind, Failure, ForRun, Progress, Request, RunError, RunErrorKind, RunStream,
    Verdict,
    testkit::{Cli, Step, Testbed, script},
};

use crate::{concluded, is_alive, kinds};

/// What the cases need to know about a dialect.
struct Agent {
    cli: Cli,
    driver: fn(&Testbed) -> Driver,
    shell: fn(&str) -> Step,
    /// Gives this as the structured answer.
    structured: fn(Value) -> Step,
}

const CLAUDE_HEADLESS: Agent = Agent {
    cli: Cli::Claude,
    driver: |bed| bed.driver(Claude::on_path()).unwrap(),
    shell: |command| Step::tool("Bash", json!({ "command": command })),
    structured: |answer| Step::tool("StructuredOutput", answer),
};

const CODEX_APP_SERVER: Agent = Agent {
    cli: Cli::Codex,
    driver: |bed| bed.driver(Codex::on_path()).unwrap(),
    shell: |command| Step::tool("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 })),
    structured: |answer| Step::say(answer.to_string()),
};

const CODEX_EXEC: Agent = Agent { driver: |bed| bed.driver(Codex::on_path().exec()).unwrap(), ..CODEX_APP_SERVER };

macro_rules! cases {
    ($module:ident, $agent:ident) => {
        cases!($module, $agent: answers, streams_to_the_same_verdict, states_failures_and_blocks, resumes_and_forks,
            takes_the_prompt_literally, takes_big_arguments, answers_by_type, tells_an_unmet_schema, stops_when_cancelled,
            stops_when_dropped, stops_at_its_timeout, tells_a_death, refuses_before_spawning);
    };
    ($module:ident, $agent:ident: $($case:ident),*) => {
        mod $module {
            $(#[tokio::test]
            async fn $case() {
                super::$case(&super::Case::new(&super::$agent)).await;
            })*
        }
    };
}

cases!(claude_headless, CLAUDE_HEADLESS);
cases!(codex_app_server, CODEX_APP_SERVER);
cases!(codex_exec, CODEX_EXEC);

struct Case {
    agent: &'static Agent,
    bed: Testbed,
    driver: Driver,
}

impl Case {
    fn new(agent: &'static Agent) -> Self {
        let bed = Testbed::new().unwrap().with_cli(agent.cli).unwrap();
        Self { agent, driver: (agent.driver)(&bed), bed }
    }

    fn run(&self, prompt: impl Into<String>) -> Request<ForRun> {
        self.driver.run(prompt).cwd(self.bed.project()).bypass_permissions()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.bed.project().join(name)
    }

    fn model_saw(&self, text: &str) -> bool {
        self.bed.model().requests().iter().any(|request| request.body.to_string().contains(text))
    }

    /// A run whose first tool leaves a daemon, reports it and its own parent, and hangs. Its second leaves a mark.
    fn hanging(&self) -> Request<ForRun> {
        assert!(self.bed.command("mkfifo").arg("pids").status().unwrap().success());
        let hang = "(setsid sleep 600 >/dev/null 2>&1 & echo $! $$ $PPID >pids); sleep 600";
        self.run(script([(self.agent.shell)(hang), (self.agent.shell)("touch next")]))
    }

    /// Waits for that tool, and gives the daemon's, the shell's and the agent's pids.
    async fn pids(&self) -> Vec<u32> {
        let fifo = self.file("pids");
        let pids = tokio::task::spawn_blocking(|| std::fs::read_to_string(fifo)).await.unwrap().unwrap();
        pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    #[track_caller]
    fn assert_stopped(&self, pids: &[u32]) {
        assert!(pids.len() == 3 && !pids.iter().copied().any(is_alive) && !self.file("next").exists());
    }
}

async fn streamed<T>(request: Request<ForRun<T>>) -> (Vec<Event>, Result<Verdict<T>, RunError>) {
    concluded(Vec::new(), request.stream().await.unwrap()).await
}

async fn answers(case: &Case) {
    let steps = [(case.agent.shell)("echo hi >made"), Step::say("done")];
    let verdict = case.run(script(steps)).await.unwrap();
    assert!(verdict.is_success() && !verdict.session_id.is_empty() && case.file("made").exists(), "{verdict:?}");
    assert_eq!((verdict.text.as_str(), verdict.structured, verdict.denied), ("done", None, Vec::new()));
    assert_eq!(
        (verdict.usage.input_tokens, verdict.usage.output_tokens),
        (2 * Step::INPUT_TOKENS, 2 * Step::OUTPUT_TOKENS)
    );
}

async fn streams_to_the_same_verdict(case: &Case) {
    case.bed.model().set_delay(Duration::from_millis(250));
    let (mut events, verdict) = streamed(case.run("Reply with exactly: PONG")).await;
    events.retain(|event| !matches!(event.kind, EventKind::OrphanStart { .. } | EventKind::OrphanEnd(_)));
    assert_eq!(kinds(&events), ["ready", "ack", "turn_start", "text", "turn_end"]);
    let (verdict, awaited) = (verdict.unwrap(), case.run("Reply with exactly: PONG").await.unwrap());
    assert!(matches!(&events[0].kind, EventKind::Ready(ready) if ready.session_id == verdict.session_id));
    assert_eq!((&verdict.text, verdict.failure, &verdict.model), (&awaited.text, awaited.failure, &awaited.model));
}

async fn states_failures_and_blocks(case: &Case) {
    let limit = Step::http_error(429, "usage_limit_reached", "later").header("retry-after", "3600");
    for (step, failure) in [
        (Step::http_error(400, "invalid_request_error", "no"), Failure::Api),
        (Step::http_error(401, "authentication_error", "who?"), Failure::Rejected),
        (limit, Failure::Exhausted),
    ] {
        let verdict = streamed(case.run(script([step]))).await.1.unwrap();
        assert_eq!((verdict.failure, verdict.is_blocked()), (Some(failure), failure != Failure::Api), "{verdict:?}");
        assert!(verdict.error.is_some() && verdict.text.is_empty());
    }
}

async fn resumes_and_forks(case: &Case) {
    let first = case.run("Reply with exactly: one").await.unwrap();
    let resumed = case.run("Reply with exactly: two").resume(&first.session_id).await.unwrap();
    let forked = case.run("Reply with exactly: three").resume(&first.session_id).fork().await.unwrap();
    assert!(resumed.session_id == first.session_id && forked.session_id != first.session_id);
    let last = case.bed.model().requests().pop().unwrap();
    assert_eq!(last.user_texts().iter().filter(|text| text.starts_with("Reply with exactly")).count(), 3);
    // Each is the turn's own, though the agents keep running totals.
    for later in [&resumed, &forked] {
        assert_eq!(later.usage.input_tokens, first.usage.input_tokens);
        assert!((later.usage.cost_usd.unwrap_or(0.0) - first.usage.cost_usd.unwrap_or(0.0)).abs() < 1e-9);
    }

    let unknown = case.run("hi").resume("7e570000-0000-4000-8000-000000000000").await.unwrap_err();
    assert_eq!((unknown.kind, unknown.session_id), (RunErrorKind::UnknownConversation, None));
}

async fn takes_the_prompt_literally(case: &Case) {
    std::fs::write(case.bed.home().join("private"), "the walrus password").unwrap();
    let mention = format!("@{}", case.bed.home().join("private").display());
    for prompt in [&mention, "/usage", "--help", "-", "!ls \u{1b}[31m\ttab"] {
        assert_eq!(case.run(prompt).await.unwrap().text, "OK");
        assert!(case.bed.model().requests().pop().unwrap().last_user_texts().contains(&prompt), "{prompt}");
    }
    assert!(!case.model_saw("walrus"));
}

async fn takes_big_arguments(case: &Case) {
    let (system, prompt) = ("system ".repeat(30_000) + "end.", "prompt ".repeat(142_000) + "end.");
    assert!(case.run(&prompt).system_prompt(&system).await.unwrap().is_success());
    assert!(case.model_saw(&system) && case.model_saw(&prompt));
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Findings {
    /// Documented, so that its reference would have a sibling.
    worst: Severity,
    lines: Vec<u32>,
    note: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Severity {
    /// Documented, so that the variants are alternatives.
    Low,
    High {
        reason: String,
    },
}

async fn answers_by_type(case: &Case) {
    let answer = |value| script([(case.agent.structured)(value)]);
    let given = json!({ "worst": { "High": { "reason": "r" } }, "lines": [1, 2], "note": null });
    let verdict = streamed(case.run(answer(given)).typed::<Findings>()).await.1.unwrap();
    let findings = Findings { worst: Severity::High { reason: "r".into() }, lines: vec![1, 2], note: None };
    assert_eq!(verdict.structured, Some(findings), "{:?}", verdict.error);

    let list = case.run(answer(json!({ "value": ["a"] }))).typed::<Vec<String>>().await.unwrap();
    assert_eq!(list.structured, Some(vec!["a".to_owned()]), "{:?}", list.error);
}

async fn tells_an_unmet_schema(case: &Case) {
    let other_shape = vec![(case.agent.structured)(json!({ "lines": "many" })); 6];
    let too_big = (case.agent.structured)(json!({ "worst": "Low", "lines": [1_u64 << 40], "note": null }));
    for steps in [vec![Step::say("prose"); 3], other_shape, vec![too_big]] {
        let verdict = streamed(case.run(script(steps)).typed::<Findings>()).await.1.unwrap();
        assert_eq!((verdict.failure, verdict.structured), (Some(Failure::SchemaUnmet), None));
    }
}

async fn stops_when_cancelled(case: &Case) {
    let run = case.hanging().stream().await.unwrap();
    let pids = case.pids().await;
    run.cancel();
    let error = concluded(Vec::new(), run).await.1.unwrap_err();
    assert!(error.kind == RunErrorKind::Cancelled && error.session_id.is_some(), "{error:?}");
    case.assert_stopped(&pids);
}

async fn stops_when_dropped(case: &Case) {
    let future = tokio::spawn(case.hanging().into_future());
    let pids = case.pids().await;
    future.abort();
    for pid in pids.clone() {
        tokio::task::spawn_blocking(move || crate::wait_until_gone(pid)).await.unwrap();
    }
    case.assert_stopped(&pids);
}

async fn stops_at_its_timeout(case: &Case) {
    let run = case.hanging().timeout(Duration::from_secs(5)).stream().await.unwrap();
    let pids = case.pids().await;
    let (events, result) = concluded(Vec::new(), run).await;
    let error = result.unwrap_err();
    assert!(error.kind == RunErrorKind::Timeout && error.session_id.is_some(), "{error:?}");
    assert!(
        events
            .iter()
            .any(|event| matches!(&event.kind, EventKind::TurnEnd(end) if end.failure == Some(Failure::Timeout)))
    );
    case.assert_stopped(&pids);
}

async fn until_turn_start(run: &mut RunStream) -> Vec<Event> {
    let mut seen = Vec::new();
    while !kinds(&seen).contains(&"turn_start") {
        let Some(Progress::Event(event)) = run.next().await else { panic!("no turn began: {seen:?}") };
        seen.push(event);
    }
    seen
}

async fn tells_a_death(case: &Case) {
    let mut run = case.hanging().stream().await.unwrap();
    let (seen, pids) = (until_turn_start(&mut run).await, case.pids().await);
    let agent = rustix::process::Pid::from_raw(pids[2] as i32).unwrap();
    rustix::process::kill_process(agent, rustix::process::Signal::KILL).unwrap();
    let error = concluded(seen, run).await.1.unwrap_err();
    assert!(error.kind == RunErrorKind::Session && error.session_id.is_some(), "{error:?}");
    case.assert_stopped(&pids);
}

async fn refuses_before_spawning(case: &Case) {
    let elsewhere =
        json!({ "type": "object", "properties": { "a": { "$ref": format!("{}/a.json", case.bed.model().url()) } } });
    std::fs::write(case.file("a.json"), "{}").unwrap();
    let on_disk = json!({ "$ref": format!("file://{}", case.file("a.json").display()) });
    let run = || case.run("hi");
    for request in [
        case.run(" \n"),
        run().model("--help"),
        run().resume("-r"),
        run().resume("last tuesday"),
        run().allow("Bash (git log)"),
        run().deny("bash"),
        run().max_turns(0),
        run().max_budget_usd(f64::NAN),
        run().add_dir("/no/such/folder"),
        run().schema(json!(null)),
        run().schema(json!({ "type": "array" })),
        run().schema(json!({ "type": "object", "required": 1 })),
        run().schema(elsewhere),
        run().schema(on_disk),
    ] {
        let error = request.stream().await.unwrap_err();
        assert_eq!(error.kind, RunErrorKind::Refused, "{error}");
    }
}
