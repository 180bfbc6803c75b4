//! A cancel ends its turn, stops its tool, and harms no later turn.

use turnwise::{EventKind, Outcome, Reply, ToolAction, ToolStatus, Turn, messages::Resolution, testkit::Step};

use super::setup::{EndlessCommand, Setup};
use crate::support::{client::Client, wait_until_gone};

pub async fn a_cancel_at_any_moment_leaves_the_session_fit(setup: &Setup) {
    let mut endless = EndlessCommand::add_to(&setup.bed);
    let mut client = Client::open(setup.driver.session().take_input()).await;

    // Right behind the prompt, before the agent can have read it.
    for _ in 0..2 {
        let turn = client.submit([Step::say("unsaid").held("never")]).await;
        cancel(&client, turn).await;
    }

    let turn = client.submit([Step::say("awaited").held("never")]).await;
    setup.reached_model("awaited").await;
    cancel(&client, turn).await;

    let turn = client.submit([setup.run("touch unapproved")]).await;
    client.next_request().await;
    cancel(&client, turn).await;
    let resolved = client.until("input_resolved").await;
    assert!(matches!(resolved.kind, EventKind::InputResolved { reason: Resolution::Cancelled, .. }), "{resolved:?}");

    let turn = client.submit([setup.run(EndlessCommand::NAME)]).await;
    client.reply_about(EndlessCommand::NAME, Reply::Allow).await;
    let tool = endless.started().await;
    cancel(&client, turn).await;
    wait_until_gone(tool);

    let record = client.finish().await;
    assert!(!setup.file("unapproved").exists());
    for command in ["touch unapproved", EndlessCommand::NAME] {
        assert_eq!(record.statuses(&ToolAction::Run { command: command.to_owned() }), [ToolStatus::Cancelled]);
    }
}

async fn cancel(client: &Client, turn: Turn) {
    client.session.cancel(turn.id()).await.unwrap();
    let end = turn.await.unwrap();
    assert_eq!(end.outcome, Outcome::Cancelled, "{end:?}");
    assert_eq!(client.succeed([Step::say("still here")]).await.answer.as_deref(), Some("still here"));
}
