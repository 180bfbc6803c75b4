//! Steers in Claude's queue, beside the user's hooks and the news of its tasks.

use serde_json::json;
use turnwise::{
    Configuration, EventKind, Failure, Outcome, SteerOutcome, Turn,
    testkit::{Step, Testbed, script},
};

use super::{Chat, bash, bed, exists, last_body, request, save_settings, user_hook};

/// Begins a turn whose first reply is held at the gate `reply`.
async fn held_turn(bed: &Testbed, chat: &Chat, reply: Step) -> Turn {
    let turn = chat.session.submit(script([reply.held("reply")])).await.unwrap();
    bed.model().request(|request| request.last_user_texts().concat().contains(r#""hold":"reply""#)).await;
    turn
}

#[tokio::test]
async fn a_steer_that_a_hook_refuses_has_not_joined() {
    let bed = bed();
    let hook = r#"case "$(cat)" in *secret*) echo 'No secrets.' >&2; exit 2;; *slow*) sleep 0.5;; esac"#;
    save_settings(&bed, user_hook("UserPromptSubmit", hook));
    let chat = Chat::open(request(&bed).allow("Bash")).await;
    let turn = held_turn(&bed, &chat, bash("sleep 0.5")).await;
    let [refused, slow] = ["a secret", "slow heron"].map(|text| chat.session.steer(turn.id(), text));
    bed.model().release("reply");

    assert!(matches!(slow.await.unwrap(), SteerOutcome::Joined));
    let SteerOutcome::Requeued(later) = refused.await.unwrap() else { panic!("it was not requeued") };
    assert_eq!(turn.await.unwrap().outcome, Outcome::Success);
    let end = later.await.unwrap();
    assert_eq!(end.failure, Some(Failure::Undelivered));
    assert!(end.error.unwrap().contains("No secrets."));
    let body = last_body(&bed).to_string();
    assert!(body.contains("slow heron") && !body.contains("a secret"));
    chat.close().await;
}

#[tokio::test]
async fn several_steers_that_miss_their_turn_are_each_seen_once() {
    let bed = bed();
    let chat = Chat::open(request(&bed)).await;
    let turn = held_turn(&bed, &chat, Step::say("Done.")).await;
    let texts = ["first heron", "second heron", "third heron"];
    let steers = texts.map(|text| chat.session.steer(turn.id(), text));
    chat.session.status().await.unwrap();
    bed.model().release("reply");
    for steer in steers {
        let SteerOutcome::Requeued(later) = steer.await.unwrap() else { panic!("it was not requeued") };
        assert_eq!(later.await.unwrap().outcome, Outcome::Success);
    }
    let body = last_body(&bed).to_string();
    assert_eq!(texts.map(|text| body.matches(text).count()), [1; 3]);
    chat.close().await;
}

#[tokio::test]
async fn a_cancel_takes_steers_back_and_leaves_the_news_of_a_task() {
    let bed = bed();
    let chat = Chat::open(request(&bed).allow("Bash")).await;
    assert!(bed.command("mkfifo").arg("go").status().unwrap().success());
    let waiting = json!({ "command": "echo $$ >pid; cat go", "run_in_background": true });
    chat.turn(script([Step::tool("Bash", waiting)])).await;
    let turn = held_turn(&bed, &chat, Step::say("Never.")).await;
    let steer = chat.session.steer(turn.id(), "lost heron");
    std::fs::write(bed.project().join("go"), "").unwrap();
    crate::wait_until_gone(std::fs::read_to_string(bed.project().join("pid")).unwrap().trim().parse().unwrap());
    chat.session.cancel(turn.id()).await.unwrap();

    assert!(matches!(steer.await.unwrap(), SteerOutcome::Dropped));
    let woken = bed.model().request(|request| request.body["messages"].to_string().contains("<task-id>")).await;
    assert!(!woken.body.to_string().contains("lost heron"));
    chat.close().await;
}

#[tokio::test]
async fn a_steer_that_misses_its_turn_runs_on_the_new_permissions_or_not_at_all() {
    for mode in ["manual", "auto"] {
        let bed = bed();
        save_settings(&bed, json!({ "permissions": { "disableAutoMode": "disable" } }));
        let mut chat = Chat::open(request(&bed).bypass_permissions()).await;
        let turn = held_turn(&bed, &chat, Step::say("Done.")).await;
        let steer = chat.session.steer(turn.id(), script([bash("touch unasked").held("call")]));
        chat.session.configure(Configuration::default().permission_mode(mode)).await.unwrap();
        bed.model().release("reply");
        crate::support::patiently(
            chat.until(|kind| matches!(kind, EventKind::Configured { .. } | EventKind::Error(_)).then_some(())),
        )
        .await;
        bed.model().release("call");

        let SteerOutcome::Requeued(later) = steer.await.unwrap() else { panic!("it was not requeued") };
        let end = later.await.unwrap();
        match mode {
            "manual" => assert_eq!(end.denied, ["Bash"]),
            _ => assert_eq!(end.failure, Some(Failure::Halted)),
        }
        assert!(!exists(&bed, "unasked"));
        chat.close().await;
    }
}
