//! Listing, showing and deleting sessions.

use std::{fs, path::Path};

use super::support::*;

fn sessions(site: &Site, arguments: &[&str]) -> Printed {
    printed(site.command(&site.bed, &["sessions"]).args(arguments))
}

fn json_lines(printed: Printed) -> Vec<Value> {
    printed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn sessions_are_listed_with_their_usage_and_shown() {
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &[]);
    let mut client = site.client(KEY);
    for tokens in [100, 20] {
        client.run(&script([Step::say("An answer.").input_tokens(tokens)]));
    }
    assert_has(&json_lines(sessions(&site, &["--json"]))[0], json!({"is_served": true}));
    worker.stop();
    site.open("a\n\u{1b}[2J");

    let listed = json_lines(sessions(&site, &["list", "--json"]));
    assert_has(&listed[0], json!({"key": "a\n\u{1b}[2J", "turns": 0, "last_seq": 0}));
    let usage = json!({"input_tokens": 120});
    assert_has(&listed[1], json!({"key": KEY, "profile": PROFILE, "is_served": false, "turns": 2, "usage": usage}));
    let table = sessions(&site, &[]).stdout;
    assert!(table.lines().count() == 3 && !table.contains('\u{1b}'), "{table}");
    let store = site.store();
    assert_eq!(wait(store.list("", 1)).unwrap().len(), 1);
    assert_eq!(wait(store.list("b", 9)).unwrap(), [site.info(KEY)]);

    assert_eq!(json_lines(sessions(&site, &["show", KEY, "--json"])), site.finished_stream(KEY).0);
    assert_eq!(sessions(&site, &["show", KEY]).stdout.lines().filter(|line| *line == "An answer.").count(), 2);
    assert_eq!(sessions(&site, &["show", "a\n\u{1b}[2J"]).code, Some(0));
    for action in ["show", "delete"] {
        let refusal = sessions(&site, &[action, "unknown"]);
        assert!(refusal.code == Some(2) && refusal.stderr.contains("\"unknown\""), "{refusal:?}");
    }
}

#[test]
fn deleting_stops_the_agent_and_leaves_nothing() {
    const PRIVATE: &str = "private-matter";
    let site = Site::new(Cli::Claude);
    let worker = site.worker(&site.machine(), &["--deltas"]);
    let mut client = site.client(PRIVATE);
    client.run(&echo(PRIVATE));
    client.submit(&script([Step::say(PRIVATE).held(FOREVER)]));
    let session = site.open(PRIVATE);
    let queued = wait(session.submit(echo(PRIVATE))).unwrap();
    site.request_with(FOREVER);
    let agent = worker.agent();
    let folder = site.info(PRIVATE).folder_name();
    assert!(site.holds(PRIVATE));

    assert_eq!(sessions(&site, &["delete", PRIVATE]).code, Some(0));
    if let Database::Sqlite(folder) = &site.database {
        // Closing a file of SQLite's in this process would release this process's locks on it.
        let found = printed(site.bed.command("grep").args(["-rl", PRIVATE]).arg(folder.path()));
        assert_eq!(found.code, Some(1), "{found:?}");
    }
    agent.wait_until_gone();
    assert!(wait(queued).is_err());
    assert_has(&client.wait_for(json!({"seq": 0})), json!({"type": "error", "code": "not_open"}));
    assert_eq!(client.wait_for_exit().code, Some(4));
    assert_eq!(TABLES_OF_SESSIONS.map(|table| site.rows(table)), [0; 5]);

    site.client(PRIVATE).run(&echo("anew")).assert_answered("anew");
    assert!(!site.conversation_at(&echo("anew")).contains(&echo(PRIVATE)));
    assert_ne!(site.info(PRIVATE).folder_name(), folder);
}

/// The files below a folder whose name or text has this word. Codex's databases keep deleted rows in their free pages.
fn files_with(machine: &Machine, folder: &Path, word: &str) -> String {
    let by_text = printed(machine.command("grep").args(["-rl", "--exclude=*.sqlite*", word]).arg(folder));
    by_text.stdout + &printed(machine.command("find").arg(folder).args(["-name", &format!("*{word}*")])).stdout
}

#[test]
fn deleting_reaches_the_disk_of_every_worker_that_had_the_session() {
    for cli in [Cli::Claude, Cli::Codex] {
        let site = Site::new(cli);
        let [earlier, later] = [site.machine(), site.machine()];
        let worker_on = |machine: &Machine, folders: &str| {
            site.worker(machine, &["--session-dirs", machine.home().join(folders).to_str().unwrap()])
        };
        let talk = || {
            for key in ["doomed", "spared"] {
                site.client(key).run(&echo(&format!("{key}-words")));
            }
        };
        let worker = worker_on(&earlier, "folders");
        talk();
        worker.stop();
        let _worker = worker_on(&later, "folders");
        talk();
        let spared = || [&earlier, &later].map(|machine| files_with(machine, &machine.home(), "spared"));
        let spared_before = spared();
        assert!(files_with(&earlier, &earlier.home(), "doomed-words").contains(".jsonl"));

        assert!(wait(site.store().delete("doomed")).unwrap());
        eventually("the running worker has tidied", || site.rows("turnwise_copies") == 3);
        assert_eq!(files_with(&later, &later.home(), "doomed"), "");
        let _returned = worker_on(&earlier, "other-folders");
        eventually("the worker that was away has tidied", || site.rows("turnwise_copies") == 2);
        assert_eq!(files_with(&earlier, &earlier.home(), "doomed"), "");
        assert_eq!(spared(), spared_before);
    }
}

