//! Claude behind a launcher, beside another Claude with its pid, and with its files moved or deleted.

use std::fs;

use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, Testbed, script};

use super::{WITHOUT_HOOKS, save, status_file, transcript};
use crate::harness::*;

fn assert_commands_work(proxy: &mut Proxy) {
    proxy.run("/clear").assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    proxy.assert_next_turn_is_clean();
    proxy.run("/cost").assert_end(json!({"basis": "marker:command", "failure": "undelivered"}));
    proxy.assert_next_turn_is_clean();
}

#[test]
fn commands_work_behind_a_launcher_that_stays() {
    let real = Cli::Claude.install().unwrap();
    for args in [&[][..], &WITHOUT_HOOKS] {
        let bed = Testbed::new().unwrap();
        bed.add_script("claude", &format!("'{}' \"$@\"; exit $?", real.display())).unwrap();
        let mut proxy = Proxy::start(agent_proxy(&bed).args(args));
        proxy.assert_next_turn_is_clean();
        assert_commands_work(&mut proxy);
        assert_eq!(proxy.finish_cleanly().all("session").len(), 1);
    }
}

/// A Claude in another container either replaces the record, or writes its own status into ours.
#[test]
fn another_claudes_status_is_not_believed() {
    let theirs = "0badc0de-0000-4000-8000-000000000000";
    for change in [
        json!({"sessionId": theirs, "status": "idle", "procStart": "1", "pidDomain": "elsewhere"}),
        json!({"sessionId": theirs, "status": "idle"}),
        json!({"status": "waiting", "waitingFor": "dialog open"}),
    ] {
        let bed = claude_bed(INSTANT);
        let reached = Fifo::new();
        let mut proxy = Proxy::start(agent_proxy(&bed).env("AGENTPROXY_FALLBACK_IDLE_S", "1"));
        let tool = bash(&format!("{}; sleep 2", reached.sender("here")));
        let turn = proxy.submit(&script([tool, Step::say("mine")]));
        reached.receive();
        proxy.wait_in(&turn, "tool_use");

        let answer = json!({"type": "assistant", "message": {"content": "theirs", "stop_reason": "end_turn"}});
        fs::write(transcript(&bed).with_file_name(format!("{theirs}.jsonl")), format!("{answer}\n")).unwrap();
        let file = status_file(&bed);
        let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        record.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        save(&bed, file.to_str().unwrap(), &record);

        assert_eq!(proxy.turn(&turn).said(), ["mine"]);
        assert_commands_work(&mut proxy);
        assert_ne!(proxy.finish_cleanly().only("session")["session_id"], theirs);
    }
}

#[test]
fn a_worktree_loses_nothing_without_hooks() {
    let bed = claude_bed(INSTANT);
    let git = "git init -q && git -c user.name=a -c user.email=a@example.test commit -q --allow-empty -m first";
    assert!(bed.command("sh").args(["-c", git]).status().unwrap().success());
    let mut proxy = Proxy::start(agent_proxy(&bed).args(WITHOUT_HOOKS));
    proxy.assert_next_turn_is_clean();
    proxy.run(&script([Step::tool("EnterWorktree", json!({})), Step::say("inside")])).assert_answered("inside");
    proxy.assert_next_turn_is_clean();
    let leave = Step::tool("ExitWorktree", json!({"action": "keep"}));
    proxy.run(&script([leave, Step::say("outside")])).assert_answered("outside");
    proxy.finish_cleanly();
}

#[test]
fn a_deleted_transcript_is_followed_when_it_comes_back() {
    let bed = claude_bed(SLOW);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.assert_next_turn_is_clean();
    fs::remove_file(transcript(&bed)).unwrap();
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}

#[test]
fn the_session_outlives_its_temporary_folder() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let clean_up = format!("rm -r {}/turnwise-*", bed.tmp().display());
    // The task's notification runs our hook right after the folder has gone.
    proxy.run(&script([background_bash(&clean_up), Step::say("launched")]));
    assert_has(&proxy.wait_for(json!({"type": "task_end"})), json!({"status": "completed"}));
    proxy.run(&echo("still here")).assert_answered("still here");
    proxy.finish_cleanly();
    let mut names = fs::read_dir(bed.tmp()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.to_string_lossy().starts_with("turnwise-")), "the folder is left");
}
