//! Deleting a stored session of an agent that has no way to delete a conversation.

use std::{fs, future::ready, time::Duration};

use turnwise::{
    Acp, Pool, PoolOptions,
    store::{Store, Worker},
    testkit::Cli,
};

use super::start;
use crate::support::patiently;

#[tokio::test]
async fn a_worker_removes_the_files_of_copilots_conversation() {
    let (bed, driver) = start(Cli::Copilot, Acp::copilot());
    let notes = bed.tmp().join("notes");
    patiently(async {
        let store = Store::connect(&format!("sqlite://{}/store.db", bed.tmp().display())).await.unwrap();
        let worker = Worker::new(store.clone(), Pool::new(PoolOptions::default()).unwrap())
            .profile("plain", move |_| ready(Ok(driver.session())))
            .session_dirs(bed.tmp().join("folders"))
            .state_dir(&notes);
        let worker = worker.start().await.unwrap();
        let mut logs = Vec::new();
        for key in ["doomed", "spared"] {
            let session = store.session(key).profile("plain").open().await.unwrap();
            session.ask("Hello.").await.unwrap();
            let id = store.info(key).await.unwrap().unwrap().session_id.unwrap();
            logs.push(bed.home().join(".copilot/session-state").join(id).join("events.jsonl"));
        }
        assert!(logs[0].exists());
        let count_notes = || fs::read_dir(&notes).unwrap().count();
        let notes_before = count_notes();

        assert!(store.delete("doomed").await.unwrap());
        // The note goes last, and no event tells of that.
        while count_notes() == notes_before {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert!(!logs[0].exists());
        assert!(logs[1].exists());
        worker.shutdown(Duration::ZERO).await;
    })
    .await;
}