#[test]
fn deleting_removes_the_earlier_conversations_that_a_later_worker_was_given() {
    let site = Site::new(Cli::Claude);
    let mut client = site.client(KEY);
    let first = site.worker(&site.machine(), &["--interpret"]);
    for prompt in [echo("early-words"), "/clear".to_owned(), echo("later")] {
        client.run(&prompt);
    }
    first.stop();
    let later = site.machine();
    let _second = site.worker(&later, &[]);
    client.run(&echo("last"));
    assert_ne!(files_with(&later, &later.home(), "early-words"), "");

    assert!(wait(site.store().delete(KEY)).unwrap());
    eventually("the running worker has tidied", || site.rows("turnwise_copies") == 1);
    assert_eq!(files_with(&later, &later.home(), "early-words"), "");
}

#[test]
fn deleting_a_session_that_served_itself_removes_its_conversation() {
    for cli in [Cli::Claude, Cli::Codex] {
        let site = Site::new(cli);
        let mut client = site.self_serving(&site.bed, &[]);
        client.run(&echo("private-matter"));
        assert_ne!(files_with(&site.bed, &site.bed.home(), "private-matter"), "");
        assert_eq!(sessions(&site, &["delete", KEY]).code, Some(0));
        assert_eq!(files_with(&site.bed, &site.bed.home(), "private-matter"), "");
        assert_eq!(client.wait_for_exit().code, Some(4));
    }
}

#[test]
fn deleting_spares_a_conversation_that_the_session_did_not_begin() {
    for cli in [Cli::Claude, Cli::Codex] {
        let site = Site::new(cli);
        let files = |word| files_with(&site.bed, &site.bed.home(), word);
        let run = printed(site.bed.command(TURNWISE).args(["run", "-n", "--json", "-a", cli.name(), &echo("my-own")]));
        let ready = json_lines(run).into_iter().find(|event| event["type"] == "ready").unwrap();
        let id = ready["session_id"].as_str().unwrap();
        for flags in [&["--resume", id][..], &["--resume", id, "--fork"]] {
            let word = if flags.contains(&"--fork") { "forked-words" } else { "resumed-words" };
            let mut client = site.self_serving(&site.bed, flags);
            client.run(&echo(word));
            client.finish_cleanly();
            assert_eq!(sessions(&site, &["delete", KEY]).code, Some(0));
            assert!(files("my-own").contains(id), "{flags:?}");
        }
        assert_eq!(files("forked-words"), "");
    }
}

#[test]
fn retention_deletes_only_the_profiles_idle_sessions() {
    let site = Site::new(Cli::Codex);
    let plain = site.worker(&site.machine(), &[]);
    for key in ["old", "recent"] {
        site.client(key).run(&echo("done"));
    }
    plain.stop();
    site.self_serving(&site.bed, &[]).finish_cleanly();
    let store = site.store();
    wait(store.session("queued").profile(PROFILE).run(script([Step::say("never").held(FOREVER)]))).unwrap();
    let recent = sql_bytes("recent");
    site.database.sql(&format!("UPDATE turnwise_sessions SET active_at = active_at - 7200000 WHERE key <> {recent}"));

    let _worker = site.worker(&site.machine(), &["--retention", "3600"]);
    eventually("the old session is deleted", || wait(store.info("old")).unwrap().is_none());
    let keys = Vec::from_iter(wait(store.list("", 9)).unwrap().into_iter().map(|session| session.key));
    assert_eq!(keys, ["queued", "recent", KEY]);
}

#[test]
fn the_flag_wins_over_the_variable_and_a_command_names_what_it_lacks() {
    let site = Site::new(Cli::Codex);
    site.open(KEY);
    let mistyped = sessions(&site, &["--store", "sqlite://mistyped.db"]);
    assert!(mistyped.code == Some(2) && mistyped.stderr.contains("mistyped.db"), "{mistyped:?}");
    let url = site.database.url();
    assert!(printed(site.bed.command(TURNWISE).args(["sessions", "--store", &url])).stdout.contains(KEY));
    assert!(printed(site.bed.command(TURNWISE).arg("sessions")).stderr.contains("TURNWISE_STORE"));

    for (arguments, words) in [
        (&["--store", &url][..], "--key"),
        (&["--key", KEY, "--profile", PROFILE, "--bypass-permissions"], "--bypass-permissions"),
        (&["--key", KEY, "--profile", "another"], PROFILE),
        (&["--key", "", "--profile", PROFILE], "1 to 512 bytes"),
        (&["--key", "refused", "--agent", "codex", "--deny", "Bash"], "deny"),
    ] {
        let error = Proxy::startup_error(site.command(&site.bed, &["session"]).args(arguments));
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(site.rows("turnwise_sessions"), 1);
    assert_eq!(fs::read_dir(site.bed.project()).unwrap().count(), 0);
}
