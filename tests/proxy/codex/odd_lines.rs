//! What the real server cannot be made to say, from a fake one.

use serde_json::Value;
use turnwise::testkit::{Act, FakeAgent};

use super::*;

fn line(message: Value) -> Act {
    Act::Stdout(format!("{message}\n"))
}

fn notify(method: &str, mut params: Value) -> Act {
    (params["threadId"], params["turnId"]) = ("T".into(), "U".into());
    line(json!({"method": method, "params": params}))
}

fn turn(method: &str, status: &str) -> Act {
    notify(method, json!({"turn": {"id": "U", "status": status}}))
}

fn say(text: &str) -> Act {
    notify("item/completed", json!({"item": {"type": "agentMessage", "id": "m", "text": text}}))
}

/// Takes the first prompt as the turn `U`.
fn accept() -> [Act; 3] {
    [
        Act::Await("turn/start".into()),
        line(json!({"id": 6, "result": {"turn": {"id": "U"}}})),
        turn("turn/started", "inProgress"),
    ]
}

/// A proxy whose server opens the thread `T` and then does this. The rest must outlive the proxy.
fn faked(acts: impl IntoIterator<Item = Act>) -> (Proxy, FakeAgent, Testbed) {
    let results = [json!({}), json!({"requiresOpenaiAuth": false}), json!({"config": {}}), json!({})];
    let mut opening = vec![Act::Await("configRequirements/read".into())];
    opening.extend(results.into_iter().zip(1..).map(|(result, id)| line(json!({"id": id, "result": result}))));
    opening.push(Act::Await("thread/start".into()));
    opening.push(line(json!({"id": 5, "result": {"thread": {"id": "T"}, "model": "m"}})));
    let acts = opening.into_iter().chain(acts).chain([Act::AwaitEof]);
    let (bed, agent) = (Testbed::new().unwrap(), FakeAgent::new(acts).unwrap());
    (Proxy::start(codex(&bed).env("AGENTPROXY_CODEX_BIN", agent.program())), agent, bed)
}

#[test]
fn a_turn_goes_on_past_odd_lines() {
    let tokens = json!({"inputTokens": 100, "cachedInputTokens": 60, "cacheWriteInputTokens": 10});
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain([
        Act::Stdout("not JSON\n".into()),
        notify("item/completed", json!({})),
        notify("of/the/future", json!({})),
        line(json!({"id": 99, "result": null})),
        notify("item/completed", json!({"item": {"type": "newTool", "id": "n", "text": 1, "status": "declined"}})),
        notify("thread/tokenUsage/updated", json!({"tokenUsage": {"total": tokens, "last": tokens}})),
        say("fine"),
        turn("turn/completed", "completed"),
    ]));
    let turn = proxy.run("hi");
    assert_eq!(turn.types()[2..], ["notice", "notice", "tool_use", "tool_result", "text", "turn_end"]);
    let usage = json!({"input_tokens": 30, "cache_read_tokens": 60, "cache_write_tokens": 10});
    turn.assert_end(json!({"outcome": "success", "usage": usage, "denied": ["newTool"]}));
}

#[test]
fn a_turn_that_outruns_its_response_is_still_the_prompts() {
    let [prompt, response, started] = accept();
    let (mut proxy, _agent, _bed) =
        faked([prompt, started, say("early"), turn("turn/completed", "completed"), response]);
    proxy.run("hi").assert_answered("early");
    assert_eq!(proxy.finish_cleanly().all("turn_start").len(), 1);
}

#[test]
fn a_turn_of_the_servers_own_is_unowned_and_an_unasked_interrupt_is_an_error() {
    let (mut proxy, _agent, _bed) = faked([turn("turn/started", "inProgress"), turn("turn/completed", "interrupted")]);
    let end = proxy.wait_for(json!({"type": "turn_end"}));
    assert_has(&end, json!({"turn": {"kind": "unowned"}, "basis": "codex:interrupted", "outcome": "error"}));
}

#[test]
fn an_ending_without_evidence_of_success_is_an_error_that_quotes_it() {
    let failed = json!({"id": "U", "status": "failed", "error": {"message": "no", "codexErrorInfo": "newReason"}});
    for (acts, quoted) in [
        (vec![say("done"), turn("turn/completed", "paused")], "'paused'"),
        (vec![say("done"), turn("turn/completed", "inProgress")], "'inProgress'"),
        (vec![notify("turn/completed", json!({"turn": failed}))], "newReason"),
        (vec![turn("turn/completed", "completed")], "without a reply"),
    ] {
        let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain(acts));
        let end = proxy.run("hi").only("turn_end").clone();
        assert!(end["failure"] == "api" && text(&end["error"]).contains(quoted), "{end}");
    }
}

#[test]
fn a_prompt_that_a_hook_refuses_after_a_compaction_is_undelivered() {
    let refusal = json!({"eventName": "userPromptSubmit", "status": "blocked", "entries": []});
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain([
        notify("thread/tokenUsage/updated", json!({"tokenUsage": {"total": {}, "last": {}}})),
        notify("item/completed", json!({"item": {"type": "contextCompaction", "id": "c"}})),
        notify("hook/completed", json!({"run": refusal})),
        turn("turn/completed", "completed"),
    ]));
    proxy.run("hi").assert_end(json!({"failure": "undelivered"}));
}

