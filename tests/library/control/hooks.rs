//! The hooks after a tool and at the stop.

use super::*;

on_both!(
    context_reaches_the_model_after_each_tool,
    the_stop_hook_makes_the_agent_go_on,
    a_stop_hook_that_reaches_its_bound_or_fails_is_no_success,
    a_cancel_during_the_stop_hook_cancels_the_turn,
);

async fn context_reaches_the_model_after_each_tool(setup: Setup) {
    let calls = Calls::new();
    let noted = calls.clone();
    let request = setup.bypassing_session().after_tool(move |finished| {
        let word = ["plain", "failing", "helped"].into_iter().find(|word| command_of(&finished.call).contains(word));
        noted.note(finished);
        ready(word.map(|word| format!("The host has seen the {word} one.")))
    });
    let client = Client::open(request).await;
    let delegate = (setup.tools.delegate)(&script([setup.command("echo helped")]));
    let steps = [setup.command("echo plain"), setup.command("echo failing; exit 3"), delegate];
    assert!(client.session.ask(script(steps)).await.unwrap().is_success());

    let calls = calls.all();
    for word in ["plain", "failing", "helped"] {
        setup.assert_model_saw(&format!("The host has seen the {word} one."));
        let finished = calls.iter().find(|finished| command_of(&finished.call).contains(word)).unwrap();
        assert_eq!(finished.output.trim_end(), word);
        assert_eq!(finished.call.task.is_some(), word == "helped");
    }
    client.finish().await;
}

async fn the_stop_hook_makes_the_agent_go_on(setup: Setup) {
    let stops = Calls::new();
    let noted = stops.clone();
    let request = setup.session().at_stop(2, move |stopping| {
        noted.note(format!("{} after {}", stopping.answer, stopping.continuations));
        ready((stopping.answer == "draft").then(|| "Check your work.".to_owned()))
    });
    let client = Client::open(request).await;
    // The second turn shows that each has a bound of its own.
    for _ in 0..2 {
        let end = client.succeed(["draft", "draft", "final"].map(Step::say)).await;
        assert_eq!(end.answer.as_deref(), Some("final"));
    }
    assert_eq!(stops.all(), ["draft after 0", "draft after 1", "final after 2"].repeat(2));
    setup.assert_model_saw("Check your work.");
    assert_eq!(client.finish().await.count("turn_start"), 2);
}

async fn a_stop_hook_that_reaches_its_bound_or_fails_is_no_success(setup: Setup) {
    // That is past the bound which Claude has of its own.
    const BOUND: u32 = 10;
    let request = setup.session().timeouts(|timeouts| timeouts.hook = Duration::from_secs(2));
    let client = Client::open(request.at_stop(BOUND, |stopping| async move {
        match stopping.answer.as_str() {
            "panic" => panic!("as the test intends"),
            "hang" => pending().await,
            "fine" => None,
            _ => Some("Not yet.".to_owned()),
        }
    }))
    .await;
    for (answer, cause) in [("never", "after 10 continuations"), ("panic", "panicked"), ("hang", "time limit")] {
        let end = client.turn([Step::say(answer)]).await;
        assert_eq!(end.failure, Some(Failure::Halted), "{end:?}");
        assert!(end.error.as_ref().unwrap().contains(cause), "{end:?}");
    }
    client.succeed([Step::say("fine")]).await;
    client.finish().await;
}

async fn a_cancel_during_the_stop_hook_cancels_the_turn(setup: Setup) {
    let (called, mut calls) = tokio::sync::mpsc::unbounded_channel();
    let client = Client::open(setup.session().at_stop(1, move |_| {
        called.send(()).unwrap();
        pending()
    }))
    .await;
    let turn = client.submit([Step::say("draft")]).await;
    calls.recv().await;
    client.session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    client.finish().await;
}
