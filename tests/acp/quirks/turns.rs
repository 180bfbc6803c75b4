//! Turns that the protocol alone would get wrong.

use serde_json::json;
use turnwise::{
    Acp, EventKind, Outcome,
    messages::TurnKind,
    testkit::{Cli, Step, script},
};

use super::{put, start};
use crate::support::patiently;

#[tokio::test]
async fn copilots_model_may_say_what_looks_like_an_error() {
    let (_bed, driver) = start(Cli::Copilot, Acp::copilot());
    let verdict = patiently(async { driver.run(script([Step::say("Error: 500 is the answer")])).await }).await;
    assert_eq!(verdict.unwrap().text, "Error: 500 is the answer");
}

#[tokio::test]
async fn qwens_woken_turn_is_unowned() {
    a_woken_turn_is_unowned(Cli::Qwen, Acp::qwen(), "run_shell_command", "is_background").await;
}

#[tokio::test]
async fn kimis_woken_turn_is_unowned() {
    a_woken_turn_is_unowned(Cli::Kimi, Acp::kimi(), "Bash", "run_in_background").await;
}

async fn a_woken_turn_is_unowned(cli: Cli, agent: Acp, shell: &str, background: &str) {
    let (bed, driver) = start(cli, agent);
    let command = "until test -e go; do sleep 0.05; done";
    let launch = Step::tool(shell, json!({"command": command, "description": "Wait", background: true}));
    patiently(async {
        let (session, mut events) = driver.session().bypass_permissions().open().await.unwrap();
        let end = session.submit(script([launch])).await.unwrap().await.unwrap();
        assert_eq!(end.outcome, Outcome::Success);

        put(bed.project().join("go"), "");
        let woken = loop {
            let event = events.next().await.unwrap();
            if let EventKind::TurnEnd(end) = event.kind
                && event.turn.is_some_and(|turn| turn.kind == TurnKind::Unowned)
            {
                break end;
            }
        };
        assert_eq!((woken.outcome, woken.answer.as_deref()), (Outcome::Success, Some("OK")));
        session.close().await.unwrap();
    })
    .await;
}