#[test]
fn a_subagent_that_dies_before_its_turn_is_not_counted_for_ever() {
    let call = |tool, state| {
        let states = json!({"kid": {"status": state}});
        let item = json!({"type": "collabAgentToolCall", "id": tool, "tool": tool, "receiverThreadIds": ["kid"], "agentsStates": states});
        notify("item/completed", json!({"item": item}))
    };
    let acts = [call("spawnAgent", "pendingInit"), call("wait", "errored"), turn("turn/completed", "completed")];
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain(acts));
    proxy.run("hi").assert_end(json!({"outcome": "success", "outstanding": {"agent": 0}}));
    assert_has(proxy.stream.only("task_end"), json!({"status": "failed"}));
}

#[test]
fn a_command_that_survives_a_cancel_is_counted() {
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain([
        notify("item/started", json!({"item": {"type": "commandExecution", "id": "c"}})),
        Act::Await("turn/interrupt".into()),
        turn("turn/completed", "interrupted"),
    ]));
    let id = proxy.submit("hi");
    proxy.cancel(&id);
    proxy.turn(&id).assert_end(json!({"outcome": "cancelled", "outstanding": {"background": 1}}));
}

#[test]
fn every_request_gets_a_reply_and_no_wider_grant_is_relayed() {
    let asked = [
        ("of/the/future", json!({}), json!({"error": {"code": -32601}})),
        ("item/tool/requestUserInput", json!({"questions": 1}), json!({"error": {"code": -32602}})),
        ("item/fileChange/requestApproval", json!({"grantRoot": "/"}), json!({"result": {"decision": "decline"}})),
        ("mcpServer/elicitation/request", json!({"mode": "url"}), json!({"result": {"action": "decline"}})),
        ("item/tool/call", json!({}), json!({"result": {"success": false}})),
    ];
    let requests = asked.iter().flat_map(|(method, params, _)| {
        [line(json!({"id": method, "method": method, "params": params})), Act::AwaitLine]
    });
    let acts = accept()
        .into_iter()
        .chain([Act::AwaitLine])
        .chain(requests)
        .chain([say("done"), turn("turn/completed", "completed")]);
    let (mut proxy, agent, _bed) = faked(acts);
    proxy
        .run("hi")
        .assert_end(json!({"outcome": "success", "denied": ["fileChange", "mcpToolCall", "dynamicToolCall"]}));
    // The two wider grants are errors. The question and the tool call that cannot be read are notices.
    assert_eq!(proxy.stream.all("error").len(), 2);
    assert_eq!(proxy.stream.all("notice").len(), 2);

    let written = agent.stdin().unwrap();
    let written = Stream(serde_json::Deserializer::from_slice(&written).into_iter().map(Result::unwrap).collect());
    for (method, _, reply) in asked {
        assert_has(&written.matching(&json!({"id": method})).0[0], reply);
    }
}

/// The same line, with `json` in place of each string "?".
fn holding(json: &str, act: Act) -> Act {
    let Act::Stdout(line) = act else { panic!("{act:?} is no line") };
    Act::Stdout(line.replace(r#""?""#, json))
}

#[test]
fn half_an_emoji_loses_no_line() {
    let half = |act| holding(r#""a\ud83d""#, act);
    let failed = notify("turn/completed", json!({"turn": {"id": "U", "status": "failed", "error": {"message": "?"}}}));
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain([half(say("?")), half(failed)]));
    let turn = proxy.run("hi");
    assert_eq!(turn.said(), ["a\u{fffd}"]);
    turn.assert_end(json!({"basis": "codex:failed", "error": "a\u{fffd}"}));
}

#[test]
fn a_call_that_is_nested_too_deeply_is_shown_in_part_and_declined() {
    let item = |status| json!({"item": {"type": "mcpToolCall", "id": "c", "arguments": "?", "status": status}});
    let params = json!({"threadId": "T", "_meta": {"codex_approval_kind": "mcp_tool_call", "tool_params": "?"}});
    let acts = [
        notify("item/started", item("inProgress")),
        line(json!({"id": 7, "method": "mcpServer/elicitation/request", "params": params})),
    ];
    let acts = acts.map(|act| holding(&too_deep(), act)).into_iter().chain([
        Act::Await(r#""action":"decline""#.into()),
        holding(&too_deep(), notify("item/completed", item("failed"))),
        turn("turn/completed", "completed"),
    ]);
    let (mut proxy, _agent, _bed) = faked(accept().into_iter().chain(acts));
    let turn = proxy.run("hi");
    assert_eq!(turn.types()[2..], ["tool_use", "notice", "tool_result", "turn_end"]);
    turn.assert_end(json!({"outcome": "success", "denied": ["mcpToolCall"]}));
}

#[test]
fn a_crash_is_reported_with_the_end_of_stderr() {
    let (mut proxy, _agent, _bed) =
        faked(accept().into_iter().chain([Act::Stderr("\x1b[31mout of luck".into()), Act::Exit(1)]));
    let error = "codex app-server exited (exit status: 1): out of luck";
    proxy.run("hi").assert_end(json!({"failure": "session", "error": error}));
}
