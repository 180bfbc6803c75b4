//! The proxy's arguments and variables, and what Claude is given for them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use turnwise::testkit::{Invocation, Testbed};

use crate::harness::*;

const BYPASS: &str = "--dangerously-skip-permissions";

/// How Claude is run for these arguments, and the `ready` that follows.
#[track_caller]
fn launch(args: &[&str]) -> (Invocation, Value) {
    let faked = Faked::idle();
    let stream = Proxy::start(faked.proxy().args(args)).finish_cleanly();
    (faked.agent.invocation().unwrap(), stream.only("ready").clone())
}

fn count(claude: &Invocation, arg: &str) -> usize {
    claude.args.iter().filter(|given| *given == arg).count()
}

/// The tools in every denial group, in any of its spellings.
fn denied_tools(claude: &Invocation) -> Vec<&str> {
    let mut words =
        claude.args.iter().flat_map(|arg| arg.split(['=', ','])).skip_while(|word| !word.starts_with("--disallowed"));
    words.next();
    words.take_while(|word| !word.starts_with('-')).collect()
}

#[test]
fn the_defaults_bypass_permissions_and_turn_off_questions() {
    let (claude, ready) = launch(&[]);
    assert_eq!(count(&claude, BYPASS), 1);
    assert_eq!(claude.value_of("--autocompact"), Some("1m"));
    assert_eq!(denied_tools(&claude), ["AskUserQuestion"]);
    assert_eq!(claude.env["CLAUDE_CODE_FORCE_SESSION_PERSISTENCE"], "1");
    assert!(claude.cwd.ends_with("project"));
    let session_id = claude.value_of("--session-id").unwrap();
    assert_eq!(uuid::Uuid::parse_str(session_id).unwrap().get_version_num(), 4);
    assert_has(
        &ready,
        json!({"session_id": session_id, "agent": "claude", "capabilities": null, "project_trusted": false}),
    );
    assert_has(&ready, json!({"permissions": {"bypass": true}, "outstanding": {"orphan": 0, "input": null}}));
}

#[test]
fn headless_flags_are_dropped_and_unknown_ones_forwarded() {
    let dropped =
        ["-p", "--print", "--verbose", "--input-format", "stream-json", "--output-format=json", "--agent=claude"];
    let forwarded = ["--model", "haiku", "--novel=a b", "--allowedTools", "Read", "Bash(ls *)", "--user", "--debug"];
    let (claude, _) = launch(&[&dropped[..], &forwarded].concat());
    assert!(claude.args.windows(forwarded.len()).any(|run| run == forwarded), "{:?}", claude.args);
    for arg in dropped {
        assert_eq!(count(&claude, arg), 0, "{arg} was passed on");
    }
}

#[test]
fn nothing_after_the_separator_is_touched() {
    let tail = ["--", "-p", "--resume", "--help", "--agent", "codex"];
    let (claude, _) = launch(&tail);
    assert!(claude.args.ends_with(&tail.map(String::from)), "{:?}", claude.args);
    assert_eq!(denied_tools(&claude), ["AskUserQuestion"]);
}

#[test]
fn the_callers_own_choices_are_not_doubled() {
    let (claude, _) = launch(&[BYPASS, "--autocompact", "200k"]);
    assert_eq!((count(&claude, BYPASS), count(&claude, "--autocompact")), (1, 1));
    assert_eq!(claude.value_of("--autocompact"), Some("200k"));
    assert_eq!(count(&launch(&["--autocompact=200k"]).0, "1m"), 0);
}

#[test]
fn the_question_tool_joins_the_callers_denials() {
    for args in [
        &["--disallowedTools", "Edit", "Write", "--model", "haiku"][..],
        &["--disallowed-tools", "Edit", "Write"],
        &["--disallowedTools=Edit,Write"],
    ] {
        let (claude, _) = launch(args);
        let mut denied = denied_tools(&claude);
        denied.sort_unstable();
        assert_eq!(denied, ["AskUserQuestion", "Edit", "Write"], "{:?}", claude.args);
    }
}

