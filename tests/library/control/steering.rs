//! Each way in which a steer ends.

use turnwise::{
    ForSession, Progress, Prompt, Request, RunStream, ToolOutput, ToolSpec, Turn, TurnId, messages::HostCallId,
};

use super::{client::succeeded, *};

on_both!(
    a_steer_joins_at_the_next_step,
    a_late_steer_is_the_next_turn,
    a_cancel_drops_a_steer,
    the_sessions_end_drops_a_steer,
    a_run_waits_for_its_steer,
    a_run_waits_for_a_steer_that_came_after_an_unread_end,
);

const STEER: &str = "Mind the walrus.";

fn with_pause(setup: &Setup) -> Request<ForSession> {
    setup.session().client_tool(ToolSpec::new("pause", "Waits for the host.", json!({"type": "object"})))
}

/// A turn that is inside a call of `pause`.
struct Paused {
    turn: Turn,
    call: HostCallId,
}

async fn pause(setup: &Setup, client: &mut Client) -> Paused {
    let steps = [setup.call_host("pause", json!({})), setup.command("echo one"), setup.command("echo two")];
    let turn = client.submit(steps).await;
    let EventKind::ToolCall { call, .. } = client.until("tool_call").await.kind else { unreachable!() };
    Paused { turn, call: call.id }
}

fn times_in_history(setup: &Setup) -> usize {
    setup.last_request().body.to_string().matches(STEER).count()
}

async fn a_steer_joins_at_the_next_step(setup: Setup) {
    let mut client = Client::open(with_pause(&setup)).await;
    let Paused { turn, call } = pause(&setup, &mut client).await;
    let steer = client.session.steer(turn.id(), STEER);
    client.session.reply(call, ToolOutput::text("Go on.")).await.unwrap();

    let outcome = steer.await.unwrap();
    assert!(matches!(outcome, SteerOutcome::Joined), "{outcome:?}");
    succeeded(turn).await;
    assert_eq!(times_in_history(&setup), 1);
    assert_eq!(client.finish().await.count("turn_start"), 1);
}

async fn a_late_steer_is_the_next_turn(setup: Setup) {
    let client = Client::open(setup.session()).await;
    let first = client.submit([Step::say("first")]).await;
    let first_id = first.id();
    succeeded(first).await;

    let outcome = client.session.steer(first_id, format!("{STEER}\nReply with exactly: heard")).await.unwrap();
    let SteerOutcome::Requeued(turn) = outcome else { panic!("{outcome:?}") };
    assert_eq!(succeeded(turn).await.answer.as_deref(), Some("heard"));
    assert_eq!(times_in_history(&setup), 1);
    client.finish().await;
}

async fn a_cancel_drops_a_steer(setup: Setup) {
    let client = Client::open(setup.session()).await;
    let turn = client.submit([Step::say("Looking.").held("never")]).await;
    let cancelled = turn.id();
    setup.reached_model("Looking.").await;
    let queued = client.submit([Step::say("withdrawn")]).await;
    let of_queued_turn = client.session.steer(queued.id(), STEER);
    client.session.cancel(queued.id()).await.unwrap();
    client.session.cancel(cancelled).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    let of_ended_turn = client.session.steer(cancelled, STEER);

    for steer in [of_queued_turn, of_ended_turn] {
        let outcome = steer.await.unwrap();
        assert!(matches!(outcome, SteerOutcome::Dropped), "{outcome:?}");
    }
    client.succeed([Step::say("next")]).await;
    assert!(!setup.model_saw(STEER));
    client.finish().await;
}

async fn the_sessions_end_drops_a_steer(setup: Setup) {
    let mut client = Client::open(with_pause(&setup)).await;
    let Paused { turn, .. } = pause(&setup, &mut client).await;
    let steer = client.session.steer(turn.id(), STEER);
    client.session.close().await.unwrap();

    let outcome = steer.await.unwrap();
    assert!(matches!(outcome, SteerOutcome::Dropped), "{outcome:?}");
    assert!(!setup.model_saw(STEER));
    client.finish().await;
}

/// Reads a run up to the `ack` of its prompt.
async fn through_ack(run: &mut RunStream) -> Vec<Event> {
    let mut seen: Vec<Event> = Vec::new();
    while seen.last().is_none_or(|event| event.turn.is_none()) {
        let Some(Progress::Event(event)) = run.next().await else { panic!("the run has ended") };
        seen.push(event);
    }
    seen
}

/// The steer comes during the model's last reply. Whether it joins or is requeued, the verdict is the answer to it.
async fn a_run_waits_for_its_steer(setup: Setup) {
    let mut run = setup.run(script([Step::say("unsteered").held("gate")])).stream().await.unwrap();
    let seen = through_ack(&mut run).await;
    setup.reached_model("unsteered").await;
    let steer = run.session().steer(TurnId(1), "Reply with exactly: steered");
    setup.bed.model().release("gate");

    let (_, verdict) = crate::concluded(seen, run).await;
    assert_eq!(verdict.unwrap().text, "steered");
    assert!(!matches!(steer.await.unwrap(), SteerOutcome::Dropped));
}

async fn a_run_waits_for_a_steer_that_came_after_an_unread_end(setup: Setup) {
    let prompt = Prompt::from("Reply with exactly: unsteered").key("only");
    let mut run = setup.run(prompt.clone()).stream().await.unwrap();
    let seen = through_ack(&mut run).await;
    // A repeated key gives the same turn, whose end can then be awaited without reading the stream.
    succeeded(run.session().submit(prompt).await.unwrap()).await;
    let steer = run.session().steer(TurnId(1), "Reply with exactly: steered");

    let verdict = crate::concluded(seen, run).await.1.unwrap();
    assert_eq!(verdict.text, "steered");
    assert_eq!(verdict.usage.output_tokens, 2 * Step::OUTPUT_TOKENS);
    assert!(matches!(steer.await.unwrap(), SteerOutcome::Requeued(_)));
}
