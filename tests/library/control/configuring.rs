//! Changes of the model, the effort and the permissions between turns.

use turnwise::Configuration;

use super::{client::succeeded, *};

on_both!(
    a_change_holds_from_the_next_turn_on_and_through_parking,
    permissions_change_both_ways_and_through_parking,
    a_change_ends_a_bypass,
    a_change_and_a_schema_leave_background_tasks_running,
);

#[track_caller]
fn assert_changed(setup: &Setup) {
    let request = setup.last_request();
    assert_eq!(request.body["model"], setup.words.other_model);
    assert_eq!(request.body.pointer(setup.words.effort_pointer), Some(&json!("low")));
}

fn change(setup: &Setup) -> Configuration {
    Configuration::default().model(setup.words.other_model).effort("low")
}

async fn a_change_holds_from_the_next_turn_on_and_through_parking(setup: Setup) {
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let client = Client::open_in(&pool, setup.session().effort("high")).await;
    let running = client.submit([setup.command("echo first").held("configured"), Step::say("first")]).await;
    let queued = client.submit([Step::say("queued")]).await;
    setup.reached_model("echo first").await;
    client.session.configure(change(&setup)).await.unwrap();
    setup.bed.model().release("configured");

    assert_ne!(succeeded(running).await.model.as_deref(), Some(setup.words.other_model));
    assert_eq!(succeeded(queued).await.model.as_deref(), Some(setup.words.other_model));
    assert_changed(&setup);

    stats_when(&pool, |stats| stats.parked == 1).await;
    client.succeed([Step::say("woken")]).await;
    assert_changed(&setup);
    assert_eq!(client.finish().await.count("configured"), 1);
}

async fn can_write(setup: &Setup, client: &Client, name: &str) -> bool {
    client.succeed([setup.command(&format!("touch {name}"))]).await;
    setup.has_file(name)
}

async fn permissions_change_both_ways_and_through_parking(setup: Setup) {
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let client = Client::open_in(&pool, setup.session()).await;
    for (change, may_write) in [(&setup.words.may_not_write, false), (&setup.words.may_write, true)] {
        client.session.configure(change.clone()).await.unwrap();
        assert_eq!(can_write(&setup, &client, "before").await, may_write);
        stats_when(&pool, |stats| stats.parked == 1).await;
        assert_eq!(can_write(&setup, &client, "after").await, may_write);
    }
    client.finish().await;
}

async fn a_change_ends_a_bypass(setup: Setup) {
    let mut client = Client::open(setup.bypassing_session()).await;
    assert!(can_write(&setup, &client, "before").await);
    client.session.configure(setup.words.may_not_write.clone()).await.unwrap();
    let EventKind::Configured { permissions, .. } = client.until("configured").await.kind else { unreachable!() };
    assert!(!permissions.bypass);
    assert!(!can_write(&setup, &client, "after").await);
    client.finish().await;
}

async fn a_change_and_a_schema_leave_background_tasks_running(setup: Setup) {
    let client = Client::open(setup.session().policy(allow_all)).await;
    client.succeed([(setup.tools.command_in_background)("sleep 613")]).await;
    let tasks = client.session.status().await.unwrap().tasks;
    assert_eq!(tasks.len(), 1);

    let verdict = client.session.ask(script([answer(json!({"id": 7}))])).typed::<Lookup>().await.unwrap();
    assert_eq!(verdict.structured.map(|answer| answer.id), Some(7));
    assert_eq!(verdict.stopped_tasks, []);
    client.session.configure(change(&setup)).await.unwrap();
    client.succeed([Step::say("changed")]).await;

    assert_changed(&setup);
    assert_eq!(client.session.status().await.unwrap().tasks, tasks);
    assert_ne!(processes(&setup.bed, "sleep 613"), [0; 0]);
    client.finish().await;
}
