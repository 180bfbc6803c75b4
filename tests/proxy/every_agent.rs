//! What holds whichever agent is behind the proxy.

use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

/// What the cases need to know about a dialect.
struct Agent {
    cli: Cli,
    args: &'static [&'static str],
    /// Turns off retries, so that an API error shows at once.
    env: &'static [(&'static str, &'static str)],
    shell: fn(&str) -> Step,
    shell_tool: &'static str,
    /// Whether a command has been running for a moment when its `tool_use` comes.
    announces_tools_late: bool,
    partial_text: PartialText,
    /// The HTTP statuses whose message the agent replaces with its own.
    reworded_errors: &'static [(u16, &'static str)],
    normal_end: &'static str,
    api_error_end: &'static str,
    interrupted_end: &'static str,
    interrupted_early_end: &'static str,
}

/// How to learn that the agent has received part of a text.
enum PartialText {
    /// These arguments make it run a command then. It reports the part when it is interrupted.
    Hook(fn(&str) -> Vec<String>),
    /// It streams the part, and keeps or drops it when it is interrupted.
    Deltas { is_kept: bool },
}

const CLAUDE_TUI: Agent = Agent {
    cli: Cli::Claude,
    args: &[],
    env: &[("CLAUDE_CODE_MAX_RETRIES", "0")],
    shell: bash,
    shell_tool: "Bash",
    announces_tools_late: false,
    partial_text: PartialText::Hook(|command| {
        let hook = json!({"hooks": [{"type": "command", "command": command}]});
        vec!["--settings".into(), json!({"hooks": {"MessageDisplay": [hook]}}).to_string()]
    }),
    reworded_errors: &[],
    normal_end: "marker:turn_duration",
    api_error_end: "marker:api_error",
    interrupted_end: "marker:interrupted",
    interrupted_early_end: "cancel:restored",
};

const CLAUDE_HEADLESS: Agent = Agent {
    args: &["--agent", "claude-headless"],
    partial_text: PartialText::Deltas { is_kept: true },
    normal_end: "marker:result",
    interrupted_early_end: "marker:interrupted",
    ..CLAUDE_TUI
};

const CODEX_APP_SERVER: Agent = Agent {
    cli: Cli::Codex,
    args: &["--agent", "codex"],
    env: &[],
    shell: exec_command,
    shell_tool: "commandExecution",
    announces_tools_late: true,
    partial_text: PartialText::Deltas { is_kept: false },
    reworded_errors: &[(500, "high demand"), (429, "429 Too Many Requests")],
    normal_end: "codex:completed",
    api_error_end: "codex:failed",
    interrupted_end: "codex:interrupted",
    interrupted_early_end: "codex:interrupted",
};

macro_rules! cases {
    ($module:ident, $agent:ident) => {
        cases!($module, $agent: answers, calls_tools, queues_prompts, withdraws_a_queued_turn, cancels_at_once,
            cancels_before_output, cancels_mid_stream, cancels_mid_tool, reports_api_errors, resumes, forks,
            reports_the_agents_death);
    };
    ($module:ident, $agent:ident: $($case:ident),*) => {
        mod $module {
            $(fn $case(delay: std::time::Duration) {
                super::$case(&super::Case::new(&super::$agent, delay));
            })*
            at_both_speeds!($($case),*);
        }
    };
}

cases!(claude_tui, CLAUDE_TUI);
cases!(claude_headless, CLAUDE_HEADLESS);
cases!(codex_app_server, CODEX_APP_SERVER);

struct Case {
    agent: &'static Agent,
    bed: Testbed,
}

impl Deref for Case {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        self.agent
    }
}

impl Case {
    fn new(agent: &'static Agent, delay: Duration) -> Self {
        Self { agent, bed: testbed(agent.cli, delay) }
    }

    fn command(&self) -> Command {
        let mut command = agent_proxy(&self.bed);
        command.args(self.args).envs(self.env.iter().copied());
        command
    }

    fn start(&self) -> Proxy {
        Proxy::start(&mut self.command())
    }

    /// Runs one turn in a new session, and gives the session's id.
    fn past_session(&self, prompt: &str) -> String {
        let mut proxy = self.start();
        proxy.run(prompt).assert_end(json!({"outcome": "success"}));
        let id = proxy.session_id();
        proxy.finish_cleanly();
        id
    }
}

fn answers(case: &Case) {
    let mut proxy = Proxy::spawn(&mut case.command());
    proxy.send(json!({"type": "submit", "text": echo("PONG")}));
    let stream = proxy.finish_cleanly();

    assert_eq!(stream.types(), ["ready", "ack", "turn_start", "text", "turn_end"]);
    assert_has(stream.only("ready"), json!({"agent": case.cli.name(), "permissions": {"bypass": true}}));
    assert_has(stream.only("ack"), json!({"turn": {"id": "t-1"}, "outstanding": {"user": 1}, "altered": null}));
    stream.assert_answered("PONG");
    let usage = json!({"input_tokens": Step::INPUT_TOKENS, "output_tokens": Step::OUTPUT_TOKENS});
    stream.assert_end(json!({"basis": case.normal_end, "usage": usage}));
    assert_eq!(stream.only("turn_end")["model"], request_for(&case.bed, &echo("PONG")).body["model"]);
}

