//! `turnwise session`: the wire on stdio, with the library's defaults.

use std::{
    fs,
    io::{BufRead, BufReader, Cursor},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{DynamicImage, ImageFormat};
use rustix::process::Signal;
use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

const MAIN_AGENTS: [(Cli, &str); 2] = [(Cli::Claude, "claude"), (Cli::Codex, "codex")];

fn session(bed: &Testbed, agent: &str) -> Command {
    let mut command = bed.command(TURNWISE);
    command.args(["session", "--agent", agent]);
    command
}

fn shell(cli: Cli, command: &str) -> Step {
    if cli == Cli::Claude { bash(command) } else { escalated(command) }
}

fn png(width: u32) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    DynamicImage::new_rgb8(width, 8).write_to(&mut file, ImageFormat::Png).unwrap();
    file.into_inner()
}

#[test]
fn a_turn_has_its_prompt_and_its_answer_and_nothing_is_bypassed() {
    for (cli, agent) in MAIN_AGENTS.into_iter().chain([(Cli::Claude, "claude-tui")]) {
        let bed = testbed(cli, SLOW);
        let mut client = Proxy::spawn(&mut session(&bed, agent));
        let turn = client.run(&echo("PONG"));
        assert_has(client.ready(), json!({"permissions": {"bypass": false}, "project_trusted": false}));
        assert_has(turn.only("ack"), json!({"command": "submit", "prompt": echo("PONG")}));
        turn.assert_end(json!({"outcome": "success", "answer": "PONG"}));
        client.finish_cleanly();
    }
}

#[test]
fn agent_proxy_leaves_out_the_prompt_and_the_answer() {
    let bed = bed(Cli::Codex);
    let mut client = Proxy::start(agent_proxy(&bed).args(["--agent", "codex"]));
    let turn = client.run(&echo("PONG"));
    assert_has(turn.only("ack"), json!({"command": "submit", "prompt": null}));
    turn.assert_end(json!({"outcome": "success", "answer": null}));
    client.finish_cleanly();
}

#[test]
fn an_approval_is_judged_by_its_action() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        let mut client = Proxy::start(&mut session(&bed, agent));
        let turn = client.submit(&script([shell(cli, "touch allowed"), shell(cli, "touch denied")]));
        for (command, field, value) in [("touch allowed", "allow", json!(true)), ("touch denied", "deny", json!(""))] {
            let action = json!({"kind": "run", "command": command});
            let asked = client.wait_for(json!({"type": "input_request", "request": {"action": action}}));
            let ack = client.ask(json!({"type": "answer", "request": asked["request"]["id"], field: value}));
            assert_has(&ack, json!({"type": "ack", "command": "answer"}));
        }
        client.turn(&turn);
        assert!(bed.project().join("allowed").exists() && !bed.project().join("denied").exists());
        client.finish_cleanly();
    }
}

#[test]
fn with_no_input_an_approval_is_denied_unasked() {
    let bed = bed(Cli::Claude);
    let mut client = Proxy::start(session(&bed, "claude").arg("--no-input"));
    client.run(&script([bash("touch made")])).assert_end(json!({"denied": ["Bash"]}));
    assert!(client.finish_cleanly().all("input_request").is_empty());
}

#[test]
fn images_come_by_path_and_by_data() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        write(&bed, "narrow.png", png(8));
        let mut client = Proxy::start(&mut session(&bed, agent));
        for (image, words) in [
            (json!({"path": "absent.png"}), "absent.png"),
            (json!({"path": "/dev/stdin"}), "not a regular file"),
            (json!({"data": "?"}), "not base64"),
            (json!("narrow.png"), "'images'"),
        ] {
            let refusal = client.ask(json!({"type": "submit", "text": "Look.", "images": [image]}));
            assert!(text(&refusal["error"]).contains(words) && refusal.get("fatal").is_none(), "{refusal}");
        }
        let images = json!([{"path": "narrow.png"}, {"data": STANDARD.encode(png(16))}]);
        client.ask(json!({"type": "submit", "text": "Look.", "images": images}));
        client.turn("t-1").assert_answered("OK");
        assert!(model_saw(&bed, &STANDARD.encode(png(8))) && model_saw(&bed, &STANDARD.encode(png(16))));
        client.finish_cleanly();
    }
}

#[test]
fn a_repeated_key_runs_nothing() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        let mut client = Proxy::start(&mut session(&bed, agent));
        client.ask(json!({"type": "submit", "text": echo("first"), "key": "k"}));
        client.turn("t-1").assert_answered("first");
        let again = client.ask(json!({"type": "submit", "text": echo("walrus"), "key": "k"}));
        assert_has(&again, json!({"type": "ack", "repeated": true, "turn": {"id": "t-1"}}));
        assert_eq!(client.finish_cleanly().all("turn_start").len(), 1);
        assert!(!model_saw(&bed, "walrus"));
    }
}

