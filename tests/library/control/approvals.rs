//! Approvals that deny with a reason, edit the input, or hold for the session.

use std::{collections::BTreeMap, path::Path, path::PathBuf};

use turnwise::ErrorCode;

use super::{client::succeeded, *};

on_both!(
    the_model_sees_the_reason_for_a_denial,
    an_edited_input_runs_in_place_of_the_models,
    an_edit_of_the_agents_own_approval_is_honoured_or_refused,
    a_grant_survives_parking_and_is_saved_nowhere,
);

fn edited_to(command: &str) -> Reply {
    Reply::AllowEdited { input: json!({"command": command}), for_session: false }
}

async fn the_model_sees_the_reason_for_a_denial(setup: Setup) {
    let mut client = Client::open(setup.session().take_input()).await;
    let turn = client.submit([(setup.tools.command_that_needs_approval)("touch made")]).await;
    client.reply_about("touch made", Reply::DenyWith("Ask again on Monday.".to_owned())).await;
    succeeded(turn).await;

    setup.assert_model_saw("Ask again on Monday");
    assert!(!setup.has_file("made"));
    let record = client.finish().await;
    assert_eq!(record.statuses(&running("touch made")), [ToolStatus::Denied]);
    assert_eq!(record.count("turn_start"), 1);
}

async fn an_edited_input_runs_in_place_of_the_models(setup: Setup) {
    let mut client = Client::open(setup.session().ask_all()).await;
    let turn = client.submit([setup.command("touch original")]).await;
    client.reply_about("touch original", edited_to("touch edited")).await;
    succeeded(turn).await;

    assert_eq!(["original", "edited"].map(|name| setup.has_file(name)), [false, true]);
    assert_eq!(client.finish().await.statuses(&running("touch edited")), [ToolStatus::Completed]);
}

async fn an_edit_of_the_agents_own_approval_is_honoured_or_refused(setup: Setup) {
    let mut client = Client::open(setup.session().take_input()).await;
    let turn = client.submit([(setup.tools.command_that_needs_approval)("touch original")]).await;
    let request = client.next_request().await;
    let is_editable = request.approval().unwrap().input.is_some();
    let answered = client.session.answer(request.id, edited_to("touch edited")).await;
    assert_eq!(answered.map_err(|fault| fault.code), if is_editable { Ok(()) } else { Err(ErrorCode::Unsupported) });
    if !is_editable {
        client.session.answer(request.id, Reply::Deny).await.unwrap();
    }
    succeeded(turn).await;

    assert_eq!(["original", "edited"].map(|name| setup.has_file(name)), [false, is_editable]);
    let record = client.finish().await;
    let ran = record.tool_runs()[0].result.ran.as_ref().map(|ran| ran.action.clone());
    assert_eq!(ran, is_editable.then(|| running("touch edited")));
}

async fn a_grant_survives_parking_and_is_saved_nowhere(setup: Setup) {
    const GRANTED: &str = "echo ran >> log";
    let needing_approval = setup.tools.command_that_needs_approval;
    let settings_before = saved_settings(&setup);
    let pool = pool(|options| options.park_after = Duration::ZERO);
    let mut client = Client::open_in(&pool, setup.session().take_input()).await;
    let turn = client.submit([needing_approval(GRANTED), needing_approval(GRANTED)]).await;
    client.reply_about(GRANTED, Reply::AllowForSession).await;
    succeeded(turn).await;

    stats_when(&pool, |stats| stats.parked == 1).await;
    let turn = client.submit([needing_approval(GRANTED), needing_approval("echo other >> log")]).await;
    client.reply_about("echo other >> log", Reply::Deny).await;
    succeeded(turn).await;
    client.finish().await;

    let mut stranger = Client::open(setup.session().take_input()).await;
    let turn = stranger.submit([needing_approval(GRANTED)]).await;
    stranger.reply_about(GRANTED, Reply::Deny).await;
    succeeded(turn).await;
    stranger.finish().await;
    assert_eq!(fs::read_to_string(setup.bed.project().join("log")).unwrap(), "ran\n".repeat(3));
    assert_eq!(saved_settings(&setup), settings_before);
}

/// The text of each file of the user's or the project's in which an agent could save a permission.
fn saved_settings(setup: &Setup) -> BTreeMap<PathBuf, String> {
    fn collect(folder: &Path, found: &mut BTreeMap<PathBuf, String>) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().unwrap().is_dir() {
                collect(&entry.path(), found);
            } else if name.starts_with("settings.") || name == "config.toml" || name.ends_with(".rules") {
                found.insert(entry.path(), fs::read_to_string(entry.path()).unwrap());
            }
        }
    }
    let mut found = BTreeMap::new();
    collect(&setup.bed.home(), &mut found);
    collect(&setup.bed.project(), &mut found);
    found
}
