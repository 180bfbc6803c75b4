//! Keys, prompts, output and file names are data, and secrets stay out of the store.

use std::{fs, os::unix::fs::symlink};

use turnwise::{
    Prompt,
    messages::{Command, Envelope},
};

use super::support::*;

on_both!(odd_text_survives_a_move, neither_the_store_nor_the_agent_gets_the_others_secret);

const ODD: &str = "a\0b '; DROP TABLE turnwise_events; -- \" \\u0000 $1 {now} %s ../../größe 🦀";

#[test]
fn any_text_is_a_key_a_profile_or_a_parameter() {
    let site = Site::new(Cli::Codex);
    let store = site.store();
    let longest = "ü".repeat(256);
    let mut keys = [ODD, "a", "a\0", "A", "a ", "%", "..", "-k", &longest];
    for key in keys {
        wait(store.session(key).profile(key).parameters(json!({key: key})).open()).unwrap();
    }
    keys.sort();
    let listed = wait(store.list("", 99)).unwrap();
    assert_eq!(listed.len(), keys.len());
    for (session, key) in listed.iter().zip(keys) {
        assert_has(&json!(session), json!({"key": key, "profile": key, "parameters": {key: key}}));
        assert!(session.folder_name().chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it)));
    }
    assert!(wait(store.delete("%")).unwrap());
    assert_eq!(site.rows("turnwise_sessions"), keys.len() as i64 - 1);

    for refused in [store.session(""), store.session(longest + "x"), store.session(KEY).profile("")] {
        assert_eq!(wait(refused.open()).unwrap_err().code, ErrorCode::BadOptions);
    }
    let too_large = store.session(KEY).parameters("x".repeat(64 << 10).into());
    assert_eq!(wait(too_large.open()).unwrap_err().code, ErrorCode::TooLarge);
}

#[test]
fn json_that_could_not_be_read_back_spoils_nothing() {
    let site = Site::new(Cli::Codex);
    let nested = |depth| (0..depth).fold(json!(0), |inner, _| json!([inner]));
    let store = site.store();
    assert!(wait(store.session("deep").parameters(nested(200)).open()).is_err());
    assert_eq!(wait(store.list("", 9)).unwrap(), []);

    let _worker = site.worker(&site.machine(), &[]);
    let session = site.open(KEY);
    let schema = json!({"type": "object", "examples": nested(200)});
    let mut deep = Envelope::from(Command::Submit(Prompt::from(script([Step::say("{}")])).schema(schema)));
    deep.reference = Some(nested(200));
    _ = wait(session.send(deep));
    assert_eq!(wait(session.ask(echo("unspoilt"))).unwrap().text, "unspoilt");
}

fn odd_text_survives_a_move(site: Site) {
    let first = site.worker(&site.machine(), &[]);
    let session = site.open(ODD);
    assert_eq!(wait(session.ask(script([Step::say(ODD)]))).unwrap().text, ODD);
    first.stop();

    let _second = site.worker(&site.machine(), &[]);
    wait(session.ask(ODD)).unwrap();
    assert!(site.request_with("a\0b").last_user_texts().contains(&ODD));
    let stream = site.finished_stream(ODD);
    assert_eq!(stream.said()[0], ODD);
    assert_eq!(stream.all("ack")[1]["prompt"], ODD);
}

#[test]
fn lines_of_20_mb_are_stored_whole() {
    let site = Site::new(Cli::Codex);
    let large = "0123456789".repeat(2_000_000);
    let _worker = site.worker(&site.machine(), &[]);
    let session = site.open(KEY);
    wait(session.submit(script([Step::say("never").held(FOREVER)]))).unwrap();
    let queued = wait(session.submit(large.as_str())).unwrap();
    wait(session.cancel(queued.id())).unwrap();
    assert!(site.stream(KEY).all("ack")[1]["prompt"] == large);

    site.request_with(FOREVER);
    site.bed.model().queue([Step::say(&large)]);
    assert!(wait(site.open("answering").ask("Say much.")).unwrap().text == large);
}

