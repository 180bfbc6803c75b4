//! A request for a conversation that is open, or that was open in an earlier pool.

use turnwise::{Isolated, Request, messages::RequestId};

use super::*;

#[tokio::test]
async fn an_open_session_goes_only_to_the_same_home_and_options() {
    let ((bed, driver), pool) = (claude(), pool(|_| {}));
    let tenant = |home: &str| {
        let key = Isolated::api_key("sk-shared").home(bed.home().join(home));
        let driver = driver.clone().isolated(key.variable("ANTHROPIC_BASE_URL", bed.model().url())).unwrap();
        driver.session().cwd(bed.project())
    };
    let id = pool.open(tenant("first")).await.unwrap().id().unwrap();
    let refusal = async |request: Request<_>| pool.open(request.resume(&id)).await.unwrap_err().message;
    assert!(refusal(tenant("second")).await.contains("another credential, home"));
    assert!(refusal(tenant("first").cwd(bed.tmp())).await.contains("another working directory"));
    assert!(refusal(tenant("first").deny("Bash")).await.contains("other options"));
    assert_eq!(pool.open(tenant("first").cwd(bed.project().join(".")).resume(&id)).await.unwrap().id().unwrap(), id);
    pool.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn an_answer_a_cancel_and_a_cursor_from_before_a_reopening_reach_nothing() {
    let (bed, driver) = claude();
    let request = driver.session().cwd(bed.project()).take_input();
    let ask = async |session: &PooledSession| -> (Event, RequestId) {
        session.submit(script([Step::tool("Bash", json!({"command": "touch made"}))])).await.unwrap();
        let event = until(&mut session.subscribe(1), "input_request").await;
        let EventKind::InputRequest { request, .. } = event.kind.clone() else { unreachable!() };
        (event, request.id)
    };
    let first_pool = pool(|_| {});
    let first = first_pool.open(request.clone()).await.unwrap();
    let (old_event, old_request) = ask(&first).await;
    first_pool.shutdown(Duration::ZERO).await;

    let second_pool = pool(|_| {});
    let second = second_pool.open(request.resume(first.id().unwrap())).await.unwrap();
    ask(&second).await;
    assert_eq!(second.answer(old_request, Reply::Allow).await.unwrap_err().code, ErrorCode::NotOpen);
    assert_eq!(second.cancel(old_event.turn.unwrap().id).await.unwrap_err().code, ErrorCode::NotOpen);
    assert!(matches!(second.subscribe(old_event.seq).next().await, Some(Update::Missed(_))));
    second_pool.shutdown(PATIENCE).await;
    stream(&second).await;
    assert!(!bed.project().join("made").exists());
}
