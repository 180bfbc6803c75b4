//! A schema for one turn, and `Session::ask`.

use turnwise::RunErrorKind;

use super::{client::succeeded, *};

on_both!(
    a_schema_binds_only_its_own_turn,
    an_answer_that_does_not_fit_is_no_success,
    a_verdict_is_of_its_own_prompt_among_others,
    a_verdict_waits_for_the_subagent,
    a_cancelled_prompt_has_no_verdict,
);

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Triage {
    is_urgent: bool,
    owner: Option<String>,
}

async fn a_schema_binds_only_its_own_turn(setup: Setup) {
    let client = Client::open(setup.session()).await;
    let asking = client.session.ask(script([answer(json!({"is_urgent": true, "owner": "Ada"}))]));
    let verdict = asking.typed::<Triage>().await.unwrap();
    assert_eq!(verdict.structured, Some(Triage { is_urgent: true, owner: Some("Ada".to_owned()) }));
    assert_eq!(verdict.session_id, client.session.ready().await.unwrap().session_id);

    let verdict = client.session.ask(script([answer(json!({"id": 7}))])).typed::<Lookup>().await.unwrap();
    assert_eq!(verdict.structured.map(|answer| answer.id), Some(7));

    let verdict = client.session.ask("Reply with exactly: plain").await.unwrap();
    assert!(verdict.is_success() && verdict.structured.is_none(), "{verdict:?}");
    assert_eq!(verdict.text, "plain");
    client.finish().await;
}

async fn an_answer_that_does_not_fit_is_no_success(setup: Setup) {
    let client = Client::open(setup.session()).await;
    for step in [answer(json!({"is_urgent": "very"})), Step::say("No answer.")] {
        let verdict = client.session.ask(script([step])).typed::<Triage>().await.unwrap();
        assert_eq!(verdict.failure, Some(Failure::SchemaUnmet), "{verdict:?}");
        assert_eq!(verdict.structured, None);
    }
    client.succeed([Step::say("plain")]).await;
    client.finish().await;
}

async fn a_verdict_is_of_its_own_prompt_among_others(setup: Setup) {
    let client = Client::open(setup.session()).await;
    let before = client.submit([Step::say("before").held("all are queued")]).await;
    let asked = client.session.ask(script([Step::say("mine").input_tokens(700)])).submit().await.unwrap();
    let after = client.submit([Step::say("after").held("the verdict is in")]).await;
    setup.bed.model().release("all are queued");

    let verdict = asked.await.unwrap();
    assert_eq!(verdict.text, "mine");
    assert_eq!(verdict.usage.input_tokens, 700);
    setup.bed.model().release("the verdict is in");
    succeeded(before).await;
    succeeded(after).await;
    client.finish().await;
}

async fn a_verdict_waits_for_the_subagent(setup: Setup) {
    let client = Client::open(setup.bypassing_session()).await;
    let work = script([setup.command("touch helped").delayed(Duration::from_millis(500))]);
    let steps = [(setup.tools.delegate)(&work), answer(json!({"id": 7}))];
    let verdict = client.session.ask(script(steps)).typed::<Lookup>().await.unwrap();

    assert!(setup.has_file("helped"));
    assert_eq!(verdict.failure, None, "{:?}", verdict.error);
    assert_eq!(verdict.structured.map(|answer| answer.id), Some(7));
    let state = client.session.status().await.unwrap();
    assert!(state.turns.is_empty() && state.tasks.is_empty(), "{state:?}");
    client.finish().await;
}

async fn a_cancelled_prompt_has_no_verdict(setup: Setup) {
    let client = Client::open(setup.session()).await;
    let asking = client.session.ask(script([Step::say("never").held("never")])).typed::<Triage>();
    let asked = asking.submit().await.unwrap();
    setup.reached_model("never").await;
    client.session.cancel(asked.id()).await.unwrap();

    assert_eq!(asked.await.unwrap_err().kind, RunErrorKind::Cancelled);
    assert_eq!(client.succeed([Step::say("plain")]).await.structured, None);
    client.finish().await;
}
