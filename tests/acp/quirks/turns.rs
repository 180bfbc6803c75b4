//! Turns that the protocol alone would get wrong.

use turnwise::{
    Acp,
    testkit::{Cli, Step, script},
};

use super::start;
use crate::support::patiently;

#[tokio::test]
async fn copilots_model_may_say_what_looks_like_an_error() {
    let (_bed, driver) = start(Cli::Copilot, Acp::copilot());
    let verdict = patiently(async { driver.run(script([Step::say("Error: 500 is the answer")])).await }).await;
    assert_eq!(verdict.unwrap().text, "Error: 500 is the answer");
}
