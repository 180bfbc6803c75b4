//! The test kit's part: the schema, and each agent on the scripted model under the real client.

use std::process::Stdio;

use serde_json::json;
use turnwise::testkit::{AcpSchema, Cli, Step, Testbed, script};

#[test]
fn the_schema_tells_a_broken_message_from_a_sound_one() {
    let schema = AcpSchema::load().unwrap();
    let call = |method: &str, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
    schema.check_call(&call("session/cancel", json!({"sessionId": "s"}))).unwrap();
    schema.check_call(&call("session/cancel", json!({"sessionId": 1}))).unwrap_err();
    schema.check_call(&call("session/unheard_of", json!({}))).unwrap_err();
    let reply = |reason: &str| json!({"jsonrpc": "2.0", "id": 1, "result": {"stopReason": reason}});
    schema.check_reply("session/prompt", &reply("end_turn")).unwrap();
    schema.check_reply("session/prompt", &reply("tired")).unwrap_err();
    schema.check("Unheard", &json!({})).unwrap_err();
}

#[test]
fn each_agent_answers_the_real_client_and_asks_for_no_other_host() {
    let agents = [
        (Cli::OpenCode, "opencode acp"),
        (Cli::Gemini, "gemini --acp"),
        (Cli::Qwen, "qwen --acp"),
        (Cli::Copilot, "copilot --acp"),
        (Cli::Kimi, "kimi acp"),
    ];
    for (cli, command) in agents {
        let bed = Testbed::new().unwrap().with_cli(cli).unwrap().with_cli(Cli::Acpx).unwrap();
        let prompt = script([Step::say("PONG").thinking("hmm")]);
        let mut acpx = bed.command("acpx");
        acpx.args(["--format", "quiet", "--agent", command, "exec", &prompt]).stdin(Stdio::null());
        let output = acpx.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "PONG", "{cli:?}: {output:?}");
        assert_eq!(bed.model().refused_hosts(), [""; 0], "{cli:?}");
    }
}
