//! Text, images, usage, and the ways in which the model fails.

use std::{fs, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use turnwise::{
    EventKind, Failure, Feature, Image, Outcome, Prompt, ToolAction, ToolStatus, TurnEnd, TurnId,
    testkit::{Step, script},
};

use super::setup::Setup;
use crate::support::{
    client::{Client, Record, succeeded},
    png,
};

pub async fn each_turn_ends_truthfully(setup: &Setup) {
    let mut client = Client::open(setup.driver.session().deltas()).await;
    let ready = client.session.ready().await.unwrap();
    assert_eq!(ready.agent, setup.agent.cli.name());
    assert!(!ready.permissions.bypass && !ready.project_trusted, "{ready:?}");

    let streamed = text_comes_before_its_reply_ends(setup, &mut client).await;
    queued_prompts_each_get_their_own_answer(&client).await;
    a_read_needs_no_approval_and_usage_is_the_turns_own(setup, &client).await;
    an_image_reaches_the_model(setup, &client).await;
    an_api_error_is_an_error(setup, &client).await;
    a_reply_at_the_token_limit_is_not_called_whole(&client).await;
    a_broken_stream_is_retried_or_an_error(setup, &client).await;

    let record = client.finish().await;
    assert_eq!(texts(&record, streamed, "text_delta").concat(), "ababab");
    assert_eq!(texts(&record, streamed, "text"), ["ababab"]);
    assert_eq!(
        texts(&record, streamed, "thinking_delta").concat().trim(),
        texts(&record, streamed, "thinking").concat().trim()
    );
    assert!(texts(&record, streamed, "thinking").concat().contains("Let me see."));
    let runs = record.tool_runs();
    let [read] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!(read.call.action, ToolAction::Read { paths: vec![setup.file("note.txt")] });
    assert_eq!(read.result.status, ToolStatus::Completed);
}

async fn text_comes_before_its_reply_ends(setup: &Setup, client: &mut Client) -> TurnId {
    let reply = Step::say("ab").repeated(3, Duration::ZERO).thinking("Let me see.").held_mid_text("seen");
    let turn = client.submit([reply]).await;
    let id = turn.id();
    client.until("text_delta").await;
    setup.bed.model().release("seen");
    let end = succeeded(turn).await;
    assert_eq!(end.answer.as_deref(), Some("ababab"));
    assert_usage(setup, &end, Step::INPUT_TOKENS, 1);
    id
}

async fn queued_prompts_each_get_their_own_answer(client: &Client) {
    let first = client.submit([Step::say("first")]).await;
    let second = client.submit([Step::say("zwëite 🦀")]).await;
    assert_eq!(succeeded(first).await.answer.as_deref(), Some("first"));
    assert_eq!(succeeded(second).await.answer.as_deref(), Some("zwëite 🦀"));
}

async fn a_read_needs_no_approval_and_usage_is_the_turns_own(setup: &Setup, client: &Client) {
    fs::write(setup.file("note.txt"), "The walrus is in.\n").unwrap();
    let read = (setup.agent.read)(&setup.file("note.txt"));
    let end = client.succeed([read.input_tokens(300), Step::say("read").input_tokens(400)]).await;
    assert_eq!(end.answer.as_deref(), Some("read"));
    setup.assert_model_saw("The walrus is in.");
    assert_usage(setup, &end, 700, 2);
}

/// Usage is the whole turn's and no more, or absent.
#[track_caller]
fn assert_usage(setup: &Setup, end: &TurnEnd, input_tokens: u64, replies: u64) {
    let reported = [end.usage.input_tokens, end.usage.output_tokens];
    if setup.agent.tells_usage || reported != [0, 0] {
        assert_eq!(reported, [input_tokens, replies * Step::OUTPUT_TOKENS], "{end:?}");
    }
}

async fn an_image_reaches_the_model(setup: &Setup, client: &Client) {
    let prompt = Prompt::from(script([Step::say("a square")])).image(Image::new(png()).unwrap());
    succeeded(client.session.submit(prompt).await.unwrap()).await;
    setup.assert_model_saw(&STANDARD.encode(png()));
}

async fn an_api_error_is_an_error(setup: &Setup, client: &Client) {
    let end = client.turn([Step::http_error(400, "invalid_request_error", "not today")]).await;
    assert_eq!(end.failure, Some(Failure::Api), "{end:?}");
    assert!(end.error.as_ref().unwrap().contains("not today"), "{end:?}");

    let end = client.turn([Step::http_error(401, "authentication_error", "invalid x-api-key")]).await;
    if setup.driver.provider().features().contains(Feature::BlockReports) {
        assert_eq!(end.failure, Some(Failure::Rejected), "{end:?}");
    } else {
        assert!(matches!(end.failure, Some(Failure::Rejected | Failure::Api)), "{end:?}");
    }

    // An answer that only looks like an error is none.
    let end = client.succeed([Step::say("Error: is how that line begins.")]).await;
    assert_eq!(end.answer.as_deref(), Some("Error: is how that line begins."));
}

async fn a_reply_at_the_token_limit_is_not_called_whole(client: &Client) {
    // An agent may ask the model to go on, so every later reply is cut too.
    let end = client.turn(vec![Step::say("half a sen").stop_reason("max_tokens"); 12]).await;
    assert!(end.outcome == Outcome::Error || end.basis.0 == "marker:end_turn_or_cut", "{end:?}");
}

/// It comes last, since an agent that does not retry leaves the second reply in the model's queue.
async fn a_broken_stream_is_retried_or_an_error(setup: &Setup, client: &Client) {
    setup.bed.model().queue([Step::say("half a sen").cut_off(), Step::say("A whole sentence.")]);
    let end = client.session.submit("Say something.").await.unwrap().await.unwrap();
    match end.outcome {
        Outcome::Success => assert!(end.answer.as_ref().unwrap().ends_with("A whole sentence."), "{end:?}"),
        _ => assert_eq!(end.failure, Some(Failure::Api), "{end:?}"),
    }
}

/// The texts of one turn's events of one type.
fn texts<'a>(record: &'a Record, turn: TurnId, kind: &str) -> Vec<&'a str> {
    let of_turn = record.0.iter().filter(|event| event.turn.is_some_and(|own| own.id == turn));
    let texts = of_turn.filter(|event| <&str>::from(&event.kind) == kind).map(|event| match &event.kind {
        EventKind::Text { text }
        | EventKind::TextDelta { text }
        | EventKind::Thinking { text }
        | EventKind::ThinkingDelta { text } => text.as_str(),
        other => panic!("{other:?} has no text"),
    });
    texts.collect()
}
