//! Steers, and the user's hooks that see each one.

use turnwise::{SteerOutcome, Turn};

use super::*;

/// A session whose turn waits for the model until the gate `reply` opens.
async fn waiting_for_model(bed: &Bed) -> (Session, Events, Turn) {
    let request = bed.codex().session().options(bed.with_hooks_reviewed()).cwd(bed.project());
    let (session, events) = request.open().await.unwrap();
    let turn = session.submit(script([Step::say("first").held("reply")])).await.unwrap();
    bed.model().request(|_| true).await;
    (session, events, turn)
}

#[tokio::test]
async fn several_steers_join_in_order_and_attach_no_skill() {
    let bed = bed();
    fs::create_dir_all(bed.profile("skills/deploy")).unwrap();
    fs::write(bed.profile("skills/deploy/SKILL.md"), "---\nname: deploy\ndescription: Deploys.\n---\nsloe-4471")
        .unwrap();
    let (session, mut events, turn) = waiting_for_model(&bed).await;
    let steers = ["Leave $deploy alone.", "Reply with exactly: second"].map(|text| session.steer(turn.id(), text));
    session.status().await.unwrap();
    bed.model().release("reply");
    for steer in steers {
        assert!(matches!(steer.await.unwrap(), SteerOutcome::Joined));
    }
    assert_eq!(turn.await.unwrap().answer.as_deref(), Some("second"));
    assert!(bed.model_saw("Leave $deploy alone.") && !bed.model_saw("sloe-4471"));
    let kinds = crate::kinds(&up_to(&mut events, "turn_end").await);
    assert_eq!(kinds.iter().filter(|kind| **kind == "text").count(), 2, "the first reply is not cut off");
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_steer_that_the_users_hook_refuses_ends_as_an_undelivered_turn() {
    for (others, outcome) in [(&[][..], Outcome::Error), (&["fine"], Outcome::Success)] {
        let bed = bed();
        add_users_hook(&bed, "UserPromptSubmit", "case $(cat) in *medlar*) echo not that >&2; exit 2 ;; esac");
        let (session, _events, turn) = waiting_for_model(&bed).await;
        let taken = Vec::from_iter(others.iter().map(|text| session.steer(turn.id(), *text)));
        let refused = session.steer(turn.id(), "medlar");
        session.status().await.unwrap();
        bed.model().release("reply");
        assert_eq!(turn.await.unwrap().outcome, outcome);
        for steer in taken {
            assert!(matches!(steer.await.unwrap(), SteerOutcome::Joined));
        }
        let SteerOutcome::Requeued(later) = refused.await.unwrap() else { panic!("it was not requeued") };
        assert_eq!(later.await.unwrap().failure, Some(Failure::Undelivered));
        assert!(!bed.model_saw("medlar"));
        session.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_cancel_drops_a_steer_that_waits_for_the_users_hook() {
    let bed = bed();
    let pipe = bed.home().join("pipe");
    assert!(bed.command("mkfifo").arg(&pipe).status().unwrap().success());
    add_users_hook(
        &bed,
        "UserPromptSubmit",
        &format!("case $(cat) in *medlar*) echo >{pipe:?}; exec sleep 600 ;; esac"),
    );
    let (session, _events, turn) = waiting_for_model(&bed).await;
    let steer = session.steer(turn.id(), "medlar");
    session.status().await.unwrap();
    bed.model().release("reply");
    tokio::task::spawn_blocking(move || fs::read(pipe)).await.unwrap().unwrap();
    session.cancel(turn.id()).await.unwrap();
    assert!(matches!(steer.await.unwrap(), SteerOutcome::Dropped));
    complete(&session, "next".into()).await;
    assert!(!bed.model_saw("medlar"));
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_steer_during_the_hook_at_the_stop_is_answered() {
    let bed = bed();
    let (stopping, mut stops) = tokio::sync::mpsc::unbounded_channel();
    let request = session(&bed).at_stop(1, move |stop| {
        let (resume, resumed) = tokio::sync::oneshot::channel::<()>();
        if stop.answer == "first" {
            stopping.send(resume).unwrap();
        }
        async move { resumed.await.ok().and(None) }
    });
    let (session, _events) = request.open().await.unwrap();
    let turn = session.submit("Reply with exactly: first").await.unwrap();
    let resume = stops.recv().await.unwrap();
    let steer = session.steer(turn.id(), "Reply with exactly: second");
    session.status().await.unwrap();
    drop(resume);
    let last_turn = match steer.await.unwrap() {
        SteerOutcome::Requeued(later) => later,
        _ => turn,
    };
    assert_eq!(last_turn.await.unwrap().answer.as_deref(), Some("second"));
    session.close().await.unwrap();
}
