//! An answer reaches `AGENTPROXY_LOG` by no route.

use std::fs;

use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::harness::*;

const ANSWER: &str = "medlar";

#[test]
fn not_by_a_result_the_terminal_the_model_or_a_resumed_conversation() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let log = bed.home().join("log");
        let start = |args: &[&str]| {
            Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(args).env("AGENTPROXY_LOG", &log))
        };
        let options = json!([{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]);
        let question = json!({"question": "Which fruit?", "header": "Fruit", "multiSelect": false, "options": options});
        let steps = [Step::tool("AskUserQuestion", json!({"questions": [question]})), Step::say(ANSWER)];
        let mut proxy = start(&["--user-input", "--deltas"]);
        // The prompt is logged, so it spells the model's repetition with an escape.
        let turn = proxy.submit(&script(steps).replace(ANSWER, r"m\u0065dlar"));
        let request = proxy.wait_in(&turn, "input_request")["request"]["id"].take();
        proxy.ask(json!({"type": "answer", "request": request, "answers": {"q-1": {"text": ANSWER}}}));
        proxy.turn(&turn).assert_answered(ANSWER);
        proxy.finish_cleanly();

        let mut resumed = start(&["--continue"]);
        resumed.run(&echo(ANSWER)).assert_answered(ANSWER);
        resumed.finish_cleanly();

        let logged = fs::read_to_string(&log).unwrap();
        assert!(logged.contains("Which fruit?") && logged.contains("turn_end"), "{logged}");
        assert!(!logged.contains(ANSWER), "{logged}");
    }
}
