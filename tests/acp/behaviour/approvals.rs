//! Approvals, denials, and the tool events that come of them.

use std::fs;

use turnwise::{Outcome, Reply, ToolAction, ToolStatus, TurnEnd, testkit::Step};

use super::setup::Setup;
use crate::support::client::Client;

pub async fn each_write_and_command_is_asked_about(setup: &Setup) {
    let mut client = Client::open(setup.driver.session().take_input()).await;
    let running = |command: &str| ToolAction::Run { command: command.to_owned() };
    let writing = |name: &str| ToolAction::Write { paths: vec![setup.file(name)] };
    // It is wider than a terminal, and must arrive as one line.
    let report = format!("It is built{}", ".".repeat(200));
    setup.bed.add_script("build", &format!("touch built; echo {report}")).unwrap();
    setup.bed.add_script("fail", "exit 3").unwrap();
    setup.bed.add_script("complain", "echo It is broken.; exit 3").unwrap();

    let end = answer(&mut client, setup.run("build"), &running("build"), Reply::Allow).await;
    assert_eq!(end.answer.as_deref(), Some("done"), "{end:?}");
    assert!(setup.file("built").exists() && end.denied.is_empty(), "{end:?}");
    setup.assert_model_saw("It is built.");

    // An approval holds for one call, so the same command is asked about again.
    fs::remove_file(setup.file("built")).unwrap();
    let end = answer(&mut client, setup.run("build"), &running("build"), Reply::Deny).await;
    assert!(!setup.file("built").exists() && end.denied.len() == 1, "{end:?}");

    for command in ["fail", "complain"] {
        let end = answer(&mut client, setup.run(command), &running(command), Reply::Allow).await;
        assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    }

    let end = answer(&mut client, setup.write("yes.txt", "hi\n"), &writing("yes.txt"), Reply::Allow).await;
    assert_eq!(fs::read_to_string(setup.file("yes.txt")).unwrap(), "hi\n");
    assert_eq!(end.changed_files, [setup.file("yes.txt")]);

    let end = answer(&mut client, setup.write("no.txt", "hi\n"), &writing("no.txt"), Reply::Deny).await;
    assert!(!setup.file("no.txt").exists() && end.denied.len() == 1 && end.changed_files.is_empty(), "{end:?}");

    let record = client.finish().await;
    assert_eq!(record.statuses(&running("build")), [ToolStatus::Completed, ToolStatus::Denied]);
    assert_eq!(record.statuses(&running("fail")), [ToolStatus::Failed]);
    let complaint = if setup.agent.tells_every_exit { ToolStatus::Failed } else { ToolStatus::Completed };
    assert_eq!(record.statuses(&running("complain")), [complaint]);
    assert_eq!(record.statuses(&writing("yes.txt")), [ToolStatus::Completed]);
    assert_eq!(record.statuses(&writing("no.txt")), [ToolStatus::Denied]);
    let runs = record.tool_runs();
    assert_eq!(runs.len(), 6);
    assert!(runs[0].result.output().contains(&report), "{:?}", runs[0]);
    assert_eq!(runs[2].result.exit_code, Some(3));
    assert_eq!(record.count("input_request"), 6);
    assert_eq!(record.count("text_delta"), 0);
}

/// Runs a turn with one call, whose approval must show this action.
async fn answer(client: &mut Client, call: Step, action: &ToolAction, reply: Reply) -> TurnEnd {
    let turn = client.submit([call, Step::say("done")]).await;
    let request = client.next_request().await;
    assert_eq!(request.approval().unwrap().action, *action);
    client.session.answer(request.id, reply).await.unwrap();
    let end = turn.await.unwrap();
    assert_ne!(end.outcome, Outcome::Cancelled, "nobody cancelled: {end:?}");
    end
}
