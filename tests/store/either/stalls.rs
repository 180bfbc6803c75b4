//! A worker that is paused, and a database that takes no more.

use std::{fs, thread, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Cli, Step, script};

use crate::{
    ENGINE,
    harness::{assert_has, echo, model_saw, text},
    rig::{Database, Engine, Site, Stranding, eventually},
};

fn a_paused_worker_loses_its_agent_and_writes_nothing(cli: Cli) {
    let site = Site::new(cli);
    let mut stranding = Stranding::new(&site, &site.database.url());
    stranding.first.pause();
    while site.database.is_locked() {
        stranding.first.process.signal(Signal::CONT);
        eventually("the write is done", || !site.database.is_locked());
        stranding.first.pause();
    }
    stranding.orphans.release();
    stranding.assert_taken_over();
    stranding.first.process.signal(Signal::CONT);
    stranding.assert_first_recovers();
}

#[test]
fn a_paused_worker_loses_claude_and_writes_nothing() {
    a_paused_worker_loses_its_agent_and_writes_nothing(Cli::Claude);
}

#[test]
fn a_paused_worker_loses_codex_and_writes_nothing() {
    a_paused_worker_loses_its_agent_and_writes_nothing(Cli::Codex);
}

/// Makes a table refuse new rows as a full disk does. A real one would need a mount of its own.
fn fill(database: &Database, table: &str) {
    database.sql(&match ENGINE {
        Engine::Sqlite => {
            format!(
                "CREATE TRIGGER no_room BEFORE INSERT ON {table} BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
            )
        }
        Engine::Postgres => format!(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE disk_full USING MESSAGE = ''the disk is full''; END';
            CREATE TRIGGER no_room BEFORE INSERT ON {table} EXECUTE FUNCTION no_room()"
        ),
    });
}

fn make_room(database: &Database) {
    database.sql(if ENGINE == Engine::Sqlite { "DROP TRIGGER no_room" } else { "DROP FUNCTION no_room CASCADE" });
}

/// A number from one of a process's files in `/proc`.
fn figure(pid: u32, file: &str, name: &str) -> u64 {
    let lines = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    lines.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}

#[test]
fn a_full_database_refuses_a_command_with_the_reason() {
    let site = Site::new(Cli::Claude);
    let _worker = site.worker(&site.machine(), &[]);
    let mut client = site.client("key");
    client.wait_for(json!({"type": "ready"}));
    fill(&site.database, "turnwise_commands");
    client.send(json!({"type": "submit", "text": echo("refused")}));
    let error = client.wait_for(json!({"type": "error"}));
    assert_has(&error, json!({"seq": 0, "code": "store"}));
    assert!(text(&error["error"]).contains("the disk is full"), "{error}");
    assert_ne!(client.wait_for_exit().code, Some(0));

    make_room(&site.database);
    site.client("key").run(&echo("taken")).assert_answered("taken");
    assert!(!model_saw(&site.bed, &echo("refused")));
}

#[test]
fn a_full_database_holds_the_agent_back_and_not_its_output() {
    const PIECE_KIB: usize = 32;
    const PIECES: usize = 768;
    let site = Site::new(Cli::Codex);
    let worker = site.worker(&site.machine(), &["--deltas"]);
    let mut client = site.client("key");
    client.run(&echo("first")).assert_answered("first");
    let flood = Step::say("x".repeat(PIECE_KIB << 10)).repeated(PIECES, Duration::ZERO).held("full");
    let turn = client.submit(&script([flood]));
    client.wait_in(&turn, "turn_start");
    let memory_kib = || figure(worker.process.pid, "status", "VmRSS:");
    let before = memory_kib();

    fill(&site.database, "turnwise_events");
    site.bed.model().release("full");
    worker.wait_for_log("the disk is full");
    let agent = worker.agent();
    eventually("the agent has come to a halt", || {
        let written = figure(agent.pid, "io", "wchar:");
        thread::sleep(Duration::from_millis(500));
        figure(agent.pid, "io", "wchar:") - written < (PIECE_KIB << 10) as u64
    });
    let grown = memory_kib().saturating_sub(before) as usize;
    assert!(grown < PIECES * PIECE_KIB / 2, "the worker has grown by {grown} KiB");

    make_room(&site.database);
    let turn = client.turn(&turn);
    assert_has(turn.only("turn_end"), json!({"outcome": "success"}));
    assert_eq!(turn.said()[0].len(), (PIECES * PIECE_KIB) << 10);
}

#[test]
fn no_prompt_reaches_the_agent_before_it_can_be_stored() {
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &[]);
    let mut client = site.client("key");
    client.run(&echo("first")).assert_answered("first");
    fill(&site.database, "turnwise_events");
    client.send(json!({"type": "submit", "text": echo("held")}));
    worker.wait_for_log("the disk is full");
    assert!(!model_saw(&site.bed, &echo("held")));
    make_room(&site.database);
    client.turn("t-2").assert_answered("held");
}
