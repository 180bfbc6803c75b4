//! The host's own tools.

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::sync::{Barrier, mpsc};
use turnwise::{Image, ToolOutput, ToolSpec};

use super::{client::succeeded, *};

on_both!(
    a_tool_gives_text_json_an_image_or_an_error_with_no_approval,
    wrong_arguments_go_back_to_the_model,
    calls_run_at_the_same_time,
    a_subagent_calls_a_tool,
    a_cancel_drops_the_calls_future,
    a_panic_or_a_timeout_is_the_tools_error,
    the_client_answers_a_tool_that_has_no_closure,
);

async fn a_tool_gives_text_json_an_image_or_an_error_with_no_approval(setup: Setup) {
    let request = setup
        .session()
        .take_input()
        .tool("order", "Finds an order.", |args: Lookup| ready(format!("Order {} has shipped.", args.id)))
        .tool("stock", "Counts the stock.", |args: Lookup| ready(json!([args.id * 1111, args.id])))
        .tool("photo", "Shows the goods.", |()| ready(Image::new(png())))
        .tool("refund", "Pays back.", |_: Lookup| ready(Err::<String, _>("The till is shut.")));
    let client = Client::open(request).await;
    let names = ["order", "stock", "photo", "refund"];
    let input_of = |name| if name == "photo" { json!({}) } else { json!({"id": 7}) };
    client.succeed(names.map(|name| setup.call_host(name, input_of(name)))).await;

    let first = setup.bed.model().request(|request| !request.tools().is_empty()).await;
    for name in names {
        assert!(first.tools().contains(&&*setup.host_tool_name(name)), "{name} is deferred: {:?}", first.tools());
    }
    for text in ["Finds an order.", "Order 7 has shipped.", "[7777,7]", &STANDARD.encode(png()), "The till is shut."] {
        setup.assert_model_saw(text);
    }
    let record = client.finish().await;
    use ToolStatus::{Completed, Failed};
    assert_eq!(record.statuses(&ToolAction::Host), [Completed, Completed, Completed, Failed]);
    assert_eq!(record.tool_runs()[0].call.input, json!({"id": 7}));
    assert_eq!(record.tool_runs()[0].result.output(), "Order 7 has shipped.");
    assert_eq!(record.count("input_request"), 0);
}

async fn wrong_arguments_go_back_to_the_model(setup: Setup) {
    let ids = Calls::new();
    let noted = ids.clone();
    let order = move |args: Lookup| {
        noted.note(args.id);
        ready("found")
    };
    let client = Client::open(setup.session().tool("order", "Finds an order.", order)).await;
    let inputs = [json!({"id": "seven"}), json!({}), json!({"id": -1}), json!({"id": 1_u64 << 40}), json!({"id": 7})];
    client.succeed(inputs.map(|input| setup.call_host("order", input))).await;

    assert_eq!(ids.all(), [7]);
    setup.assert_model_saw("was not called");
    use ToolStatus::{Completed, Failed};
    assert_eq!(client.finish().await.statuses(&ToolAction::Host), [Failed, Failed, Failed, Failed, Completed]);
}

async fn calls_run_at_the_same_time(setup: Setup) {
    let both = Arc::new(Barrier::new(2));
    let meet = move |args: Lookup| {
        let both = both.clone();
        async move {
            both.wait().await;
            format!("met {}", args.id)
        }
    };
    let client = Client::open(setup.session().tool("meet", "Waits for another call.", meet)).await;
    let step = setup.call_host("meet", json!({"id": 1})).and_tool(setup.host_tool_name("meet"), json!({"id": 2}));
    client.succeed([step]).await;

    let record = client.finish().await;
    assert_eq!(record.tool_runs().len(), 2);
    for run in record.tool_runs() {
        assert_eq!(run.result.output(), format!("met {}", run.call.input["id"]));
    }
}

async fn a_subagent_calls_a_tool(setup: Setup) {
    let order = |args: Lookup| ready(format!("Order {} has shipped.", args.id));
    let mut client = Client::open(setup.session().tool("order", "Finds an order.", order)).await;
    let work = script([setup.call_host("order", json!({"id": 7}))]);
    assert!(client.session.ask(script([(setup.tools.delegate_with_host_tools)(&work)])).await.unwrap().is_success());

    setup.assert_model_saw("Order 7 has shipped.");
    let call = client.until("tool_call").await;
    assert!(matches!(call.kind, EventKind::ToolCall { task: Some(_), .. }), "{call:?}");
    assert_eq!(client.finish().await.statuses(&ToolAction::Host), [ToolStatus::Completed]);
}

async fn a_cancel_drops_the_calls_future(setup: Setup) {
    // Each call hands out a channel that closes when its future is dropped.
    let (started, mut calls) = mpsc::unbounded_channel();
    let wait = move |_: Lookup| {
        let (alive, dropped) = mpsc::channel::<()>(1);
        started.send(dropped).unwrap();
        async move {
            let _alive = alive;
            pending::<String>().await
        }
    };
    let client = Client::open(setup.session().tool("hang", "Never answers.", wait)).await;
    let turn = client.submit([setup.call_host("hang", json!({"id": 1}))]).await;
    let mut dropped = calls.recv().await.unwrap();
    assert_eq!(client.session.status().await.unwrap().calls.len(), 1);

    client.session.cancel(turn.id()).await.unwrap();
    assert_eq!(dropped.recv().await, None);
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    assert_eq!(client.succeed([Step::say("next")]).await.answer.as_deref(), Some("next"));
    assert_eq!(client.finish().await.statuses(&ToolAction::Host), [ToolStatus::Cancelled]);
}

async fn a_panic_or_a_timeout_is_the_tools_error(setup: Setup) {
    async fn crash(_: Lookup) -> String {
        panic!("the host's secret, as the test intends")
    }
    let request = setup
        .session()
        .timeouts(|timeouts| timeouts.tool = Duration::from_secs(1))
        .tool("crash", "Panics.", crash)
        .tool("hang", "Never answers.", |_: Lookup| pending::<String>());
    let client = Client::open(request).await;
    client.succeed(["crash", "hang"].map(|name| setup.call_host(name, json!({"id": 1})))).await;

    setup.assert_model_saw("The tool did not answer within its time limit.");
    assert!(!setup.model_saw("the host's secret"));
    assert_eq!(client.finish().await.statuses(&ToolAction::Host), [ToolStatus::Failed; 2]);
}

async fn the_client_answers_a_tool_that_has_no_closure(setup: Setup) {
    let tool = ToolSpec::new("order", "Finds an order.", json!({"type": "object", "required": ["id"]}));
    let mut client = Client::open(setup.session().client_tool(tool)).await;
    let turn = client.submit([setup.call_host("order", json!({"id": 7}))]).await;
    let event = client.until("tool_call").await;
    assert_eq!(event.outstanding.call, 1);
    let EventKind::ToolCall { call, .. } = event.kind else { unreachable!() };
    assert_eq!(call.name, "order");

    client.session.reply(call.id, ToolOutput::text("It has shipped.")).await.unwrap();
    succeeded(turn).await;
    setup.assert_model_saw("It has shipped.");
    let record = client.finish().await;
    assert_eq!(call.tool_use_id.as_ref(), Some(&record.tool_runs()[0].call.tool_use_id));
}
