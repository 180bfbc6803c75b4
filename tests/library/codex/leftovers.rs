//! What Codex leaves behind: its sandbox's placeholders, unfinished commands and the user's `notify` program.

use std::path::Path;

use turnwise::{Outcome, Session};

use super::*;

on_both!(a_stopped_command_leaves_no_placeholders, the_notify_program_gets_to_finish);

fn entries(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with('.')));
    names.sort();
    names
}

/// Other tests use the machine's own temporary folder, so the sandbox stays out of it.
fn spare_slash_tmp(bed: &Bed) {
    bed.configure(|settings| "sandbox_workspace_write.exclude_slash_tmp = true\n".to_owned() + &settings);
}

/// A command that the model leaves running, and one that waits until it runs.
fn leave_a_command(name: &str) -> String {
    let serve = json!({"cmd": format!("touch {name}; sleep 600"), "yield_time_ms": 250});
    let wait = json!({"cmd": format!("until [ -e {name} ]; do sleep 0.05; done"), "yield_time_ms": 30_000});
    script([Step::tool("exec_command", serve), Step::tool("exec_command", wait)])
}

async fn a_stopped_command_leaves_no_placeholders(bed: Bed) {
    spare_slash_tmp(&bed);
    let added = bed.home().join("added");
    fs::create_dir(&added).unwrap();
    fs::create_dir(bed.project().join(".aws")).unwrap();
    let (verdict, _) = observe(bed.run(leave_a_command("up")).sandbox(Sandbox::WorkspaceWrite).add_dir(&added)).await;
    assert!(verdict.is_success() && verdict.stopped_tasks[0].command.as_ref().unwrap().contains("sleep 600"));
    assert_eq!([bed.project(), added, bed.tmp()].map(|root| entries(&root)), [vec![".aws"], vec![], vec![]]);
}

async fn open(bed: &Bed, variables: &[(&str, &str)]) -> Session {
    let driver = bed.driver_with(Codex::on_path(), variables);
    driver.session().cwd(bed.project()).sandbox(Sandbox::WorkspaceWrite).open().await.unwrap().0
}

async fn complete(session: &Session, prompt: String) {
    assert_eq!(session.submit(prompt).await.unwrap().await.unwrap().outcome, Outcome::Success);
}

#[tokio::test]
async fn a_later_command_does_not_make_the_placeholders_last() {
    let bed = Bed::new(Interface::AppServer);
    spare_slash_tmp(&bed);
    let driver = bed.codex();
    let (session, mut events) =
        driver.session().cwd(bed.project()).sandbox(Sandbox::WorkspaceWrite).open().await.unwrap();
    complete(&session, leave_a_command("up")).await;
    let task = session.status().await.unwrap().tasks.remove(0).task.id;
    session.stop_task(task).await.unwrap();
    while !matches!(events.next().await.unwrap().kind, EventKind::TaskEnd(_)) {}
    complete(&session, script([command("true")])).await;
    session.close().await.unwrap();
    assert_eq!(entries(&bed.project()), [""; 0]);
}

#[tokio::test]
async fn placeholders_stay_while_another_session_needs_them() {
    for has_own_registry in [false, true] {
        let bed = Bed::new(Interface::AppServer);
        spare_slash_tmp(&bed);
        // Codex sets up no sandbox helper if its own directory lies in the temporary folder, so this is not the home.
        let other_tmp = bed.home().join("tmp");
        fs::create_dir(&other_tmp).unwrap();
        let variables = Vec::from_iter(has_own_registry.then(|| ("TMPDIR", other_tmp.to_str().unwrap())));
        let first = open(&bed, &[]).await;
        complete(&first, leave_a_command("first")).await;
        let second = open(&bed, &variables).await;
        complete(&second, leave_a_command("second")).await;
        assert_eq!(second.status().await.unwrap().tasks.len(), 1, "the second session's command must be running");
        first.close().await.unwrap();
        assert_eq!(entries(&bed.project()), [".agents", ".aws", ".codex", ".git"], "own registry: {has_own_registry}");
        second.close().await.unwrap();
        assert!(has_own_registry || entries(&bed.project()).is_empty());
    }
}

#[tokio::test]
async fn a_shared_server_leaves_no_placeholders() {
    let bed = Bed::new(Interface::AppServer);
    spare_slash_tmp(&bed);
    let pool = crate::pool::pool(|options| options.share_servers = true);
    assert!(pool.run(bed.run(leave_a_command("up")).sandbox(Sandbox::WorkspaceWrite)).await.unwrap().is_success());
    assert_eq!(entries(&bed.project()), [""; 0]);
}

async fn the_notify_program_gets_to_finish(bed: Bed) {
    // It finishes only once Codex has gone.
    let program = bed.add_script("notifier", "while kill -0 $PPID; do sleep 0.05; done; touch ~/notified").unwrap();
    bed.configure(|settings| format!("notify = [{program:?}]\n") + &settings);
    succeed(bed.run("hi")).await;
    assert!(bed.home().join("notified").exists());
}

#[tokio::test]
async fn codex_exec_says_that_it_stops_a_subagent() {
    let bed = Bed::new(Interface::Exec);
    let task = json!({"task_name": "kid", "fork_turns": "none", "message": "x"});
    let spawn = Step::default().and_namespaced_tool("collaboration", "spawn_agent", task);
    let (_, events) = observe(bed.run(script([spawn]))).await;
    assert!(
        events
            .iter()
            .any(|event| is_notice(event, NoticeKind::Warning) && json!(event).to_string().contains("subagent"))
    );
}
