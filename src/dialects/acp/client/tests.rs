//! The dialect alone, on lines that the real agents send only by chance or that a test must not provoke.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{Client, HostedModels, Setup};
use crate::{
    dialects::{
        Dialect, Effect, Effects, Helpers, Input, Options, Site,
        acp::{profile::Profile, profiles},
    },
    env::Environment,
    messages::{Action, Decision, ErrorCode, Failure, Observation, Outcome, Ticket, TurnEnd},
};

struct Bench {
    client: Client,
    effects: Effects,
    now: Instant,
}

impl Bench {
    /// A dialect whose agent has given these answers to the handshake and to `session/new`.
    fn opened(profile: &'static Profile, change: impl FnOnce(&mut Setup), session: Value) -> Self {
        let helpers = Helpers::default();
        let site = Site::new(Path::new("/project"), Environment::default(), Path::new("/scratch"), &helpers);
        let mut setup = Setup::new(&Options::default(), &site);
        change(&mut setup);
        let mut bench = Self { client: Client::new(profile, setup), effects: Effects::default(), now: Instant::now() };
        bench.client.handle_input(Input::Started { pid: 1 }, bench.now, &mut bench.effects);
        bench.act(Action::Deliver(Ticket(1), "Hello".into()));
        bench.hear(json!({ "id": 1, "result": { "protocolVersion": 1 } }));
        bench.hear(json!({ "id": 2, "result": session }));
        bench
    }

    /// An agent without a profile, which has been sent its first prompt.
    fn prompted() -> Self {
        Self::opened(&Profile::GENERIC, |_| {}, json!({ "sessionId": "s" }))
    }

    fn hear(&mut self, message: Value) {
        self.client.handle_input(Input::Line(message.to_string().as_bytes()), self.now, &mut self.effects);
    }

    fn say(&mut self, text: &str) {
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        self.hear(json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } }));
    }

    fn stop(&mut self, reason: &str) {
        self.hear(json!({ "id": 3, "result": { "stopReason": reason } }));
    }

    fn act(&mut self, action: Action) {
        self.client.handle_action(action, self.now, &mut self.effects);
    }

    fn pass_deadline(&mut self) {
        self.now = self.client.deadline().unwrap();
        self.client.handle_input(Input::Timeout, self.now, &mut self.effects);
    }

    fn last_sent(&self) -> Value {
        let Some(Effect::Write(line)) = self.effects.wanted.last() else { panic!("{:?}", self.effects.wanted) };
        serde_json::from_slice(line).unwrap()
    }

    fn last_fact(&self) -> &Observation {
        self.effects.observations.facts.last().unwrap()
    }

    fn ending(&self) -> &TurnEnd {
        let Observation::TurnEnded(ending) = self.last_fact() else { panic!("{:?}", self.last_fact()) };
        &ending.0
    }
}

#[test]
fn a_hosted_model_gets_a_prompt_only_if_it_was_chosen() {
    let open = |chosen: Option<&str>| {
        let model = json!({ "id": "model", "category": "model", "currentValue": "opencode/free" });
        let hosted = HostedModels { prefix: "opencode/", chosen: chosen.map(Into::into) };
        let session = json!({ "sessionId": "s", "configOptions": [model] });
        Bench::opened(&profiles::OPENCODE, |setup| setup.hosted_models = Some(hosted), session)
    };
    for chosen in [None, Some("local/misspelt")] {
        let bench = open(chosen);
        assert!(matches!(bench.last_fact(), Observation::Failed(fault) if fault.code == ErrorCode::BadOptions));
        assert_eq!(bench.last_sent()["method"], "session/new");
    }
    assert_eq!(open(Some("opencode/free")).last_sent()["method"], "session/prompt");
}

#[test]
fn a_cancel_keeps_its_distance_from_the_prompt_and_is_repeated() {
    let mut bench = Bench::prompted();
    let began = bench.now;
    bench.act(Action::Interrupt { ends_seen: 0 });
    assert_eq!(bench.last_sent()["method"], "session/prompt");
    bench.pass_deadline();
    assert_eq!(bench.last_sent()["method"], "session/cancel");
    assert!(bench.now - began >= Duration::from_millis(20));
    assert!(bench.client.deadline().is_some());

    bench.stop("end_turn");
    assert_eq!(bench.ending().outcome, Outcome::Cancelled);
    assert_eq!(bench.client.deadline(), None);
}