fn calls_tools(case: &Case) {
    let mut proxy = case.start();
    let steps = [(case.shell)("echo $((6 * 7))").thinking("hmm"), (case.shell)("exit 3"), Step::say("done")];
    let turn = proxy.run(&script(steps));

    let expected =
        ["ack", "turn_start", "thinking", "tool_use", "tool_result", "tool_use", "tool_result", "text", "turn_end"];
    assert_eq!(turn.types(), expected);
    assert_eq!(turn.only("thinking")["text"], "hmm");
    let (calls, results) = (turn.all("tool_use"), turn.all("tool_result"));
    assert_eq!(calls[0]["tool"], case.shell_tool);
    assert!(calls[0]["input"].to_string().contains("6 * 7"));
    assert!(results[0]["content"].to_string().contains("42"));
    assert_has(results[0], json!({"tool_use_id": text(&calls[0]["tool_use_id"]), "is_error": false}));
    assert_has(results[1], json!({"tool_use_id": text(&calls[1]["tool_use_id"]), "is_error": true}));
    turn.assert_answered("done");
    // Three replies, though the first has two blocks.
    turn.assert_end(json!({"usage": {"output_tokens": 3 * Step::OUTPUT_TOKENS}}));
    proxy.finish_cleanly();
}

fn queues_prompts(case: &Case) {
    let mut proxy = case.start();
    let first = proxy.submit(&script([Step::say("first").held("gate")]));
    // The same text twice must still be two turns.
    let answers = ["again", "again", "last"];
    let queued = answers.map(|answer| proxy.submit(&echo(answer)));
    proxy.wait_in(&first, "turn_start");

    let state = proxy.status();
    assert_has(&state, json!({"type": "state", "tasks": [], "outstanding": {"user": 4}}));
    assert_eq!(state["turns"][0], json!({"id": first, "kind": "user", "state": "running", "caused_by": null}));
    assert_eq!(state["turns"][3], json!({"id": queued[2], "kind": "user", "state": "queued", "caused_by": null}));

    case.bed.model().release("gate");
    proxy.close_stdin();
    for (id, answer) in queued.iter().zip(answers) {
        proxy.turn(id).assert_answered(answer);
    }
    assert_eq!(proxy.finish_cleanly().said(), ["first", "again", "again", "last"]);
}

fn withdraws_a_queued_turn(case: &Case) {
    let mut proxy = case.start();
    let running = proxy.submit(&script([Step::say("first").held("gate")]));
    let withdrawn = proxy.submit(&echo("unwanted"));
    let kept = proxy.submit(&echo("kept"));

    proxy.cancel(&withdrawn);
    let turn = proxy.turn(&withdrawn);
    assert_eq!(turn.types(), ["ack", "ack", "turn_end"]);
    turn.assert_end(
        json!({"basis": "cancel:withdrawn", "outcome": "cancelled", "ref": null, "outstanding": {"user": 2}}),
    );

    case.bed.model().release("gate");
    proxy.turn(&running).assert_answered("first");
    proxy.turn(&kept).assert_answered("kept");
    proxy.finish_cleanly();
    assert!(!model_saw(&case.bed, "unwanted"));
}

fn cancels_at_once(case: &Case) {
    let mut proxy = case.start();
    for _ in 0..3 {
        let id = proxy.submit(&script([Step::say("never").held(FOREVER)]));
        proxy.cancel(&id);
        proxy.turn(&id).assert_end(json!({"outcome": "cancelled"}));
        proxy.assert_next_turn_is_clean();
    }
    proxy.finish_cleanly();
}

fn cancels_before_output(case: &Case) {
    let mut proxy = case.start();
    let prompt = script([Step::say("never").held(FOREVER)]);
    let id = proxy.submit(&prompt);
    let queued = proxy.submit(&echo("next"));
    request_for(&case.bed, &prompt);

    // One write, so that the repeat is read while the turn is still open.
    let cancel = |token| json!({"type": "cancel", "turn": id, "ref": token});
    proxy.write(format!("{}\n{}\n", cancel("once"), cancel("twice")));
    assert_has(&proxy.wait_for(json!({"ref": "twice"})), json!({"type": "ack"}));
    let turn = proxy.turn(&id);
    turn.assert_end(json!({"outcome": "cancelled", "basis": case.interrupted_early_end}));
    assert!(turn.said().is_empty());

    proxy.turn(&queued).assert_answered("next");
    // The cancelled text was not glued to this prompt.
    request_for(&case.bed, &echo("next"));
    proxy.finish_cleanly();
}