#[test]
fn restricted_mode_refuses_every_way_to_bypass() {
    for (args, named) in [
        (&[BYPASS][..], BYPASS),
        (&["--allow-dangerously-skip-permissions"], "--allow-dangerously-skip-permissions"),
        (&["--permission-mode", "bypassPermissions"], "bypassPermissions"),
        (&["--permission-mode=bypassPermissions"], "bypassPermissions"),
    ] {
        let faked = Faked::idle();
        let error = Proxy::startup_error(faked.proxy().args(args).arg("--no-bypass-permissions"));
        assert!(error.contains(named), "{error}");
        assert!(faked.agent.invocation().is_err(), "the agent was started");
    }
}

#[test]
fn a_stated_mode_takes_the_place_of_bypassing() {
    let (claude, _) = launch(&["--permission-mode=plan", BYPASS]);
    assert_eq!((claude.value_of("--permission-mode"), count(&claude, BYPASS)), (Some("plan"), 0));
    assert_eq!(count(&launch(&["--permission-mode", "bypassPermissions"]).0, BYPASS), 1);
}

#[test]
fn continuing_in_a_worktree_needs_an_id() {
    let error = Proxy::startup_error(Faked::idle().proxy().args(["--worktree", "w", "--continue"]));
    assert!(error.contains("resume one by its id"), "{error}");
}

#[test]
fn a_typical_client_command_line_reaches_the_model() {
    let bed = claude_bed(INSTANT);
    let hook = json!({"hooks": [{"type": "command", "command": "touch hook-ran"}]});
    let settings = json!({"hooks": {"UserPromptSubmit": [hook]}}).to_string();
    let mut command = agent_proxy(&bed);
    command.args(["--append-system-prompt", "You are a teapot.", "--allowedTools", "Read", "Bash"]);
    command.args(["--mcp-config", r#"{"mcpServers":{}}"#, "--model", "haiku", "--disallowedTools", "Write"]);
    let mut proxy = Proxy::start(command.args(["--settings", &settings]));

    let request = request_for(&bed, &proxy.assert_next_turn_is_clean());
    assert!(request.body["system"].to_string().contains("You are a teapot."));
    assert!(text(&request.body["model"]).contains("haiku"));
    let tools = request.tools();
    assert!(tools.contains(&"Read") && !tools.contains(&"Write") && !tools.contains(&"AskUserQuestion"), "{tools:?}");
    assert!(bed.project().join("hook-ran").exists(), "the caller's own hook was lost");
    proxy.finish_cleanly();
}

#[test]
fn help_is_the_proxys_own() {
    let bed = Testbed::new().unwrap();
    for flag in ["-h", "--help"] {
        let output = agent_proxy(&bed).args(["--model", "haiku", flag]).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let help = String::from_utf8(output.stdout).unwrap();
        for word in ["agent-proxy", "--agent", "--resume", "AGENTPROXY_LOG", "AGENTPROXY_CLAUDE_BIN"] {
            assert!(help.contains(word), "{word} is not in {help}");
        }
    }
}

#[test]
fn an_unknown_agent_is_a_usage_error() {
    let bed = Testbed::new().unwrap();
    let output = agent_proxy(&bed).args(["--agent", "nobody"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains("nobody"), "{output:?}");
}

#[test]
fn the_log_is_private_and_appended_to() {
    let bed = claude_bed(INSTANT);
    let log = bed.home().join("proxy.log");
    for answer in ["first-run", "second-run"] {
        let mut proxy = Proxy::start(agent_proxy(&bed).env("AGENTPROXY_LOG", &log));
        proxy.run(&echo(answer)).assert_answered(answer);
        proxy.finish_cleanly();
    }
    assert_eq!(fs::metadata(&log).unwrap().permissions().mode() & 0o777, 0o600);
    let logged = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
    for word in ["first-run", "second-run", "turn_end", "7501"] {
        assert!(logged.contains(word), "{word} is not in the log");
    }
}

#[test]
fn the_named_binary_wins_over_the_path() {
    let faked = Faked::idle();
    faked.bed.add_script("claude", "exit 1").unwrap();
    let proxy = Proxy::start(&mut faked.proxy());
    assert_eq!(proxy.agent().pid, faked.agent.invocation().unwrap().pid);
    proxy.finish_cleanly();
}
