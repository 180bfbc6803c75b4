//! The schema is a stored format.

use std::process::Stdio;

use turnwise::store::Store;

use super::support::*;

#[test]
fn first_connections_at_once_make_one_schema_and_one_session() {
    let site = Site::new(Cli::Codex);
    let spawn = |_| site.client_command(KEY).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let clients = Vec::from_iter((0..6).map(spawn));
    let _worker = site.worker(&site.machine(), &[]);
    for client in clients {
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    assert_eq!(["turnwise_schema", "turnwise_sessions"].map(|table| site.rows(table)), [3, 1]);
}

#[test]
fn a_newer_schema_is_refused_by_name() {
    let site = Site::new(Cli::Codex);
    site.store();
    site.database.sql("INSERT INTO turnwise_schema VALUES (99)");
    let refusal = wait(Store::connect(&site.database.url())).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::Store);
    assert!(refusal.to_string().contains("schema version 99"), "{refusal}");
    let worker = printed(&mut site.worker_command(&site.bed, &[]));
    assert!(worker.code == Some(4) && worker.stderr.contains("schema version 99"), "{worker:?}");
}
