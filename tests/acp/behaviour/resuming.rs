//! A conversation goes on in another process: in a resumed run, and in a session that was parked.

use std::time::Duration;

use turnwise::{
    ForRun, Pool, PoolOptions, Request, RunErrorKind, Sandbox,
    testkit::{Step, script},
};

use super::setup::Setup;
use crate::support::{
    PATIENCE,
    client::{Client, succeeded},
    processes, stats_when,
};

pub async fn a_run_denies_what_nobody_allows_and_can_be_resumed(setup: &Setup) {
    let prompt = format!("Remember the walrus. {}", script([setup.write("written", "hi\n")]));
    let first = setup.driver.run(prompt).await.unwrap();
    assert!(!setup.file("written").exists() && first.denied.len() == 1, "{first:?}");
    assert_eq!(processes(&setup.bed, ""), [0; 0]);

    let second = setup.driver.run(script([setup.run("touch ran")])).resume(&first.session_id).await.unwrap();
    assert!(!setup.file("ran").exists() && second.denied.len() == 1, "{second:?}");
    assert_eq!(second.session_id, first.session_id);
    setup.assert_model_saw("Remember the walrus.");

    // An agent may be bolder in a repository.
    assert!(setup.bed.command("git").args(["init", "--quiet"]).status().unwrap().success());
    let write = setup.driver.run(script([setup.write("written", "hi\n")]));
    let fork = write.clone().resume(&first.session_id).fork();
    if setup.agent.forks {
        assert_ne!(fork.await.unwrap().session_id, first.session_id);
        setup.assert_model_saw("Remember the walrus.");
    } else {
        assert_refused(fork, "fork").await;
        write.await.unwrap();
    }
    assert!(!setup.file("written").exists());

    // The protocol has no words for these.
    assert_refused(setup.driver.run("hi").max_budget_usd(1.0), "max_budget_usd").await;
    assert_refused(setup.driver.run("hi").sandbox(Sandbox::ReadOnly), "sandbox").await;
    assert_refused(setup.driver.run("hi").deny("Bash"), "deny").await;

    let unknown = setup.driver.run("hi").resume("0b5e0c1e-7a55-4d0e-9c57-3f1f6a1d2b44").await.unwrap_err();
    assert_eq!(unknown.kind, RunErrorKind::UnknownConversation, "{unknown:?}");
}

async fn assert_refused(request: Request<ForRun>, option: &str) {
    let refusal = request.await.unwrap_err();
    assert_eq!(refusal.kind, RunErrorKind::Refused, "{refusal:?}");
    assert!(refusal.message.contains(&format!("`{option}`")), "{refusal}");
}

pub async fn a_parked_session_keeps_its_history_and_its_model(setup: &Setup) {
    let pool = Pool::new(PoolOptions { park_after: Duration::ZERO, ..PoolOptions::default() }).unwrap();
    let client = Client::open_in(&pool, setup.driver.session().model(setup.agent.other_model)).await;

    for animal in ["walrus", "narwhal"] {
        let prompt = format!("Remember the {animal}. {}", script([Step::say(animal)]));
        let end = succeeded(client.session.submit(prompt).await.unwrap()).await;
        assert_eq!(end.answer.as_deref(), Some(animal));
        assert_eq!(Some(setup.last_request().model()), setup.agent.other_model.rsplit('/').next());
        assert!([0, Step::INPUT_TOKENS].contains(&end.usage.input_tokens), "{end:?}");
        stats_when(&pool, |stats| stats.parked == 1).await;
        assert_eq!(processes(&setup.bed, ""), [0; 0]);
    }
    setup.assert_model_saw("Remember the walrus.");

    // The agent replays the history as it loads, and none of that is news.
    let record = client.finish().await;
    assert_eq!([record.count("turn_start"), record.count("text"), record.count("error")], [2, 2, 0]);
    pool.shutdown(PATIENCE).await;
}
