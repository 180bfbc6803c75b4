//! A session passes from worker to worker.

use turnwise::testkit::Cli;

use crate::{
    harness::{echo, request_for},
    rig::Site,
};

#[test]
fn a_conversation_moves_to_a_worker_with_another_home() {
    let site = Site::new(Cli::Claude);
    let first = site.worker(&site.machine(), &[]);
    let mut client = site.client("key");
    client.run(&echo("before")).assert_answered("before");
    first.stop();
    let _second = site.worker(&site.machine(), &[]);
    client.run(&echo("after")).assert_answered("after");
    assert!(request_for(&site.bed, &echo("after")).body.to_string().contains(&echo("before")));
    site.finished_stream("key");
}