/// Gives a session with one turn, which no worker has.
fn stored_conversation(site: &Site) -> turnwise::store::StoredSession {
    let worker = site.worker(&site.machine(), &[]);
    let session = site.open(KEY);
    wait(session.ask(echo("one"))).unwrap();
    worker.stop();
    session
}

#[test]
fn a_stored_name_never_leads_outside() {
    let site = Site::new(Cli::Codex);
    stored_conversation(&site);
    let machine = site.machine();
    let outside = machine.project();
    let folder = machine.home().join(".codex/sessions");
    fs::create_dir(&folder).unwrap();
    fs::write(outside.join("kept"), "kept").unwrap();
    symlink(&outside, folder.join("folder-link")).unwrap();
    symlink(outside.join("kept"), folder.join("file-link")).unwrap();
    let _worker = site.worker(&machine, &[]);

    let absolute = outside.join("made");
    for name in ["../../../project/made", absolute.to_str().unwrap(), "folder-link/made", "file-link", "a\0b", ""] {
        for table in ["turnwise_files", "turnwise_chunks"] {
            site.database.sql(&format!("UPDATE {table} SET name = {}", sql_bytes(name)));
        }
        let refusal = wait(site.open(KEY).submit(echo("two"))).unwrap_err();
        assert!(refusal.to_string().contains("cannot restore"), "{name:?}: {refusal}");
    }
    assert_eq!(files_in(&outside), [outside.join("kept")]);
    assert_eq!(fs::read_to_string(outside.join("kept")).unwrap(), "kept");
}

#[test]
fn under_a_wrapper_nothing_is_restored_through_a_link_to_another_folder() {
    let site = Site::new(Cli::Codex);
    stored_conversation(&site);
    let machine = site.machine();
    let outside = tempfile::tempdir().unwrap();
    symlink(outside.path(), machine.home().join(".codex/sessions")).unwrap();
    let _worker = site.worker(&machine, &["--wrapper", "env"]);

    let refusal = wait(site.open(KEY).submit(echo("two"))).unwrap_err();
    assert!(refusal.to_string().contains("sessions leads out of the agent's folders"), "{refusal}");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_link_among_the_conversations_files_is_not_followed() {
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    client.run(&echo("one"));
    let outside = worker.machine.project();
    fs::write(outside.join("file"), "outside-text").unwrap();
    let folder = transcript(&worker.machine, &client.session_id()).with_extension("");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("plain"), "inside-text").unwrap();
    symlink(outside.join("file"), folder.join("file-link")).unwrap();
    symlink(&outside, folder.join("folder-link")).unwrap();
    client.run(&echo("two"));
    assert!(site.holds("inside-text") && !site.holds("outside-text"));
}

fn neither_the_store_nor_the_agent_gets_the_others_secret(site: Site) {
    const API_KEY: &str = "sk-made-up-for-this-test";
    let machine = site.machine();
    let mut command = site.worker_command(&machine, &["--bypass-permissions"]);
    for name in ["ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"] {
        command.env(name, API_KEY);
    }
    let worker = WorkerProcess::start(&machine, &mut command);
    site.client(KEY).run(&script([site.shell("env > environment")])).assert_answered("OK");
    let url = site.database.url();
    let environment = fs::read_to_string(machine.project().join("environment")).unwrap();
    assert!(environment.contains("HOME=") && !environment.contains(&url));
    for process in worker.process.descendants() {
        assert!(!contains(&fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default(), &url));
    }
    worker.stop();
    assert!(!site.holds(API_KEY) && !site.holds(PASSWORD));
}

#[test]
fn an_answer_is_erased_from_the_commands_once_it_is_applied() {
    let site = Site::new(Cli::Codex);
    let _worker = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    client.ask(json!({"type": "answer", "request": "i-1", "answers": {"q-1": {"text": "my-passphrase"}}}));
    assert!(!site.holds("my-passphrase"));
}
