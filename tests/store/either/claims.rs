//! Which worker takes a session, when it lets go, and where the session works.

use std::{fs, os::unix::fs::PermissionsExt};

use turnwise::{Pool, PoolOptions, store::Worker};

use super::support::*;

#[test]
fn a_worker_claims_only_its_profile_and_only_what_it_has_room_for() {
    let site = Site::new(Cli::Codex);
    let first = site.worker(&site.machine(), &["--max-agents", "1"]);
    let store = site.store();
    wait(store.session("foreign").profile("another").run(echo("foreign"))).unwrap();
    let mut busy = site.client("busy");
    let held = busy.submit(&script([Step::say("done").held("room")]));
    wait(store.session("waiting").profile(PROFILE).run(echo("waiting"))).unwrap();
    // By this reply the worker has heard of the run.
    busy.status();
    assert!(!site.info("waiting").is_served);

    let second = site.worker(&site.machine(), &["--max-agents", "1"]);
    let verdict = wait(store.verdict("waiting")).unwrap();
    transcript(&second.machine, &verdict.session_id);
    second.stop();

    // An idle session's agent makes room.
    site.bed.model().release("room");
    busy.turn(&held);
    site.client("next").run(&echo("next")).assert_answered("next");
    assert_eq!(first.agents().len(), 1);
    busy.run(&echo("again")).assert_answered("again");
    assert_eq!(site.info("foreign").last_seq, 0);
}

#[test]
fn a_parked_session_is_let_go_and_left_to_the_worker_that_had_it() {
    let site = Site::new(Cli::Codex);
    let flags = ["--park-after", "0.01"];
    let first = site.worker(&site.machine(), &flags);
    let mut client = site.client(KEY);
    client.run(&echo("one"));
    eventually("the session is let go", || !site.info(KEY).is_served);
    assert!(first.agents().is_empty());

    let second = site.worker(&site.machine(), &flags);
    let home = first.machine.clone();
    first.stop();
    // The head start is counted from this time, so here it outlasts any load.
    site.database.sql("UPDATE turnwise_sessions SET wanted_at = active_at + 3600000");
    client.send(json!({"type": "submit", "text": echo("two")}));
    site.client("other").run(&echo("other"));
    assert!(!site.info(KEY).is_served);
    let _first = site.worker(&home, &flags);
    client.turn("t-2").assert_answered("two");
    assert!(!files_in(&second.machine.home()).iter().any(|path| path.to_string_lossy().contains(&client.session_id())));
}

#[test]
fn each_session_has_a_private_folder_whatever_its_key() {
    let site = Site::new(Cli::Codex);
    let machine = site.machine();
    let parent = machine.project().join("sessions");
    let _worker = site.worker(&machine, &["--session-dirs", "sessions", "--sandbox", "workspace-write"]);
    for key in ["../a", "__/a"] {
        site.client(key).run(&script([exec_command("touch made")])).assert_answered("OK");
        let folder = parent.join(site.info(key).folder_name());
        assert!(folder.join("made").exists());
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 2);
    assert_eq!(fs::read_dir(machine.project()).unwrap().count(), 1);
}

#[test]
fn a_worker_that_cannot_work_is_refused() {
    let site = Site::new(Cli::Codex);
    for (flags, words) in [
        (["--lease", "0.1"], "lease"),
        (["--agent", "codex-exec"], "exec"),
        (["--max-agents", "0"], "--max-agents"),
        (["--resume", "7"], "--resume"),
        (["--store", "mysql://db"], "sqlite://"),
    ] {
        let mut worker = WorkerProcess::spawn(&site.bed, &mut site.worker_command(&site.bed, &flags));
        worker.wait_for_log(words);
        assert_eq!(worker.wait_for_exit(), Some(2));
    }
    let without_profiles = Worker::new(site.store(), Pool::new(PoolOptions::default()).unwrap());
    assert_eq!(wait(without_profiles.start()).unwrap_err().code, ErrorCode::BadOptions);
}
