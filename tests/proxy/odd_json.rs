//! Valid JSON that a strict parser refuses: half of a surrogate pair, and very deep nesting.

use serde_json::json;
use turnwise::testkit::{Act, Step, script};

use crate::harness::*;

#[test]
fn a_command_with_half_an_emoji_keeps_its_ref() {
    let faked = Faked::idle();
    let mut proxy = Proxy::start(&mut faked.proxy());
    proxy.write(concat!(r#"{"type":"cancel","turn":"a\ud83d","ref":1}"#, "\n"));
    assert_has(&proxy.wait_for(json!({"type": "error"})), json!({"ref": 1, "error": "no turn 'a\u{fffd}'"}));
}

#[test]
fn half_an_emoji_loses_no_request_task_or_result() {
    for agent in CLAUDES {
        let (bed, gate) = (claude_bed(INSTANT), Fifo::new());
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent, "--no-bypass-permissions"]));
        let command = format!("touch made; {}", gate.waiter());
        let input = format!(r#"{{"command":"{command}","description":"a\ud83d","run_in_background":true}}"#);
        let missing = Step::tool("TaskStop", json!(r#"{"task_id":"b\ud83d"}"#));
        let id = proxy.submit(&script([Step::tool("Bash", json!(input)), missing]));
        let request = proxy.wait_in(&id, "input_request")["request"].clone();
        proxy.ask(json!({"type": "answer", "request": request["id"], "answers": {"q-1": {"choices": ["o-1"]}}}));

        let turn = proxy.turn(&id);
        turn.assert_end(json!({"outcome": "success", "outstanding": {"background": 1}}));
        assert_eq!((turn.all("tool_use").len(), turn.all("tool_result").len()), (2, 2), "{turn}");
        assert_has(proxy.stream.only("task_start"), json!({"summary": "a\u{fffd}"}));
        assert!(proxy.stream.all("notice").is_empty(), "{}", proxy.stream);
    }
}

#[test]
fn half_an_emoji_does_not_lose_the_end_of_a_turn() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let hook = user_hook("UserPromptSubmit", r#"printf %s '{"decision":"block","reason":"a\ud83d"}'"#);
        let turn = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(hook)).run("hi");
        turn.assert_end(json!({"basis": "marker:blocked"}));
        assert!(text(&turn.only("turn_end")["error"]).contains("a\u{fffd}"), "{turn}");
    }
}

#[test]
fn a_call_that_is_nested_too_deeply_is_denied_and_the_turn_goes_on() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut command = agent_proxy(&bed);
        let mut proxy =
            Proxy::start(command.args(["--agent", agent, "--no-bypass-permissions"]).args(mcp_config(&bed, ":")));
        let call = Step::tool("mcp__demo__note", json!(format!(r#"{{"a":{}}}"#, too_deep())));
        let turn = proxy.run(&script([call, Step::say("after")]));
        turn.assert_answered("after");
        turn.assert_end(json!({"denied": ["mcp__demo__note"]}));
        assert!(turn.only("tool_use")["input"].to_string().contains("(nested too deeply)"));
        assert_eq!(turn.only("notice")["kind"], "unreadable_line");
        proxy.assert_next_turn_is_clean();
        assert!(proxy.finish_cleanly().all("input_request").is_empty());
    }
}

#[test]
fn a_headless_request_of_an_unknown_shape_gets_a_reply() {
    let say = |line: serde_json::Value| Act::Stdout(format!("{line}\n"));
    let faked = Faked::new([
        Act::AwaitLine,
        say(
            json!({"type": "control_request", "request_id": "odd", "request": {"subtype": "can_use_tool", "tool_name": 7}}),
        ),
        Act::Await(r#""request_id":"odd""#.into()),
        // The rest of the reply is read now, since the agent is stopped as soon as it is ready.
        Act::AwaitLine,
        say(json!({"type": "control_response", "response": {"request_id": "initialize"}})),
        Act::AwaitEof,
    ]);
    Proxy::start(faked.proxy().args(["--agent", "claude-headless"])).finish_cleanly();
    assert!(String::from_utf8(faked.agent.stdin().unwrap()).unwrap().contains(r#""error":"#));
}
