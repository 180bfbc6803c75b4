//! The host's tools as dynamic tools.

use turnwise::{Image, ToolOutput};

use super::*;

#[tokio::test]
async fn a_script_calls_tools_at_once_and_reads_their_errors() {
    let bed = bed();
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let source = "text((await Promise.all([tools.meet_up({n: 1}), tools.meet_up({n: 2})])).join(' and '))";
    let run = bed.run(script([Step::tool("exec", json!(source))])).tool("meet-up", "Waits.", move |args: Number| {
        let both = both.clone();
        async move {
            both.wait().await;
            if args.n == 1 { Ok("first") } else { Err("second") }
        }
    });
    let (_, events) = observe(run).await;
    assert!(bed.model_saw("first and Error: second"));
    for (call, result) in <[_; 2]>::try_from(calls(&events)).unwrap() {
        assert_eq!((call.tool.as_str(), call.action), ("meet-up", ToolAction::Host));
        assert_eq!(result.is_error, call.input == json!({"n": 2}));
    }
    assert!(!crate::kinds(&events).contains(&"notice"), "{events:#?}");
}

#[tokio::test]
async fn an_image_reaches_the_model() {
    let bed = bed();
    let gif = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let run = bed.run(script([Step::tool("draw", json!({"n": 1}))]));
    succeed(run.tool("draw", "Draws.", |_: Number| async { ToolOutput::from(Image::new(gif.to_vec()).unwrap()) }))
        .await;
    assert!(bed.model_saw("input_image"));
}

#[tokio::test]
async fn a_call_that_a_script_leaves_open_ends_with_its_turn() {
    let bed = bed();
    let source = "// @exec: {\"yield_time_ms\": 1}\ntext(await tools.slow({}))";
    let tool = turnwise::ToolSpec::new("slow", "Waits.", json!({"type": "object"}));
    let (session, mut events) = session(&bed).client_tool(tool).open().await.unwrap();
    let turn = session.submit(script([Step::tool("exec", json!(source)), Step::say("done").held("called")])).await;
    let EventKind::ToolCall { call, .. } = up_to(&mut events, "tool_call").await.pop().unwrap().kind else { panic!() };
    bed.model().release("called");
    assert_eq!(turn.unwrap().await.unwrap().outcome, Outcome::Success);
    assert_eq!(json!(up_to(&mut events, "call_end").await.pop())["reason"], "backend_closed");
    session.reply(call.id, ToolOutput::text("late")).await.unwrap_err();
    complete(&session, "again".into()).await;
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_cancelled_call_gives_the_model_no_further_step() {
    let bed = bed();
    let request = session(&bed).tool("stuck", "Never ends.", |_: Number| std::future::pending::<String>());
    let (session, mut events) = request.open().await.unwrap();
    let turn = session.submit(script([Step::tool("stuck", json!({"n": 1}))])).await.unwrap();
    let seen = up_to(&mut events, "tool_call").await;
    session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    session.close().await.unwrap();
    assert_eq!(statuses(&crate::finished(seen, events).await), [ToolStatus::Cancelled]);
    assert_eq!(bed.model().requests().len(), 1);
}

#[tokio::test]
async fn a_name_that_codex_would_not_call_is_refused() {
    let bed = bed();
    for name in ["exec_command", "exec-command", "wait", "Bash", "mcp__demo__note", "one-two"] {
        let run = bed.run("hi").tool("one_two", "A tool.", |_: Number| async { "" });
        let message = refusal(run.tool(name, "A tool.", |_: Number| async { "" })).await;
        assert!(message.contains(name), "{message}");
    }
}

#[tokio::test]
async fn a_past_thread_takes_only_the_tools_that_it_has() {
    let bed = bed();
    let thread = succeed(doubling(bed.run("hi"))).await.session_id;
    let call = || bed.run(script([Step::tool("double", json!({"n": 4}))]));
    for past in [call().resume(&thread).fork(), call().resume(&thread), call().resume_latest()] {
        let added = doubling(past.clone()).tool("halve", "Halves.", |_: Number| async { "" });
        let changed = past.clone().tool("double", "Triples.", |_: Number| async { "" });
        for (request, name) in [(added, "'halve'"), (changed, "'double'")] {
            let error = request.await.unwrap_err();
            assert!(error.message.contains(name), "{error}");
        }
        let (_, events) = observe(doubling(past)).await;
        assert_eq!(calls(&events)[0].1.output(), "doubled-8");
    }
}

#[tokio::test]
async fn codex_exec_points_to_the_app_server() {
    let bed = Bed::new(Interface::Exec);
    let judged = Seen::default().judge(bed.run("hi"), |_| PolicyDecision::Allow);
    for run in [doubling(bed.run("hi")), judged, bed.run("hi").at_stop(1, |_| async { None })] {
        assert!(refusal(run).await.contains("use Codex's app-server"));
    }
}
