//! The policy sees every call, and fails closed.

use super::{client::succeeded, *};

on_both!(
    it_sees_every_call,
    it_allows_denies_rewrites_and_asks,
    it_holds_for_edits_host_tools_and_subagents_even_in_a_bypass,
    a_panic_or_a_timeout_denies,
    a_call_is_denied_when_there_is_nobody_to_ask,
    a_cancel_while_it_decides_runs_nothing,
);

async fn it_sees_every_call(setup: Setup) {
    let picture = setup.bed.project().join("picture.png");
    let notes = setup.bed.project().join("notes.txt");
    fs::write(&picture, png()).unwrap();
    fs::write(&notes, "old\n").unwrap();
    let calls = Calls::new();
    let noted = calls.clone();
    let request = setup.session().tool("order", "Finds an order.", |_: Lookup| ready("found")).policy(move |call| {
        noted.note(call);
        ready(PolicyDecision::Allow)
    });
    let client = Client::open(request).await;
    let mut steps = (setup.tools.edit)(&notes);
    steps.push((setup.tools.view_image)(&picture));
    steps.push(setup.command("echo plain"));
    steps.push(setup.call_host("order", json!({"id": 7})));
    steps.push((setup.tools.delegate)(&script([setup.command("echo helped")])));
    assert!(client.session.ask(script(steps)).await.unwrap().is_success());

    let calls = calls.all();
    let is_subagents = |action: &ToolAction| {
        let call = calls.iter().find(|call| call.action == *action);
        call.unwrap_or_else(|| panic!("no {action:?} in {calls:#?}")).task.is_some()
    };
    assert!(!is_subagents(&ToolAction::Write { paths: vec![notes.clone()] }));
    assert!(!is_subagents(&ToolAction::Read { paths: vec![picture] }));
    assert!(!is_subagents(&running("echo plain")));
    assert!(!is_subagents(&ToolAction::Host));
    assert!(!is_subagents(&ToolAction::Subagent));
    assert!(is_subagents(&running("echo helped")));
    assert_eq!(fs::read_to_string(notes).unwrap(), "new\n");

    let record = client.finish().await;
    assert_eq!(record.tool_runs().len(), calls.len());
    for run in record.tool_runs() {
        let judged = calls.iter().find(|call| call.tool_use_id == run.call.tool_use_id);
        assert_eq!(judged.map(|call| &call.action), Some(&run.call.action));
        assert_eq!(judged.unwrap().cwd, setup.bed.project());
        assert_eq!(run.result.status, ToolStatus::Completed, "{run:?}");
    }
}

async fn it_allows_denies_rewrites_and_asks(setup: Setup) {
    let request = setup.session().take_input().policy(|call| {
        ready(match command_of(&call) {
            "touch allowed" => PolicyDecision::Allow,
            "touch denied" => PolicyDecision::deny("Not on a Friday."),
            "touch original" => PolicyDecision::Rewrite(json!({"command": "touch rewritten"})),
            "touch deferred" => PolicyDecision::Defer,
            _ => PolicyDecision::Ask,
        })
    });
    let mut client = Client::open(request).await;
    let mut steps = Vec::from_iter(
        ["allowed", "denied", "original", "approved", "refused"].map(|name| setup.command(&format!("touch {name}"))),
    );
    steps.push((setup.tools.command_that_needs_approval)("touch deferred"));
    let turn = client.submit(steps).await;
    client.reply_about("touch approved", Reply::Allow).await;
    client.reply_about("touch refused", Reply::Deny).await;
    client.reply_about("touch deferred", Reply::Deny).await;
    assert!(!succeeded(turn).await.denied.is_empty());

    setup.assert_model_saw("Not on a Friday");
    let record = client.finish().await;
    for name in ["allowed", "rewritten", "approved"] {
        assert!(setup.has_file(name), "{name}");
        assert_eq!(record.statuses(&running(&format!("touch {name}"))), [ToolStatus::Completed], "{name}");
    }
    for name in ["denied", "refused", "deferred"] {
        assert!(!setup.has_file(name), "{name}");
        assert_eq!(record.statuses(&running(&format!("touch {name}"))), [ToolStatus::Denied], "{name}");
    }
    assert!(!setup.has_file("original"));
    assert_eq!(record.tool_runs().len(), 6, "the events show only what really ran");
    assert_eq!(record.count("input_request"), 3);
}

async fn it_holds_for_edits_host_tools_and_subagents_even_in_a_bypass(setup: Setup) {
    let notes = setup.bed.project().join("notes.txt");
    fs::write(&notes, "old\n").unwrap();
    let request = setup.bypassing_session().tool("order", "Finds an order.", |_: Lookup| ready("It has shipped."));
    let client = Client::open(request.policy(|call| {
        ready(match call.action {
            ToolAction::Read { .. } | ToolAction::Subagent => PolicyDecision::Allow,
            _ => PolicyDecision::deny("Only look."),
        })
    }))
    .await;
    let mut steps = (setup.tools.edit)(&notes);
    steps.push(setup.call_host("order", json!({"id": 7})));
    steps.push((setup.tools.delegate)(&script([setup.command("touch made")])));
    assert!(client.session.ask(script(steps)).await.unwrap().is_success());

    assert_eq!(fs::read_to_string(&notes).unwrap(), "old\n");
    assert!(!setup.model_saw("It has shipped."));
    assert!(!setup.has_file("made"));
    let record = client.finish().await;
    for action in [ToolAction::Write { paths: vec![notes] }, ToolAction::Host, running("touch made")] {
        assert_eq!(record.statuses(&action), [ToolStatus::Denied], "{action:?}");
    }
}

async fn a_panic_or_a_timeout_denies(setup: Setup) {
    let request = setup.bypassing_session().timeouts(|timeouts| timeouts.policy = Duration::from_secs(1));
    let client = Client::open(request.policy(|call| async move {
        match command_of(&call) {
            "touch panicked" => panic!("as the test intends"),
            "touch late" => pending().await,
            _ => PolicyDecision::Defer,
        }
    }))
    .await;
    client.succeed(["touch panicked", "touch late", "touch deferred"].map(|command| setup.command(command))).await;

    assert_eq!(["panicked", "late", "deferred"].map(|name| setup.has_file(name)), [false, false, true]);
    let record = client.finish().await;
    assert_eq!(record.statuses(&running("touch panicked")), [ToolStatus::Denied]);
    assert_eq!(record.statuses(&running("touch late")), [ToolStatus::Denied]);
    let is_warning = |event: &&Event| matches!(&event.kind, EventKind::Notice(it) if it.text.contains("the policy"));
    assert_eq!(record.0.iter().filter(is_warning).count(), 2);
}

async fn a_call_is_denied_when_there_is_nobody_to_ask(setup: Setup) {
    let run = setup.run(script([setup.command("touch made")])).policy(|_| ready(PolicyDecision::Ask));
    let (_, verdict) = crate::concluded(Vec::new(), run.stream().await.unwrap()).await;
    assert_eq!(verdict.unwrap().denied.len(), 1);
    assert!(!setup.has_file("made"));
}

async fn a_cancel_while_it_decides_runs_nothing(setup: Setup) {
    let (asked, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let request = setup.bypassing_session().policy(move |_| {
        asked.send(()).unwrap();
        pending()
    });
    let client = Client::open(request).await;
    let turn = client.submit([setup.command("touch made")]).await;
    questions.recv().await.unwrap();
    client.session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);

    client.succeed([Step::say("next")]).await;
    assert!(!client.finish().await.statuses(&running("touch made")).contains(&ToolStatus::Completed));
    assert!(!setup.has_file("made"));
}
