//! Commands that print a complaint as they would a result, and goals.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use turnwise::testkit::{Act, Step, Tui};

use super::WITHOUT_HOOKS;
use crate::harness::*;

#[test]
fn a_complaint_is_an_error_and_a_confirmation_a_success() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent, "--trust"]));
        for (command, words) in [
            ("/rename", "Couldn't generate a name"),
            ("/add-dir missing", ""),
            ("/recap", "Nothing to recap"),
            ("/diff", ""),
            ("/color plaid", "plaid"),
            ("/effort utmost", "utmost"),
            ("/output-style baroque", "baroque"),
            ("/autocompact soon", "soon"),
            ("/config nothing=1", "nothing"),
            ("/mcp enable absent", "absent"),
        ] {
            let turn = proxy.run(command);
            turn.assert_end(json!({"outcome": "error", "basis": "marker:command", "failure": "api"}));
            assert!(text(&turn.only("turn_end")["error"]).contains(words), "{turn}");
        }
        for command in [
            "/rename not found",
            "/color red",
            "/color default",
            "/effort low",
            "/effort auto",
            "/model sonnet",
            "/output-style Concise",
            "/autocompact 200k",
            "/config theme=dark",
            "/goal clear",
            "/reload-skills",
        ] {
            proxy.run(command).assert_end(json!({"outcome": "success", "basis": "marker:command"}));
        }
        proxy.finish_cleanly();
    }
}

/// On a busy machine, the transcript can be read before the terminal's report of a dialog that has passed.
#[test]
fn a_commands_dialog_that_is_seen_after_its_output_is_no_error() {
    let (ended, closed) = (Fifo::new(), Fifo::new());
    let entry =
        |text: &str| Act::from(Tui::Entry(json!({"type": "user", "message": {"role": "user", "content": text}})));
    let faked = Faked::new([
        Tui::Start.into(),
        Tui::ReadPrompt.into(),
        entry("<command-name>/mcp</command-name>\n<command-args>disable demo</command-args>"),
        entry(r#"<local-command-stdout>Turned off MCP server "demo"</local-command-stdout>"#),
        Act::Run(ended.waiter()),
        Tui::State(format!("blocked:msg={}", BASE64_STANDARD.encode("dialog open"))).into(),
        Act::Await("\x1b[27u".into()),
        Tui::State("idle".into()).into(),
        Act::Run(closed.sender("closed")),
        Tui::ReadPrompt.into(),
        Tui::AcceptPrompt.into(),
        Tui::Say("next".into()).into(),
        Tui::EndTurn.into(),
        Act::AwaitEof,
    ]);
    let mut proxy = Proxy::start(&mut faked.proxy());
    proxy.run("/mcp disable demo").assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    ended.release();
    closed.receive();
    proxy.run("hi").assert_answered("next");
    proxy.finish_cleanly();
}

#[test]
fn a_command_that_takes_its_time_is_waited_for() {
    let bed = claude_bed(INSTANT);
    let servers = json!({"mcpServers": {"demo": {"command": mcp_server(&bed, "sleep 1", "true")}}});
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--mcp-config", &servers.to_string()]));
    proxy.assert_next_turn_is_clean();
    for command in ["/mcp disable demo", "/mcp enable demo", "/mcp reconnect demo"] {
        proxy.run(command).assert_end(json!({"outcome": "success", "basis": "marker:command"}));
    }
    proxy.finish_cleanly();
}

#[test]
fn a_skills_answer_is_no_complaint() {
    let answer = "Couldn't find any bugs";
    for args in [&["--agent", "claude"], &["--agent", "claude-headless"], &WITHOUT_HOOKS] {
        let bed = claude_bed(INSTANT);
        let folder = bed.home().join(".claude/skills/audit");
        std::fs::create_dir_all(&folder).unwrap();
        let skill = format!("---\ndescription: audits\ncontext: fork\nbackground: false\n---\n{}\n", echo(answer));
        std::fs::write(folder.join("SKILL.md"), skill).unwrap();
        Proxy::start(agent_proxy(&bed).args(args)).run("/audit").assert_answered(answer);
    }
}

#[test]
fn a_command_that_restarts_claude_succeeds() {
    for args in [&[][..], &WITHOUT_HOOKS] {
        let bed = claude_bed(INSTANT);
        // Claude refuses to restart under the flags that an untrusted folder brings.
        let mut proxy = Proxy::start(agent_proxy(&bed).arg("--trust").args(args));
        // With nothing to resume, the first restart also begins another conversation.
        for command in ["/tui default", "/tui fullscreen"] {
            proxy.run(command).assert_end(json!({"outcome": "success", "basis": "marker:command"}));
            proxy.assert_next_turn_is_clean();
        }
        proxy.run("/cost").assert_end(json!({"basis": "marker:command", "failure": "undelivered"}));
        proxy.finish_cleanly();
    }
}

#[test]
fn a_goal_succeeds_only_when_it_is_met() {
    // The model that checks the goal reads the condition too, and so gives this as its verdict.
    let goal = |verdict: &str| format!("/goal {}\n.", echo(verdict));
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut command = agent_proxy(&bed);
        let mut proxy = Proxy::start(command.args(["--agent", agent]).env("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "1"));
        for (verdict, words) in [
            (r#"{"ok":false,"reason":"tests fail"}"#, "tests fail"),
            (r#"{"ok":false,"impossible":true,"reason":"no such file"}"#, "no such file"),
            ("a verdict that cannot be read", "goal"),
        ] {
            let turn = proxy.run(&goal(verdict));
            turn.assert_end(json!({"outcome": "error", "failure": "halted"}));
            assert!(text(&turn.only("turn_end")["error"]).contains(words), "{turn}");
        }
        proxy.run(&goal(r#"{"ok":true,"reason":"done"}"#)).assert_end(json!({"outcome": "success"}));
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
    }
}

#[test]
fn a_goal_whose_check_is_put_off_awaits_its_tasks() {
    let bed = claude_bed(INSTANT);
    let gate = Fifo::new();
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    bed.model().queue([background_bash(&gate.waiter()), Step::say("building")]);
    let turn = proxy.run("/goal the build passes");
    turn.assert_end(json!({"outcome": "success", "awaited": [proxy.stream.only("task_start")["task"]["id"]]}));
}
