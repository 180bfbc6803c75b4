//! The host's closures in a pool: through parking, on a spare and on a shared server.

use turnwise::{ForSession, Request};

use super::*;
use crate::pool::agents;

on_both!(
    closures_survive_parking,
    a_reopened_session_serves_with_the_new_requests_closures,
    a_spare_serves_with_the_closures_of_the_request_that_adopts_it,
    sessions_that_share_a_server_keep_their_own_closures,
);

/// Every closure of this request puts the tenant's name in what the model sees.
fn of_tenant(setup: &Setup, tenant: &'static str) -> Request<ForSession> {
    let note = move |what: &str| format!("{what} of {tenant}");
    setup
        .bypassing_session()
        .tool("order", "Finds an order.", move |_: Lookup| ready(note("tool")))
        .policy(move |call| match call.action {
            ToolAction::Host => ready(PolicyDecision::Allow),
            _ => ready(PolicyDecision::Deny(note("policy"))),
        })
        .after_tool(move |_| ready(Some(note("context"))))
        .at_stop(1, move |stopping| ready((stopping.continuations == 0).then(|| note("objection"))))
}

/// Runs a turn that meets each closure, and holds the conversation to one more text from each, all of them the tenant's.
async fn assert_served(setup: &Setup, client: &Client, tenant: &str, turns_so_far: usize) {
    let mark = format!("turn {turns_so_far} for {tenant}");
    client.succeed([setup.call_host("order", json!({"id": 7})), setup.command("touch made"), Step::say(&mark)]).await;
    let requests = setup.bed.model().requests();
    let mut bodies = requests.iter().filter(|it| !it.tools().is_empty()).map(|it| it.body.to_string());
    let history = bodies.rfind(|body| body.contains(&mark)).unwrap();
    for what in ["tool", "policy", "context", "objection"] {
        let own = history.matches(&format!("{what} of {tenant}")).count();
        let of_any_tenant = history.matches(&format!("{what} of tenant-")).count();
        assert!(own > turns_so_far && own == of_any_tenant, "{what}: {own} of {of_any_tenant} are {tenant}'s");
    }
    assert!(!setup.has_file("made"));
}

async fn closures_survive_parking(setup: Setup) {
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let client = Client::open_in(&pool, of_tenant(&setup, "tenant-a")).await;
    assert_served(&setup, &client, "tenant-a", 0).await;
    stats_when(&pool, |stats| stats.parked == 1).await;
    assert_served(&setup, &client, "tenant-a", 1).await;
    client.finish().await;
}

async fn a_reopened_session_serves_with_the_new_requests_closures(setup: Setup) {
    let pool = pool(|_| {});
    let client = Client::open_in(&pool, of_tenant(&setup, "tenant-earlier")).await;
    let id = client.session.ready().await.unwrap().session_id;
    let reopened = pool.open(of_tenant(&setup, "tenant-a").resume(id)).await.unwrap();
    assert_eq!(reopened.key(), client.session.key());
    assert_served(&setup, &client, "tenant-a", 0).await;
    client.finish().await;
}

async fn a_spare_serves_with_the_closures_of_the_request_that_adopts_it(setup: Setup) {
    let pool = pool(|options| options.max_agents = 1);
    pool.keep_warm(of_tenant(&setup, "tenant-template"), 1).await.unwrap();
    let client = Client::open_in(&pool, of_tenant(&setup, "tenant-a")).await;
    assert_served(&setup, &client, "tenant-a", 0).await;
    assert_eq!(pool.stats().await.started, 1, "the spare was not adopted");
    client.finish().await;
    pool.shutdown(PATIENCE).await;
}

async fn sessions_that_share_a_server_keep_their_own_closures(setup: Setup) {
    let pool = pool(|options| options.share_servers = true);
    let (one, other, plain) = tokio::join!(
        Client::open_in(&pool, of_tenant(&setup, "tenant-a")),
        Client::open_in(&pool, of_tenant(&setup, "tenant-b")),
        Client::open_in(&pool, setup.bypassing_session()),
    );
    let can_share = setup.driver.provider().sharer().is_some();
    assert_eq!(agents(&setup.bed, "").len(), if can_share { 1 } else { 3 });
    tokio::join!(assert_served(&setup, &one, "tenant-a", 0), assert_served(&setup, &other, "tenant-b", 0));
    one.finish().await;
    assert_served(&setup, &other, "tenant-b", 1).await;
    other.finish().await;

    plain.succeed([setup.command("touch unjudged")]).await;
    assert!(setup.has_file("unjudged"));
    assert!(!setup.last_request().tools().contains(&&*setup.host_tool_name("order")));
    plain.finish().await;
}
