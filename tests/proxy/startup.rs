//! Start-up never hangs: it gives `ready`, or one `error` with the cause and the cure.

use std::fs;

use serde_json::{Value, json};
use turnwise::testkit::{Act, Testbed};

use crate::harness::*;

/// Each group must be met by one of its words.
#[track_caller]
fn assert_mentions(error: &str, groups: &[&[&str]]) {
    for words in groups {
        assert!(
            words.iter().any(|word| error.to_lowercase().contains(&word.to_lowercase())),
            "no {words:?} in: {error}"
        );
    }
}

#[test]
fn no_claude_on_the_path() {
    let bed = Testbed::new().unwrap();
    let error = Proxy::startup_error(agent_proxy(&bed).env("PATH", bed.bin()));
    assert_mentions(&error, &[&["claude"], &["PATH"], &["install"]]);
    let error = Proxy::startup_error(agent_proxy(&bed).env("AGENTPROXY_CLAUDE_BIN", bed.bin().join("missing")));
    assert_mentions(&error, &[&["missing"]]);
}

#[test]
fn a_claude_too_old_for_our_flags() {
    let faked = Faked::new([Act::Stderr("error: unknown option '--autocompact'\n".into()), Act::Exit(1)]);
    assert_mentions(&Proxy::startup_error(&mut faked.proxy()), &[&["--autocompact"], &["update", "upgrade"]]);
}

#[test]
fn a_claude_that_floods_and_exits_is_quoted_briefly() {
    let faked =
        Faked::new([Act::FloodStderr("noise\n".into(), 50_000), Act::Stderr("last words\n".into()), Act::Exit(1)]);
    let error = Proxy::startup_error(&mut faked.proxy());
    assert_mentions(&error, &[&["last words"]]);
    assert!(error.len() < 16 << 10, "{} bytes", error.len());
}

#[test]
fn an_unknown_dialog_is_quoted_and_nothing_is_typed_into_it() {
    let dialog =
        "\x1b[?2004hAccept the new terms?\r\n\r\n❯ 1. Yes\r\n  2. No\r\n\r\nEnter to confirm · Esc to cancel\r\n";
    let faked = Faked::new([Act::Run("stty raw -echo </dev/tty".into()), Act::Stdout(dialog.into()), Act::AwaitEof]);
    let mut proxy = Proxy::spawn(faked.proxy().env("AGENTPROXY_STARTUP_S", "3"));
    proxy.send(json!({"type": "submit", "text": "hello"}));

    let Ended { code, stream } = proxy.wait_for_exit();
    assert_eq!((code, stream.types()), (Some(2), vec!["error"]));
    assert_mentions(text(&stream.only("error")["error"]), &[&["Accept the new terms?"], &["run"]]);
    assert_eq!(faked.agent.stdin().unwrap(), b"");
}

#[test]
fn a_real_dialog_is_reported() {
    let bed = claude_bed(INSTANT);
    fs::create_dir(bed.home().join(".claude")).unwrap();
    fs::write(bed.home().join(".claude/settings.json"), "{ not json").unwrap();
    assert_mentions(&Proxy::startup_error(&mut agent_proxy(&bed)), &[&["settings"], &["run", "fix"]]);
}

#[test]
fn a_bad_resume() {
    let bed = claude_bed(INSTANT);
    for id in ["11111111-2222-4333-8444-555555555555", "no-such-session"] {
        assert_mentions(&Proxy::startup_error(agent_proxy(&bed).args(["--resume", id])), &[&[id]]);
    }
}

#[test]
fn only_root_needs_is_sandbox() {
    let bed = claude_bed(INSTANT);
    let mut command = agent_proxy(&bed);
    command.env_remove("IS_SANDBOX");
    if rustix::process::geteuid().is_root() {
        assert_mentions(&Proxy::startup_error(&mut command), &[&["root"], &["IS_SANDBOX"]]);
    } else {
        assert_eq!(Proxy::start(&mut command).finish_cleanly().types(), ["ready"]);
    }
}

#[test]
fn saved_settings_and_the_trust_list_are_untouched() {
    let bed = claude_bed(INSTANT);
    let (user, project) = (bed.home().join(".claude/settings.json"), bed.project().join(".claude/settings.json"));
    let files = [(&user, "user-hook-ran"), (&project, "project-hook-ran")].map(|(path, mark)| {
        let hook = json!({"hooks": [{"type": "command", "command": format!("touch {mark}")}]});
        let settings = json!({"hooks": {"UserPromptSubmit": [hook]}}).to_string();
        fs::create_dir(path.parent().unwrap()).unwrap();
        fs::write(path, &settings).unwrap();
        (path, mark, settings)
    });
    let mut proxy = Proxy::start(agent_proxy(&bed).arg("--trust"));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();

    for (path, mark, settings) in files {
        assert_eq!(fs::read_to_string(path).unwrap(), settings);
        assert!(bed.project().join(mark).exists(), "{} was not in force", path.display());
    }
    let saved: Value = serde_json::from_slice(&fs::read(bed.home().join(".claude.json")).unwrap()).unwrap();
    assert_ne!(saved["projects"][bed.project().to_str().unwrap()]["hasTrustDialogAccepted"], true);
    assert_ne!(saved["bypassPermissionsModeAccepted"], true);
}