fn cancels_mid_stream(case: &Case) {
    let streaming = Fifo::new();
    let part = "a line\nand a half";
    let (args, kept) = match case.partial_text {
        PartialText::Hook(running) => (running(&streaming.sender("text")), vec![part]),
        PartialText::Deltas { is_kept } => (vec!["--deltas".into()], Vec::from_iter(is_kept.then_some(part))),
    };
    let mut proxy = Proxy::start(case.command().args(args));
    let id = proxy.submit(&script([Step::say(part).held_mid_text(FOREVER)]));
    match case.partial_text {
        PartialText::Hook(_) => _ = streaming.receive(),
        PartialText::Deltas { .. } => assert_eq!(proxy.wait_in(&id, "text_delta")["text"], part),
    }
    proxy.cancel(&id);

    let turn = proxy.turn(&id);
    turn.assert_end(json!({"outcome": "cancelled", "basis": case.interrupted_end}));
    assert_eq!(turn.said(), kept);
    match case.partial_text {
        PartialText::Hook(_) => _ = proxy.assert_next_turn_is_clean(),
        PartialText::Deltas { .. } => {
            assert_eq!(proxy.run(&echo("next")).types(), ["ack", "turn_start", "text_delta", "text", "turn_end"]);
        }
    }
    proxy.finish_cleanly();
}

fn cancels_mid_tool(case: &Case) {
    let (started, never) = (Fifo::new(), Fifo::new());
    let mut proxy = case.start();
    let id = proxy.submit(&script([(case.shell)(&format!("{}; {}", started.sender("up"), never.waiter()))]));
    started.receive();
    if case.announces_tools_late {
        proxy.wait_in(&id, "tool_use");
    }
    proxy.cancel(&id);

    let turn = proxy.turn(&id);
    turn.assert_end(json!({"outcome": "cancelled", "basis": case.interrupted_end}));
    assert_has(
        turn.only("tool_result"),
        json!({"tool_use_id": turn.only("tool_use")["tool_use_id"], "is_error": true}),
    );
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}

fn reports_api_errors(case: &Case) {
    let mut proxy = case.start();
    for (status, kind, failure) in [
        (500, "api_error", "api"),
        (429, "rate_limit_error", "exhausted"),
        (401, "authentication_error", "rejected"),
        (400, "invalid_request_error", "api"),
    ] {
        let turn = proxy.run(&script([Step::http_error(status, kind, "scripted trouble")]));
        turn.assert_end(json!({"outcome": "error", "basis": case.api_error_end, "failure": failure}));
        let reworded = case.reworded_errors.iter().find(|(which, _)| *which == status);
        let words = reworded.map_or("scripted trouble", |(_, words)| words);
        assert!(text(&turn.only("turn_end")["error"]).contains(words), "{turn}");
        proxy.assert_next_turn_is_clean();
    }
    proxy.finish_cleanly();
}

fn resumes(case: &Case) {
    let id = case.past_session(&echo("earlier"));
    let mut proxy = Proxy::start(case.command().args(["--resume", &id]));
    assert_eq!(proxy.session_id(), id);

    let prompt = proxy.assert_next_turn_is_clean();
    assert!(request_for(&case.bed, &prompt).user_texts().contains(&&*echo("earlier")));
    assert_eq!(proxy.finish_cleanly().types(), ["ready", "ack", "turn_start", "text", "turn_end"]);
}

fn forks(case: &Case) {
    let base = case.past_session(&echo("earlier"));
    let mut fork = Proxy::start(case.command().args(["--resume", &base, "--fork-session"]));
    assert_ne!(fork.session_id(), base);

    let prompt = fork.assert_next_turn_is_clean();
    assert!(request_for(&case.bed, &prompt).user_texts().contains(&&*echo("earlier")));
    assert_eq!(fork.finish_cleanly().types(), ["ready", "ack", "turn_start", "text", "turn_end"]);

    let mut original = Proxy::start(case.command().args(["--resume", &base]));
    original.run(&echo("later")).assert_answered("later");
    assert!(!request_for(&case.bed, &echo("later")).user_texts().contains(&&*prompt));
    original.finish_cleanly();
}

fn reports_the_agents_death(case: &Case) {
    let mut proxy = case.start();
    let agent = proxy.agent();
    let running = proxy.submit(&script([Step::say("never").held(FOREVER)]));
    let queued = proxy.submit(&echo("never"));
    proxy.wait_in(&running, "turn_start");
    agent.signal(Signal::KILL);

    let Ended { code, stream } = proxy.wait_for_exit();
    assert_eq!(code, Some(0));
    assert!(stream.types().ends_with(&["error", "turn_end", "turn_end"]), "{stream}");
    assert!(text(&stream.only("error")["error"]).contains("exited"), "{stream}");
    for (end, id) in stream.all("turn_end").into_iter().zip([running, queued]) {
        assert_has(end, json!({"turn": {"id": id}, "basis": "error", "outcome": "error", "failure": "session"}));
    }
}
