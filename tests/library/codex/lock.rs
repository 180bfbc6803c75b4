//! A ChatGPT login serves one turn at a time.

use std::{fs::File, io::Write, num::NonZeroUsize, process::Stdio, time::Duration};

use super::*;

on_both!(only_a_login_in_use_has_a_limit, two_drivers_take_turns, a_wait_can_be_cancelled);

fn hold_lock(bed: &Bed) -> File {
    let profile = File::open(bed.profile("")).unwrap();
    profile.try_lock().unwrap();
    profile
}

async fn only_a_login_in_use_has_a_limit(bed: Bed) {
    let limit = |variables| bed.driver_with(Codex::on_path(), variables).concurrency_limit().map(NonZeroUsize::get);
    assert_eq!(limit(&[]), None);
    bed.log_in(FAR_FUTURE);
    assert_eq!(limit(&[]), Some(1));

    let key = [("CODEX_API_KEY", "sk-made-up")];
    succeed(bed.driver_with(Codex::on_path(), &key).run("hi").cwd(bed.project())).await;
    assert_eq!(limit(&key).is_none(), bed.last_request().credentials == ["Bearer sk-made-up"]);

    bed.configure(|settings| settings.replace("auth = true", "auth = false"));
    assert_eq!(limit(&[]), None);
    bed.configure(|settings| settings.replace("auth = false", "auth = true"));
    fs::write(bed.profile("auth.json"), r#"{"OPENAI_API_KEY": "sk-made-up"}"#).unwrap();
    assert_eq!(limit(&[]), None);
    let _held = hold_lock(&bed);
    succeed(bed.run("hi")).await;

    bed.configure(|settings| "cli_auth_credentials_store = \"keyring\"\n".to_owned() + &settings);
    assert_eq!(limit(&[]), Some(1));
}

async fn until_waiting(stream: &mut RunStream) -> Vec<Event> {
    let mut seen = Vec::new();
    while !seen.last().is_some_and(|event| is_notice(event, NoticeKind::Waiting)) {
        let Some(Progress::Event(event)) = stream.next().await else { panic!("no wait in {seen:?}") };
        seen.push(event);
    }
    seen
}

/// Starts a run that must wait. Before `ready` there are no events, so `codex exec` tells of its wait afterwards.
async fn start_waiting(bed: &Bed) -> (Vec<Event>, RunStream) {
    let mut stream = bed.run("second").stream().await.unwrap();
    match bed.interface {
        Interface::AppServer => (until_waiting(&mut stream).await, stream),
        Interface::Exec => {
            stream.session().status().await.unwrap();
            (Vec::new(), stream)
        }
    }
}

async fn two_drivers_take_turns(bed: Bed) {
    bed.log_in(FAR_FUTURE);
    let first = bed.run(script([command("true").held("gate")])).stream().await.unwrap();
    bed.model().request(|_| true).await;
    let (seen, second) = start_waiting(&bed).await;
    bed.model().release("gate");
    let ((first, _), (second, events)) = tokio::join!(drain(Vec::new(), first), drain(seen, second));
    assert!(first.unwrap().is_success() && second.unwrap().is_success());
    assert!(events.iter().any(|event| is_notice(event, NoticeKind::Waiting)));
    let order = Vec::from_iter(bed.model().requests().iter().map(|request| request.user_texts().contains(&"second")));
    assert_eq!(order, [false, false, true]);
}

async fn a_wait_can_be_cancelled(bed: Bed) {
    bed.log_in(FAR_FUTURE);
    let held = hold_lock(&bed);
    let (seen, stream) = start_waiting(&bed).await;
    stream.cancel();
    assert_eq!(drain(seen, stream).await.0.unwrap_err().kind, RunErrorKind::Cancelled);
    assert!(bed.model().requests().is_empty());
    drop(held);
    succeed(bed.run("hi")).await;
}

#[tokio::test]
async fn a_login_that_is_due_for_a_refresh_delays_the_start_too() {
    let bed = Bed::new(Interface::AppServer);
    bed.log_in(1);
    let _held = hold_lock(&bed);
    let run = bed.run("hi").timeout(Duration::from_secs(1));
    assert_eq!(drain(Vec::new(), run.stream().await.unwrap()).await.0.unwrap_err().kind, RunErrorKind::Timeout);
    assert_eq!(fs::read_dir(bed.profile("")).unwrap().count(), 2, "Codex adds files as it starts");
}

#[test]
fn agent_proxy_takes_no_lock() {
    let bed = Bed::new(Interface::AppServer);
    bed.log_in(FAR_FUTURE);
    let _held = hold_lock(&bed);
    let mut proxy = bed.command(env!("CARGO_BIN_EXE_agent-proxy"));
    // The override spares the test a stand-in for the account service. The profile still calls for the lock.
    proxy.args(["--agent", "codex", "-c", "model_providers.scripted.requires_openai_auth=false"]);
    let mut proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(proxy.stdin.take().unwrap(), "{}", json!({"type": "submit", "text": "hi"})).unwrap();
    let output = proxy.wait_with_output().unwrap().stdout;
    let stream = Vec::from_iter(serde_json::Deserializer::from_slice(&output).into_iter::<Value>().flatten());
    testkit::check(&stream).unwrap();
    assert!(stream.iter().any(|event| event["outcome"] == "success"), "{stream:?}");
}
