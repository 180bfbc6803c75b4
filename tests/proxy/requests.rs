//! Questions and approvals, whichever agent is behind the proxy.

use std::{ops::Deref, path::PathBuf, process::Command, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, Testbed, script};

use crate::harness::*;

/// What the cases need to know about a dialect.
struct Agent {
    cli: Cli,
    args: &'static [&'static str],
    /// Runs a command in a way that needs an approval.
    guarded_shell: fn(&str) -> Step,
    /// Asks "Which?", with the options A and B.
    question: fn() -> Step,
}

const CLAUDE_TUI: Agent = Agent {
    cli: Cli::Claude,
    args: &[],
    guarded_shell: bash,
    question: || Step::tool("AskUserQuestion", json!({"questions": [which(json!({"multiSelect": false}))]})),
};

const CLAUDE_HEADLESS: Agent = Agent { args: &["--agent", "claude-headless"], ..CLAUDE_TUI };

const CODEX_APP_SERVER: Agent = Agent {
    cli: Cli::Codex,
    args: &["--agent", "codex"],
    guarded_shell: escalated,
    question: || Step::tool("request_user_input", json!({"questions": [which(json!({"id": "q"}))]})),
};

fn which(mut question: Value) -> Value {
    (question["question"], question["header"]) = (json!("Which?"), json!("H"));
    question["options"] = json!([{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]);
    question
}

macro_rules! cases {
    ($module:ident, $agent:ident) => {
        cases!($module, $agent: an_approval_allows_once, a_refusal_leaves_it_undone, expiry_denies, a_cancel_denies,
            the_end_of_stdin_denies, a_dead_host_denies, a_prompt_approves_nothing, a_question_is_answered,
            a_question_is_dismissed_or_cancelled);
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

/// A turn that waits at a request.
struct Asking {
    turn: String,
    request: Value,
}

impl Case {
    fn new(agent: &'static Agent, delay: Duration) -> Self {
        Self { agent, bed: testbed(agent.cli, delay) }
    }

    fn command(&self, mode: &str) -> Command {
        let mut command = agent_proxy(&self.bed);
        command.args(self.args).arg(mode);
        command
    }

    fn restricted(&self) -> Proxy {
        Proxy::start(&mut self.command("--no-bypass-permissions"))
    }

    fn mark(&self) -> PathBuf {
        self.bed.project().join("made")
    }

    fn ask_to_make_the_mark(&self, proxy: &mut Proxy) -> Asking {
        asking(proxy, [(self.guarded_shell)("touch made"), Step::say("after")])
    }

    #[track_caller]
    fn assert_undone(&self, mut proxy: Proxy) {
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
        assert!(!self.mark().exists());
    }
}

fn asking(proxy: &mut Proxy, steps: impl IntoIterator<Item = Step>) -> Asking {
    let turn = proxy.submit(&script(steps));
    let asked = proxy.wait_in(&turn, "input_request");
    assert_has(&asked, json!({"outstanding": {"input": 1}}));
    Asking { turn, request: asked["request"].clone() }
}

impl Asking {
    fn answer(&self, proxy: &mut Proxy, answer: Value) -> Value {
        proxy.ask(json!({"type": "answer", "request": self.request["id"], "answers": {"q-1": answer}}))
    }

    fn dismiss(&self, proxy: &mut Proxy) -> Value {
        proxy.ask(json!({"type": "answer", "request": self.request["id"], "dismiss": true}))
    }

    /// Waits for the turn to end, and gives it.
    #[track_caller]
    fn resolves_as(&self, proxy: &mut Proxy, reason: &str) -> Stream {
        let turn = proxy.turn(&self.turn);
        let resolved = json!({"request": self.request["id"], "reason": reason, "outstanding": {"input": 0}});
        assert_has(turn.only("input_resolved"), resolved);
        turn
    }
}

fn an_approval_allows_once(case: &Case) {
    let mut proxy = case.restricted();
    let capabilities = json!({"user_input": true, "permission_approvals": true});
    assert_has(proxy.ready(), json!({"capabilities": capabilities, "permissions": {"bypass": false}}));
    let asking = case.ask_to_make_the_mark(&mut proxy);
    let permission = json!({"agent": case.cli.name(), "scope": "operation"});
    assert_has(&asking.request, json!({"id": "i-1", "kind": "permission", "blocking": true, "permission": permission}));
    assert!(text(&asking.request["expires_at"]).ends_with("+00:00"));
    let question = &asking.request["questions"][0];
    assert_has(question, json!({"id": "q-1", "header": "Permission", "allow_text": false, "multi_select": false}));
    assert!(text(&question["question"]).starts_with("Allow ") && text(&question["question"]).contains("touch made"));
    assert_has(&question["options"][0], json!({"id": "o-1", "label": "Allow once"}));

    let listed = proxy.status()["input_requests"][0].clone();
    assert_has(&listed, json!({"id": "i-1", "state": "pending", "turn": {"id": asking.turn}}));
    assert!(!case.mark().exists());
    let ack = asking.answer(&mut proxy, json!({"choices": ["o-1"]}));
    assert_has(&ack, json!({"type": "ack", "request": "i-1", "turn": {"id": asking.turn}}));
    assert_has(&asking.answer(&mut proxy, json!({"choices": ["o-2"]})), json!({"type": "error"}));

    let turn = asking.resolves_as(&mut proxy, "answered");
    assert!(turn.types().starts_with(&["ack", "turn_start", "tool_use", "input_request"]), "{turn}");
    turn.assert_answered("after");
    turn.assert_end(json!({"denied": null}));
    std::fs::remove_file(case.mark()).unwrap();

    // No lasting grant was made.
    case.ask_to_make_the_mark(&mut proxy).dismiss(&mut proxy);
    case.assert_undone(proxy);
}

fn a_refusal_leaves_it_undone(case: &Case) {
    let mut proxy = case.restricted();
    for reason in ["answered", "dismissed"] {
        let asking = case.ask_to_make_the_mark(&mut proxy);
        match reason {
            "answered" => asking.answer(&mut proxy, json!({"choices": ["o-2"]})),
            _ => asking.dismiss(&mut proxy),
        };
        let turn = asking.resolves_as(&mut proxy, reason);
        assert_has(turn.only("tool_result"), json!({"is_error": true}));
        assert_eq!(turn.only("turn_end")["denied"], json!([turn.only("tool_use")["tool"]]));
        turn.assert_answered("after");
    }
    case.assert_undone(proxy);
}

fn expiry_denies(case: &Case) {
    let mut proxy = Proxy::start(case.command("--no-bypass-permissions").env("AGENTPROXY_INPUT_TIMEOUT_S", "0.2"));
    let asking = case.ask_to_make_the_mark(&mut proxy);
    asking.resolves_as(&mut proxy, "expired").assert_answered("after");
    assert_has(
        &asking.answer(&mut proxy, json!({"choices": ["o-1"]})),
        json!({"error": "unknown or resolved input request"}),
    );
    case.assert_undone(proxy);
}

fn a_cancel_denies(case: &Case) {
    let mut proxy = case.restricted();
    let asking = case.ask_to_make_the_mark(&mut proxy);
    proxy.cancel(&asking.turn);
    let turn = asking.resolves_as(&mut proxy, "cancelled");
    turn.assert_end(json!({"outcome": "cancelled"}));
    assert!(turn.said().is_empty(), "{turn}");
    case.assert_undone(proxy);
}

fn the_end_of_stdin_denies(case: &Case) {
    let mut proxy = case.restricted();
    let open = case.ask_to_make_the_mark(&mut proxy);
    let turn = proxy.submit(&script([(case.guarded_shell)("touch made"), Step::say("later")]));
    proxy.close_stdin();
    open.resolves_as(&mut proxy, "dismissed");
    assert_has(proxy.turn(&turn).only("input_resolved"), json!({"reason": "dismissed"}));
    proxy.finish_cleanly();
    assert!(!case.mark().exists());
}

fn a_dead_host_denies(case: &Case) {
    let mut proxy = case.restricted();
    case.ask_to_make_the_mark(&mut proxy);
    let (keeper, tree) = (proxy.keeper(), proxy.keeper().descendants());
    proxy.kill();
    tree.iter().chain([&keeper]).for_each(Process::wait_until_gone);

    let mut proxy = case.restricted();
    case.ask_to_make_the_mark(&mut proxy);
    proxy.process.signal(Signal::TERM);
    let Ended { stream, .. } = proxy.wait_for_exit();
    assert!(stream.types().ends_with(&["input_resolved", "error", "turn_end"]), "{stream}");
    assert_has(stream.only("input_resolved"), json!({"reason": "error"}));
    assert!(!case.mark().exists());
}

fn a_prompt_approves_nothing(case: &Case) {
    let mut proxy = case.restricted();
    let asking = case.ask_to_make_the_mark(&mut proxy);
    let queued = ["1", "y"].map(|prompt| proxy.submit(prompt));
    assert_has(&proxy.status(), json!({"outstanding": {"user": 3, "input": 1}}));
    asking.dismiss(&mut proxy);
    proxy.turn(&queued[1]).assert_end(json!({"outcome": "success"}));
    case.assert_undone(proxy);
}

fn a_question_is_answered(case: &Case) {
    for mode in ["--user-input", "--no-bypass-permissions"] {
        let mut proxy = Proxy::start(&mut case.command(mode));
        let asking = asking(&mut proxy, [(case.question)(), Step::say("thanks")]);
        assert_has(&asking.request, json!({"kind": null}));
        let question = &asking.request["questions"][0];
        assert_has(question, json!({"id": "q-1", "header": "H", "question": "Which?", "secret": false}));
        assert_eq!(question["options"][1], json!({"id": "o-2", "label": "B", "description": "b"}));

        for (answer, error) in [
            (json!({"choices": ["o-3"]}), "invalid selection for input question"),
            (json!({"choices": ["o-1", "o-2"]}), "invalid selection for input question"),
            (json!({"choices": []}), "invalid selection for input question"),
            (json!({"text": " "}), "this question needs an allowed non-empty text answer"),
            (json!({"text": "x", "choices": ["o-1"]}), "each answer needs choices or text, exclusively"),
            (json!("B"), "each answer must contain choices or text"),
        ] {
            assert_has(&asking.answer(&mut proxy, answer), json!({"error": error, "outstanding": {"input": 1}}));
        }
        let none = proxy.ask(json!({"type": "answer", "request": "i-1", "answers": {}}));
        assert_has(&none, json!({"error": "answer must supply exactly every question in the request"}));

        let own_words = format!("neither{mode}");
        assert_has(&asking.answer(&mut proxy, json!({"text": own_words})), json!({"type": "ack"}));
        asking.resolves_as(&mut proxy, "answered").assert_answered("thanks");
        assert!(model_saw(&case.bed, &own_words));
        proxy.finish_cleanly();
    }
}

fn a_question_is_dismissed_or_cancelled(case: &Case) {
    let mut proxy = Proxy::start(&mut case.command("--user-input"));
    let dismissed = asking(&mut proxy, [(case.question)(), Step::say("never mind")]);
    dismissed.dismiss(&mut proxy);
    dismissed.resolves_as(&mut proxy, "dismissed").assert_answered("never mind");

    let cancelled = asking(&mut proxy, [(case.question)(), Step::say("never").held(FOREVER)]);
    proxy.cancel(&cancelled.turn);
    cancelled.resolves_as(&mut proxy, "cancelled").assert_end(json!({"outcome": "cancelled"}));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
