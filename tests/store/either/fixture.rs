//! A store of each schema version, which every release must open. Its worker was killed in the middle of a turn.

use std::fs;

use sqlx::Row;

use super::support::*;

const FIXTURES: [&[u8]; 3] = [
    include_bytes!("../../../fixtures/store/version-1.db"),
    include_bytes!("../../../fixtures/store/version-2.db"),
    include_bytes!("../../../fixtures/store/version-3.db"),
];

/// The fixture, in a database of the engine under test.
fn database_of(fixture: &[u8]) -> Database {
    let sqlite = Database::Sqlite(tempfile::tempdir().unwrap());
    fs::write(sqlite.file(), fixture).unwrap();
    if crate::ENGINE == Engine::Sqlite {
        return sqlite;
    }
    let postgres = Database::new();
    for object in sqlite.sql("SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY rowid") {
        postgres.sql(&object.get::<String, _>("sql").replace("BLOB", "BYTEA"));
        if object.get::<String, _>("type") != "table" {
            continue;
        }
        let table: String = object.get("name");
        for row in sqlite.sql(&format!("SELECT * FROM {table}")) {
            let values = Vec::from_iter((0..row.len()).map(|index| match row.try_get::<Option<i64>, _>(index) {
                Ok(Some(number)) => number.to_string(),
                Ok(None) => "NULL".to_owned(),
                Err(_) => sql_bytes(row.get::<Vec<u8>, _>(index)),
            }));
            postgres.sql(&format!("INSERT INTO {table} VALUES ({})", values.join(", ")));
        }
    }
    postgres
}

#[test]
fn every_session_and_event_of_each_version_is_read() {
    for fixture in FIXTURES {
        assert_is_read(&Site::on(database_of(fixture), Cli::Claude));
    }
}

fn assert_is_read(site: &Site) {
    let of_ticket = format!("SELECT id FROM turnwise_sessions WHERE key = {}", sql_bytes(KEY));
    let mut written = Vec::new();
    for row in
        site.database.sql(&format!("SELECT body FROM turnwise_events WHERE session = ({of_ticket}) ORDER BY seq"))
    {
        let body: Vec<u8> = row.get(0);
        written.extend(serde_json::Deserializer::from_slice(&body).into_iter::<Value>().map(Result::unwrap));
    }
    let read = site.stream(KEY).0;
    // Two deltas belong to whole blocks.
    assert_eq!([written.len(), read.len()], [23, 21]);
    for event in read {
        assert_has(&event, written.iter().find(|it| it["seq"] == event["seq"]).unwrap().clone());
    }

    let store = site.store();
    let listed = json!(wait(store.list("", 9)).unwrap());
    assert_has(&listed[0], json!({"key": "größe\0", "profile": "other", "parameters": {"tenant": "acme"}}));
    assert_has(&listed[1], json!({"key": "report", "is_run": true}));
    assert_has(&listed[2], json!({"key": KEY, "is_served": false, "turns": 1, "usage": {"input_tokens": 200}}));
    assert_eq!(wait(store.verdict("report")).unwrap().text, "All is well.");
}

#[test]
fn a_session_of_each_version_goes_on() {
    for fixture in FIXTURES {
        assert_goes_on(&Site::on(database_of(fixture), Cli::Claude));
    }
}

fn assert_goes_on(site: &Site) {
    // The grant holds in this folder, which every machine has. The command writes to the home.
    let worker = site.worker(&site.machine(), &["--cwd", "/"]);
    let mut client = site.client(KEY);
    client.turn("t-2").assert_end(json!({"failure": "session"}));
    client.turn("t-3").assert_end(json!({"answer": "queued", "model": "claude-sonnet-4-6"}));
    client.turn("t-4").assert_answered("waiting");
    assert!(worker.machine.home().join("made").exists());
    let conversation = site.request_with("queued").body["messages"].to_string();
    assert!(conversation.contains(r#""text":"The number is 7.""#) && conversation.contains("image/png"));

    let repeated = client.ask(json!({"type": "submit", "text": "Again.", "key": "first"}));
    assert_has(&repeated, json!({"repeated": true, "turn": {"id": "t-3"}}));
    site.finished_stream(KEY).only("input_request");
}
