//! Flags reach the agent.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

#[test]
fn the_model_gets_what_was_asked_for() {
    let bed = bed(Cli::Claude);
    write(&bed, "pixel.png", STANDARD.decode(PIXEL).unwrap());
    write(&bed, "agents.json", json!({"critic": {"description": "finds-fault", "prompt": "p"}}).to_string());
    let flags = "--model opus --effort low --image pixel.png --subagents agents.json --deny WebFetch \
                 --system-prompt in-its-place --append-system-prompt in-addition hi";
    ran(&bed, &Vec::from_iter(flags.split(' '))).assert_answer("OK");

    let request = bed.model().requests().pop().unwrap();
    assert!(text(&request.body["model"]).contains("opus") && !request.tools().contains(&"WebFetch"));
    for expected in [r#""effort":"low""#, "image/png", "finds-fault", "in-its-place", "in-addition"] {
        assert!(model_saw(&bed, expected), "{expected}");
    }
}

#[test]
fn a_schema_makes_the_answer_json_and_its_absence_a_failure() {
    for (cli, agent) in &AGENTS {
        let bed = bed(*cli);
        write(&bed, "schema.json", SCHEMA);
        let answering = |step| ran(&bed, &["--agent", agent, "--schema", "schema.json", &script([step])]);
        let fit = match cli {
            Cli::Claude => Step::tool("StructuredOutput", json!({"größe": 7})),
            _ => Step::say(r#"{ "größe": 7 }"#),
        };
        answering(fit).assert_answer(r#"{"größe":7}"#);
        answering(Step::say("prose")).assert_failure(1, "failed: ");
    }
}

#[test]
fn the_directories_are_the_named_ones() {
    let bed = bed(Cli::Claude);
    let [inner, config] = ["inner", "config"].map(|name| bed.project().join(name));
    [&inner, &config].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    let prompt = script([bash("touch made")]);
    ran(&bed, &["--cwd", "inner", "--config-dir", "config", "--allow", "Bash", &prompt]).assert_answer("OK");
    assert!(inner.join("made").exists() && config.join("projects").exists());
}

#[test]
fn a_conversation_is_resumed_continued_and_forked() {
    for (cli, agent) in &AGENTS[..2] {
        let bed = bed(*cli);
        let session = |args: &[&str]| {
            let ran = ran(&bed, &[&["--agent", agent, "--json"], args].concat());
            text(&ran.events()[0]["session_id"]).to_owned()
        };
        let id = session(&["first"]);
        assert_eq!(session(&["--resume", &id, "second"]), id);
        assert_ne!(session(&["--continue", "--fork", "third"]), id);
        let request = request_for(&bed, "third");
        assert!(["first", "second"].iter().all(|earlier| request.user_texts().contains(earlier)));
    }
}

#[test]
fn a_denied_tool_is_named_with_the_flag_that_allows_it() {
    let patch = Step::tool("apply_patch", json!("*** Begin Patch\n*** Add File: made\n+hi\n*** End Patch\n"));
    let cases = [
        (Cli::Claude, bash("touch made"), "denied Bash; --allow Bash ", ["--allow", "Bash"]),
        (Cli::Codex, patch, "denied fileChange; --sandbox workspace-write ", ["--sandbox", "workspace-write"]),
    ];
    for (cli, step, words, [flag, value]) in cases {
        let (bed, prompt) = (bed(cli), script([step]));
        for output in ["--quiet", "--json"] {
            let denied = ran(&bed, &["--agent", cli.name(), output, &prompt]);
            assert!(denied.code == Some(0) && denied.stderr.contains(words), "{denied:#?}");
            assert!(!bed.project().join("made").exists());
        }
        ran(&bed, &["--agent", cli.name(), flag, value, &prompt]).assert_answer("OK");
        assert!(bed.project().join("made").exists());
    }
}

#[test]
fn limits_fail_the_run() {
    let (bed, prompt) = (bed(Cli::Claude), script([bash("true"), bash("true"), bash("true")]));
    ran(&bed, &["--max-turns", "1", &prompt]).assert_failure(1, "turns");
    ran(&bed, &["--max-budget-usd", "0.000001", &prompt]).assert_failure(1, "budget");
}

#[test]
fn an_isolated_run_uses_the_named_key_alone() {
    let bed = bed(Cli::Claude);
    let mut command = run(&bed, &["--api-key-env", "MY_KEY", "hi"]);
    for name in ["ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
        command.args(["--pass-env", name]);
    }
    fed(command.env("MY_KEY", "made-up-key"), b"").assert_answer("OK");
    assert_eq!(request_for(&bed, "hi").credentials, ["made-up-key", "Bearer made-up-key"]);

    let mistaken = ran(&bed, &["--api-key-env", "made-up-key", "hi"]);
    mistaken.assert_failure(2, "takes the name");
    assert!(!mistaken.stderr.contains("made-up-key"));
}
