//! `turnwise run --agent claude,codex`.

use std::fs;

use serde_json::json;
use turnwise::testkit::Step;

use crate::*;

const BOTH: [&str; 2] = ["--agent", "claude,codex"];

fn bed_with_both() -> Testbed {
    bed(Cli::Claude).with_cli(Cli::Codex).unwrap()
}

fn with_both(bed: &Testbed, args: &[&str]) -> Command {
    let mut command = run(bed, &[&BOTH, args].concat());
    command.env("KEY_A", "sk-for-anthropic").env("KEY_B", "sk-for-openai").env("COPY_OF_A", "sk-for-anthropic");
    command
}

fn limit() -> Step {
    Step::http_error(429, "usage_limit_reached", "no more")
}

fn no_credit() -> Step {
    Step::http_error(400, "invalid_request_error", "Your credit balance is too low")
}

#[test]
fn the_second_agent_gets_the_piped_prompt_and_only_its_own_model_and_key() {
    let bed = bed_with_both();
    bed.model().queue([limit(), Step::say("PONG")]);
    // An isolated agent inherits nothing, so it is pointed at the scripted model by hand.
    let settings = fs::read_to_string(bed.home().join(".codex/config.toml")).unwrap();
    fs::create_dir_all(bed.project().join("home/.codex")).unwrap();
    write(&bed, "home/.codex/config.toml", settings + "requires_openai_auth = true\n");
    let mut command = with_both(&bed, &["--agent", "codex,claude", "--home", "home", "--api-key-env", "KEY_B,KEY_A"]);
    for name in ["ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
        command.args(["--pass-env", name]);
    }
    command.args(["--model", "sol,haiku", "--allow", "Edit", "--sandbox", "read-only", "Look."]);
    let ran = fed(&mut command, b"piped words");
    assert_eq!((ran.code, &*ran.stdout), (Some(0), "PONG\n"), "{ran:#?}");
    assert!(ran.stderr.contains("codex is blocked, so claude takes over"), "{ran:#?}");
    let requests = Vec::from_iter(bed.model().requests().iter().map(|request| format!("{request:?}")));
    let [to_codex, to_claude] = &requests[..] else { panic!("{} requests", requests.len()) };
    assert!(["haiku", "sk-for-anthropic", "piped words"].iter().all(|word| to_claude.contains(word)));
    assert!(["-sol", "sk-for-openai", "piped words"].iter().all(|word| to_codex.contains(word)));
    assert!(!to_claude.contains("sk-for-openai") && !to_codex.contains("sk-for-anthropic"));
}

#[test]
fn json_is_the_stream_of_the_agent_that_had_the_last_word() {
    let bed = bed_with_both();
    for (steps, agent, code) in [
        (vec![Step::say("PONG")], "claude", 0),
        (vec![no_credit(), Step::say("PONG")], "codex", 0),
        (vec![no_credit(), limit()], "codex", 3),
    ] {
        bed.model().queue(steps);
        let ran = fed(&mut with_both(&bed, &["--json", "Look."]), b"");
        assert_eq!((ran.code, &ran.events()[0]["agent"]), (Some(code), &json!(agent)), "{ran:#?}");
    }
}

#[test]
fn no_agent_takes_over_after_a_failure_that_is_no_block() {
    let bed = bed_with_both();
    bed.model().queue([Step::http_error(400, "invalid_request_error", "no such luck")]);
    ran(&bed, &["--agent", "codex,claude", "Look."]).assert_failure(1, "no such luck");
    assert_eq!(bed.model().requests().len(), 1);
}

#[test]
fn no_agent_takes_over_once_a_tool_has_run() {
    let bed = bed_with_both();
    bed.model().queue([Step::tool("exec_command", json!({"cmd": "echo hi"})), limit()]);
    ran(&bed, &["--agent", "codex,claude", "Look."]).assert_failure(3, "claude does not take over");
    assert_eq!(bed.model().requests().len(), 2);
}

#[test]
fn what_either_agent_would_refuse_is_refused_before_any_starts() {
    let bed = bed_with_both();
    let refused: [(&[&str], &str); 11] = [
        (&["--max-turns", "3"], "codex does not support a turn limit"),
        (&["--allow", "Edit"], "codex does not support tool lists"),
        (&["--sandbox", "read-only"], "claude does not support a sandbox"),
        (&["--allow", "Edit", "--deny", "Read", "--sandbox", "read-only"], "codex does not support tool lists"),
        (&["--model", "opus"], "--model takes one value for each"),
        (&["--continue"], "one agent's conversation"),
        (&["--agent-arg", "--bare"], "one agent's command line"),
        (&["--api-key-env", "KEY_A"], "--api-key-env takes one value for each"),
        (&["--api-key-env", "KEY_A,"], "a credential of its own"),
        (&["--api-key-env", "KEY_A,COPY_OF_A"], "the other vendor's agent"),
        (&["--api-key-env", "KEY_A,KEY_B", "--pass-env", "KEY_B"], "the other vendor's agent"),
    ];
    for (args, words) in refused {
        fed(with_both(&bed, args).arg("Look."), b"").assert_failure(2, words);
    }
    fed(&mut with_both(&bed, &["--bin", ",./absent", "Look."]), b"").assert_failure(4, "absent");
    assert!(bed.model().requests().is_empty());
}

#[test]
fn a_session_refuses_a_list() {
    let bed = bed_with_both();
    let ran = fed(bed.command(TURNWISE).arg("session").args(BOTH).stdout(Stdio::piped()), b"");
    assert!(ran.code == Some(2) && ran.events()[0]["error"].as_str().unwrap().contains("name one agent"), "{ran:#?}");
}
