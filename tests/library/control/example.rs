//! `examples/service.rs`, in this process, so that the test can hold and release the model.

#[allow(dead_code, reason = "its main is for the command line")]
#[path = "../../../examples/service.rs"]
mod service;

use self::service::Service;
use super::*;

on_both!(the_service_keeps_its_tenants_apart_steers_and_triages);

async fn reply(service: &mut Service, line: &str) -> String {
    service.accept(line).await.unwrap().await.unwrap()
}

async fn the_service_keeps_its_tenants_apart_steers_and_triages(setup: Setup) {
    let mut service = Service::new(setup.driver.clone(), setup.bed.project()).unwrap();
    let order = |id: u32| setup.call_host("order", json!({"id": id}));
    let work = script([order(7), setup.command("touch made"), Step::say("On its way.")]);
    assert_eq!(reply(&mut service, &format!("acme ask {work}")).await, "On its way.");
    setup.assert_model_saw("Order 7 is shipped.");
    setup.assert_model_saw("You may only look up orders");
    assert!(!setup.has_file("acme/made"));

    let work = script([order(8), answer(json!({"is_urgent": true, "team": "returns"}))]);
    assert_eq!(reply(&mut service, &format!("globex triage {work}")).await, "for returns, now");
    setup.assert_model_saw("There is no such order.");
    assert!(!setup.model_saw("Order 8 is lost."));

    let work = script([order(7).held("steered"), order(7), order(7)]);
    let asked = service.accept(&format!("acme ask {work}")).await.unwrap();
    setup.reached_model("steered").await;
    let steered = service.accept("acme steer Answer in French.").await.unwrap();
    setup.bed.model().release("steered");
    assert_eq!(steered.await.unwrap(), "the steer has joined its turn");
    asked.await.unwrap();
    setup.assert_model_saw("Answer in French.");
}

#[test]
fn the_service_is_under_150_lines() {
    assert!(include_str!("../../../examples/service.rs").lines().count() < 150);
}
