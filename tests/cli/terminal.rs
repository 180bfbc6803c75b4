//! On a terminal: progress, approvals and questions.

use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{harness::*, pty::Pty, *};

const CLAUDE: &str = r#"exec "$TURNWISE" run "$1""#;
const CODEX: &str = r#"exec "$TURNWISE" run --agent codex "$1""#;
const APPROVAL: &str = "once? [y/N] ";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

fn made<const N: usize>(bed: &Testbed, names: [&str; N]) -> [bool; N] {
    names.map(|name| bed.project().join(name).exists())
}

#[test]
fn progress_and_cost_stay_out_of_stdout() {
    let bed = bed(Cli::Claude);
    let prompt = script([Step::say("Looking.").and_tool("Bash", json!({"command": "echo hi"})), Step::say("DONE")]);
    let shown = Pty::start(&bed, &format!("{CLAUDE} >answer"), &prompt).finish(0);
    for expected in ["Looking.", "→ run echo hi", "200 tokens in, 10 out · about $", "session "] {
        assert!(shown.contains(expected), "{expected} is not in {shown:?}");
    }
    assert!(!shown.contains("DONE"));
    assert_eq!(std::fs::read_to_string(bed.project().join("answer")).unwrap(), "DONE\n");
    assert_eq!(Pty::start(&bed, &format!("{CLAUDE} --quiet"), &prompt).finish(0), "DONE\r\n");
}

#[test]
fn only_a_yes_approves_even_when_the_prompt_was_piped() {
    for (cli, tool) in [(Cli::Claude, bash as fn(&str) -> Step), (Cli::Codex, escalated)] {
        let (bed, names) = (bed(cli), ["yes", "enter", "no", "end"]);
        let line = format!(r#"printf %s "$1" | "$TURNWISE" run --agent {}"#, cli.name());
        let mut pty = Pty::start(&bed, &line, &script(names.map(|name| tool(&format!("touch {name}")))));
        for keys in ["y\r", "\r", "n\r", CTRL_D] {
            pty.answer(APPROVAL, keys);
        }
        assert!(pty.finish(0).contains("turnwise: denied"));
        assert_eq!(made(&bed, names), [true, false, false, false]);
    }
}

#[test]
fn an_approval_shows_the_plain_command_and_the_agents_reason() {
    let bed = bed(Cli::Codex);
    let input = json!({"cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "to mark it"});
    let failing = Step::tool("exec_command", json!({"cmd": "echo oops; exit 3"}));
    let mut pty = Pty::start(&bed, CODEX, &script([Step::tool("exec_command", input), failing]));
    pty.answer(APPROVAL, "n\r");
    let shown = pty.finish(0);
    for expected in ["→ run touch made", "│ touch made", "│ to mark it", "✗ denied", "✗ exit code 3: oops"] {
        assert!(shown.contains(expected), "{expected} is not in {shown:?}");
    }
}

#[test]
fn type_ahead_approves_nothing() {
    let bed = bed(Cli::Claude);
    let mut pty = Pty::start(&bed, CLAUDE, &script([bash("touch made").held("typed")]));
    pty.press("y\ryes");
    pty.answer("yes", "");
    bed.model().release("typed");
    pty.answer(APPROVAL, "\r");
    pty.finish(0);
    assert_eq!(made(&bed, ["made"]), [false]);
}

#[test]
fn no_input_denies_without_asking() {
    let bed = bed(Cli::Claude);
    let shown = Pty::start(&bed, &format!("{CLAUDE} --no-input"), &script([bash("touch made")])).finish(0);
    assert!(shown.contains("denied Bash") && !shown.contains(APPROVAL), "{shown:?}");
}

#[test]
fn questions_take_numbers_or_text() {
    let bed = bed(Cli::Claude);
    let options = json!([{"label": "Cat", "description": "c"}, {"label": "Dog", "description": "d"}]);
    let ask = |question, multi| json!({"question": question, "header": "H", "multiSelect": multi, "options": options});
    let questions = json!({"questions": [ask("Pets?", true), ask("Best?", false), ask("Else?", false)]});
    let mut pty = Pty::start(&bed, CLAUDE, &script([Step::tool("AskUserQuestion", questions)]));
    for keys in ["1, 2\r", "2\r", "a newt\r"] {
        pty.answer("Enter skips): ", keys);
    }
    pty.finish(0);
    for answer in [r#"Pets?\"=\"Cat, Dog"#, r#"Best?\"=\"Dog"#, r#"Else?\"=\"a newt"#] {
        assert!(model_saw(&bed, answer), "{answer}");
    }
}

#[test]
fn a_secret_is_not_echoed_and_the_echo_returns_even_after_ctrl_c() {
    let options = json!([{"label": "None", "description": "n"}, {"label": "Later", "description": "l"}]);
    let question = json!({"id": "key", "header": "Key", "question": "Which?", "isSecret": true, "options": options});
    let prompt = script([Step::tool("request_user_input", json!({"questions": [question]}))]);
    for (last_key, code) in [("\r", 0), (CTRL_C, 130)] {
        let bed = bed(Cli::Codex);
        let mut pty = Pty::start(&bed, CODEX, &prompt);
        pty.answer("hidden text; Enter skips): ", &format!("hunter2{last_key}"));
        assert!(!pty.finish(code).contains("hunter2"));
        assert_eq!(model_saw(&bed, "hunter2"), code == 0);
    }
}

#[test]
fn a_prompt_can_be_typed() {
    let bed = bed(Cli::Claude);
    let mut pty = Pty::start(&bed, r#"exec "$TURNWISE" run"#, "");
    pty.answer("type the prompt", &format!("typed\r{CTRL_D}"));
    pty.finish(0);
    request_for(&bed, "typed");
}

#[test]
fn no_control_character_of_the_agents_reaches_the_terminal() {
    const NOISE: &str = "a\x1b]0;title\x07\u{9b}2J\x08\u{202e}z";
    let bed = bed(Cli::Codex);
    let work = escalated(&format!("echo '{NOISE}'")).thinking(NOISE);
    let endings =
        [("", Step::say(NOISE), 0), ("--json", Step::say(NOISE), 0), ("", Step::http_error(400, "x", NOISE), 1)];
    for (flag, ending, code) in endings {
        let talk = Step::say(NOISE).and_tool("exec_command", json!({"cmd": "true"}));
        let mut pty = Pty::start(&bed, &format!("{CODEX} {flag}"), &script([talk, work.clone(), ending]));
        pty.answer(APPROVAL, "n\r");
        let shown = pty.finish(code);
        assert!(!shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}', '\x08', '\u{202e}']), "{shown:?}");
        assert!(shown.contains(r"a\u001b]0;title\u0007\u009b2J\u0008\u202ez"), "{shown:?}");
    }
    ran(&bed, &["--agent", "codex", &script([Step::say(NOISE)])]).assert_answer(NOISE);
}