#[test]
fn a_schema_holds_for_each_turn() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        write(&bed, "schema.json", SCHEMA);
        let mut client = Proxy::start(session(&bed, agent).args(["--schema", "schema.json"]));
        for size in [1, 2] {
            let answer = json!({"größe": size});
            let step = match cli {
                Cli::Claude => Step::tool("StructuredOutput", answer.clone()),
                _ => Step::say(answer.to_string()),
            };
            client.run(&script([step])).assert_end(json!({"outcome": "success", "structured": answer}));
        }
        client.finish_cleanly();
    }
}

#[test]
fn an_isolated_session_uses_the_named_key_alone() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        let mut command = session(&bed, agent);
        command.env("MY_KEY", "made-up-key").args(["--api-key-env", "MY_KEY"]);
        for name in ["ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            command.args(["--pass-env", name]);
        }
        if cli == Cli::Codex {
            // Codex finds the scripted model in its settings, and sends a key only to a provider that asks for one.
            let settings = fs::read_to_string(bed.home().join(".codex/config.toml")).unwrap();
            fs::create_dir_all(bed.project().join("home/.codex")).unwrap();
            write(&bed, "home/.codex/config.toml", settings + "requires_openai_auth = true\n");
            command.args(["--home", "home"]);
        }
        let mut client = Proxy::start(&mut command);
        client.run("hi").assert_answered("OK");
        let credentials = &request_for(&bed, "hi").credentials;
        assert!(!credentials.is_empty() && credentials.iter().all(|it| it.ends_with("made-up-key")), "{credentials:?}");
        assert!(!client.finish_cleanly().to_string().contains("made-up-key"));
        let left = bed.tmp().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.filter(|name| name.to_string_lossy().contains("turnwise")).count(), 0);
    }
}

#[test]
fn the_time_limit_ends_a_turn_and_not_the_session() {
    let bed = bed(Cli::Codex);
    let mut client = Proxy::start(session(&bed, "codex").args(["--timeout", "0.5"]));
    for _ in 0..2 {
        client.run(&script([Step::say("late").held(FOREVER)])).assert_end(json!({"failure": "timeout"}));
    }
    assert_eq!(client.finish().code, Some(0));
}

#[test]
fn a_flag_that_cannot_be_honoured_is_a_lone_fatal_error() {
    let bed = bed(Cli::Codex);
    for (flag, value, named) in [
        ("--image", "a.png", "--image"),
        ("--timeout", "nan", "--timeout"),
        ("--home", "here", "--api-key-env"),
        ("--agent", "codex-exec", "codex exec"),
        ("--allow", "Edit", "`allow`"),
        ("--permission-mode", "plan", "`permission_mode`"),
    ] {
        let ended = Proxy::spawn(session(&bed, "codex").args([flag, value])).wait_for_exit();
        let error = ended.stream.only("error");
        assert_has(error, json!({"seq": 1, "fatal": true}));
        assert!(ended.code == Some(2) && text(&error["error"]).contains(named), "{error}");
    }
}

#[test]
fn a_signal_closes_the_stream_and_leaves_no_process() {
    for ((cli, agent), signal) in MAIN_AGENTS.into_iter().zip([Signal::INT, Signal::TERM]) {
        let bed = bed(cli);
        let mut client = Proxy::start(&mut session(&bed, agent));
        let prompt = script([Step::say("late").held(FOREVER)]);
        client.submit(&prompt);
        request_for(&bed, &prompt);
        let tree = client.process.descendants();
        client.process.signal(signal);

        let ended = client.wait_for_exit();
        assert_eq!(ended.code, Some(130));
        assert_has(ended.stream.only("error"), json!({"error": "interrupted by signal", "fatal": true}));
        assert!(!tree.iter().any(Process::is_alive), "{tree:?}");
    }
}

#[test]
fn the_death_of_the_agent_is_an_outage() {
    let bed = bed(Cli::Codex);
    let client = Proxy::start(&mut session(&bed, "codex"));
    client.agent().signal(Signal::KILL);
    let ended = client.wait_for_exit();
    assert_has(ended.stream.only("error"), json!({"code": "agent_exited", "fatal": true}));
    assert_eq!(ended.code, Some(4));
}

#[test]
fn a_dead_client_ends_a_running_turn_and_leaves_no_process() {
    for (cli, agent) in MAIN_AGENTS {
        let bed = bed(cli);
        let mut child = session(&bed, agent).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let prompt = script([Step::say("late").held(FOREVER)]);
        writeln!(child.stdin.as_ref().unwrap(), "{}", json!({"type": "submit", "text": prompt})).unwrap();
        request_for(&bed, &prompt);
        let tree = Process::open(child.id()).unwrap().descendants();

        let stdout = BufReader::new(child.stdout.take().unwrap());
        assert!(stdout.lines().next().unwrap().unwrap().contains("ready"));
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(!tree.iter().any(Process::is_alive), "{tree:?}");
    }
}