#[test]
fn only_end_turn_after_a_reply_is_a_success() {
    for reason in ["end_turn", "max_tokens", "max_turn_requests", "refusal", "bored"] {
        let mut bench = Bench::prompted();
        bench.say("Hi");
        bench.stop(reason);
        assert_eq!(bench.ending().outcome == Outcome::Success, reason == "end_turn", "{reason}");
    }
    let mut bench = Bench::prompted();
    bench.stop("end_turn");
    assert_eq!(bench.ending().failure, Some(Failure::Halted));
}

#[test]
fn a_prompt_that_a_hook_of_qwens_blocks_is_no_success() {
    let mut bench = Bench::prompted();
    bench.say("✗ **UserPromptSubmit blocked**: not today");
    bench.stop("end_turn");
    assert_eq!(bench.ending().error.as_deref(), Some("a hook blocked the prompt: not today"));
}

#[test]
fn a_woken_turn_without_an_end_marker_is_no_success() {
    let mut bench = Bench::prompted();
    bench.stop("end_turn");
    bench.say("The task is done");
    assert!(bench.effects.observations.facts.contains(&Observation::TurnOpened { caused_by: None }));
    bench.pass_deadline();
    assert_eq!(bench.ending().failure, Some(Failure::Stalled));
}

#[test]
fn a_turn_ends_with_a_warning_if_qwen_gives_no_list_of_tasks() {
    let replies = [
        (json!({ "id": 0, "result": { "tasks": [] } }), false),
        (json!({ "id": 0, "result": { "jobs": [] } }), true),
        (json!({ "id": 0, "error": { "code": -32601, "message": "Method not found" } }), true),
    ];
    for (reply, must_warn) in replies {
        let modes = json!({ "currentModeId": "default", "availableModes": [] });
        let mut bench = Bench::opened(&profiles::QWEN, |_| {}, json!({ "sessionId": "s", "modes": modes }));
        let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "c", "title": "Shell", "status": "completed" });
        bench.hear(json!({ "method": "session/update", "params": { "sessionId": "s", "update": call } }));
        bench.stop("end_turn");
        assert_eq!(bench.last_sent()["method"], "qwen/status/session/tasks");

        bench.hear(reply.clone());
        assert_eq!(bench.ending().outcome, Outcome::Success);
        let is_warning = |fact: &Observation| matches!(fact, Observation::Notice(it) if it.text.contains("no list"));
        assert_eq!(bench.effects.observations.facts.iter().any(is_warning), must_warn, "{reply}");
    }
}

#[test]
fn an_approval_takes_the_first_option_that_holds_only_once() {
    let kinds = ["allow_always", "allow_once", "allow_once", "reject_always"];
    let options =
        Vec::from_iter(kinds.iter().enumerate().map(|(n, kind)| json!({ "optionId": n.to_string(), "kind": kind })));
    let params = json!({ "sessionId": "s", "toolCall": { "toolCallId": "c" }, "options": options });
    let outcomes = [
        (Decision::Allow, json!({ "outcome": "selected", "optionId": "1" })),
        (Decision::Deny, json!({ "outcome": "cancelled" })),
    ];
    for (decision, outcome) in outcomes {
        let mut bench = Bench::prompted();
        bench.hear(json!({ "id": 0, "method": "session/request_permission", "params": params }));
        bench.act(Action::Resolve { key: "0".into(), decision });
        assert_eq!(bench.last_sent()["result"]["outcome"], outcome);
    }
}

#[test]
fn an_unknown_request_is_answered() {
    let mut bench = Bench::prompted();
    bench.hear(json!({ "id": "x", "method": "fs/write_text_file" }));
    assert_eq!(bench.last_sent()["error"]["code"], -32601);
}

#[test]
fn a_prompt_that_would_be_interpreted_is_refused() {
    let cases = [
        (&profiles::KIMI, " /compact", true),
        (&profiles::KIMI, "/usr/bin/cc is broken", false),
        (&profiles::OPENCODE, "/usr/bin/cc is broken", true),
        (&profiles::GEMINI, "$memory show", true),
        (&profiles::GEMINI, "$PATH is empty", false),
        (&profiles::QWEN, "Look at @/project/a.png", true),
        (&profiles::QWEN, "Write to me@example.com", false),
    ];
    for (profile, prompt, is_refused) in cases {
        assert_eq!(profile.check_literal(prompt).is_err(), is_refused, "{prompt}");
    }
}
