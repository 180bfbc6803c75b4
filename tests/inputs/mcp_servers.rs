//! Every field of an MCP entry is honoured, or refused by name.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use turnwise::{
    McpServer,
    testkit::{Step, script},
};

use crate::{harness::*, *};

const ALL: [Agent; 4] = [Agent::Claude, Agent::ClaudeTui, Agent::Codex, Agent::CodexExec];

fn server(entry: Value) -> McpServer {
    serde_json::from_value(entry).unwrap()
}

/// The entry with a field that makes the agent wait for the server before its first turn.
fn awaited(agent: Agent, mut entry: Value) -> McpServer {
    entry[if Agent::CLAUDES.contains(&agent) { "alwaysLoad" } else { "required" }] = json!(true);
    server(entry)
}

/// The head of the first request that a remote server gets, in lower case.
async fn first_request(driver: &Driver, entry: impl FnOnce(String) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = server(entry(listener.local_addr().unwrap().to_string()));
    let _run = driver.run(script([Step::say("").held(FOREVER)])).mcp_server("remote", server).stream().await.unwrap();
    let (mut connection, _) = tokio::time::timeout(PATIENCE, listener.accept()).await.unwrap().unwrap();
    let mut lines = BufReader::new(&mut connection).lines();
    let mut head = String::new();
    while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
        head += &format!("{line}\n");
    }
    connection.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    head.to_lowercase()
}

#[tokio::test]
async fn names_variables_and_switches_are_honoured() {
    for agent in ALL {
        let (bed, driver) = agent.start();
        let program = mcp_server(&bed, r#"echo "$1 $WHERE" >"$2""#, ":");
        let entry = json!({
            "command": program, "args": ["${UNSET:-teal}", "${HOME}/saw"], "env": {"WHERE": "${LANG}"},
            "description": "For readers.", "autoApprove": [], "disabled": false, "timeout": 5000,
        });
        let off = |field: &str, value: bool| server(json!({"command": program, "args": ["", "ran"], field: value}));
        let run = driver.run("hi").mcp_server("my docs.v2", awaited(agent, entry));
        run.mcp_server("a", off("enabled", false)).mcp_server("b", off("disabled", true)).await.unwrap();
        assert_eq!(fs::read_to_string(bed.home().join("saw")).unwrap(), "teal C.UTF-8\n", "{agent:?}");
        assert!(!bed.project().join("ran").exists(), "{agent:?} started a disabled server");
    }
}

#[tokio::test]
async fn a_tool_filter_keeps_the_tool_from_the_model() {
    // The TUI takes the same arguments, but waits for no server before its first turn.
    for agent in Agent::HEADLESS {
        let (bed, driver) = agent.start();
        let program = mcp_server(&bed, "", ":");
        let with = |field: &str, tools: Value| awaited(agent, json!({"command": program, field: tools}));
        let is_codex = Agent::CODEXES.contains(&agent);
        let list = Step::tool("exec", json!("text(ALL_TOOLS.map(tool => tool.name).join(' '))"));
        let mut run = driver.run(script([if is_codex { list } else { Step::say("OK") }]));
        run = run.mcp_server("kept", with("disabled_tools", json!(["other"])));
        run = run.mcp_server("cut.one", with("excludeTools", json!(["note"])));
        if is_codex {
            run = run.mcp_server("cut_two", with("enabled_tools", json!(["other"])));
        }
        run.await.unwrap();
        let sent = last_request(&bed).to_string();
        assert!(sent.contains("mcp__kept__note"), "{agent:?}");
        assert!(!sent.contains("mcp__cut_one__note") && !sent.contains("mcp__cut_two__note"), "{agent:?}");
    }
}

#[tokio::test]
async fn a_slow_tool_is_given_up_after_its_timeout() {
    for agent in Agent::HEADLESS {
        let (bed, driver) = agent.start();
        let entry = json!({"command": mcp_server(&bed, "", "continue"), "timeout": 1000});
        let call = match agent {
            Agent::Claude => Step::tool("mcp__slow__note", json!({})),
            _ => Step::default().and_namespaced_tool("mcp__slow", "note", json!({})),
        };
        let run = driver.run(script([call])).mcp_server("slow", awaited(agent, entry)).bypass_permissions();
        run.timeout(Duration::from_secs(50)).await.unwrap();
        assert!(last_request(&bed).to_string().contains("timed out"), "{agent:?}");
    }
}

#[tokio::test]
async fn codex_starts_a_server_in_its_own_directory() {
    for agent in Agent::CODEXES {
        let (bed, driver) = agent.start();
        fs::create_dir(bed.project().join("sub")).unwrap();
        let entry = json!({"command": mcp_server(&bed, ": >here", ":"), "cwd": "sub", "startup_timeout_sec": 30});
        driver.run("hi").mcp_server("d", awaited(agent, entry)).await.unwrap();
        assert!(bed.project().join("sub/here").exists(), "{agent:?}");
    }
}

#[tokio::test]
async fn claude_speaks_the_protocol_that_the_entry_names() {
    for agent in Agent::CLAUDES {
        let (_bed, driver) = agent.start();
        let sse = first_request(&driver, |host| json!({"type": "sse", "url": format!("http://{host}/")})).await;
        assert!(sse.starts_with("get") && sse.contains("text/event-stream"), "{sse}");
        let ws = first_request(&driver, |host| json!({"type": "ws", "url": format!("ws://{host}/")})).await;
        assert!(ws.contains("upgrade: websocket"), "{ws}");
    }
}

#[tokio::test]
async fn headers_come_from_variables_and_helpers_and_stay_out_of_argv() {
    for agent in ALL {
        let (bed, _) = agent.start();
        let program = if Agent::CLAUDES.contains(&agent) { "claude" } else { "codex" };
        let spy = bed.add_script("spy", &format!(r#"echo "$@" >"$HOME/argv"; exec {program} "$@""#)).unwrap();
        let driver = match agent {
            Agent::Claude => bed.driver(Claude::at(spy)),
            Agent::ClaudeTui => bed.driver(Claude::at(spy).tui()),
            Agent::Codex => bed.driver(Codex::at(spy)),
            Agent::CodexExec => bed.driver(Codex::at(spy).exec()),
        };
        let entry = |host| {
            json!({
                "url": format!("http://{host}/mcp"), "headers": {"x-fixed": "made-up-${TERM}"},
                "headersHelper": r#"echo '{"x-helped": "made-up-too"}'"#,
                "oauth": {"clientId": "mine", "callbackPort": 4321, "scopes": "read write"},
            })
        };
        let head = first_request(&driver.unwrap(), entry).await;
        assert!(head.contains("x-fixed: made-up-xterm") && head.contains("x-helped: made-up-too"), "{agent:?}: {head}");
        assert!(!fs::read_to_string(bed.home().join("argv")).unwrap().contains("made-up"), "{agent:?}");
    }
}

#[tokio::test]
async fn what_an_agent_would_ignore_is_refused_by_name() {
    let url = "http://127.0.0.1:1/";
    let (claudes, codexes, exec) = (&Agent::CLAUDES[..], &Agent::CODEXES[..], &[Agent::CodexExec][..]);
    let cases = [
        (&ALL[..], json!({"command": "x", "envFile": ".env"}), "`envFile`"),
        (&ALL, json!({"command": "x", "autoApprove": ["note"]}), "`autoApprove`"),
        (&ALL, json!({"command": "x", "tools": ["note"]}), "`tools`"),
        (&ALL, json!({"url": url, "env": {"A": "b"}}), "`env`"),
        (&ALL, json!({"url": url, "oauth": {"client": "x"}}), "`oauth.client`"),
        (&ALL, json!({"url": url, "headers": {"a": "Bearer ${NO_TOKEN}"}}), "`${NO_TOKEN}`"),
        (&ALL, json!({"command": "x", "args": ["${input:key}"]}), "`${input:key}`"),
        (claudes, json!({"command": "x", "cwd": "/"}), "`cwd`"),
        (claudes, json!({"command": "x", "enabled_tools": []}), "`enabled_tools`"),
        (claudes, json!({"command": "x", "startup_timeout_sec": 5}), "`startup_timeout_sec`"),
        (claudes, json!({"command": "x", "alwaysLoad": "yes"}), "`alwaysLoad`"),
        (codexes, json!({"type": "sse", "url": url}), "`sse`"),
        (codexes, json!({"url": "ws://127.0.0.1:1/"}), "`ws`"),
        (exec, json!({"url": "http://127.0.0.1:1/${LANG}/mcp"}), "argv"),
        (exec, json!({"url": url, "oauth": {"client_id": "a", "client_secret": "b"}}), "argv"),
    ];
    for agent in ALL {
        let (_bed, driver) = agent.start();
        for (_, entry, words) in cases.iter().filter(|(agents, ..)| agents.contains(&agent)) {
            assert_refused(driver.run("hi").mcp_server("d", server(entry.clone())), words).await;
        }
        let twins = driver.run("hi").mcp_server("a.b", McpServer::http(url)).mcp_server("a b", McpServer::http(url));
        assert_refused(twins, "the same names").await;
    }
}

#[tokio::test]
async fn a_variable_of_claudes_settings_or_of_a_script_counts_as_set() {
    let (bed, driver) = Agent::Claude.start();
    fs::create_dir(bed.home().join(".claude")).unwrap();
    fs::write(bed.home().join(".claude/settings.json"), r#"{"env": {"SAVED": "teal"}}"#).unwrap();
    let entry = json!({"command": "sh", "args": ["-c", "own=$0; echo ${own} >saw", "${SAVED}"]});
    driver.run("hi").mcp_server("d", awaited(Agent::Claude, entry)).await.unwrap();
    assert_eq!(fs::read_to_string(bed.project().join("saw")).unwrap(), "teal\n");
}

#[test]
fn a_file_that_cannot_be_read_as_meant_is_refused_with_the_cause() {
    let (bed, _) = Agent::Claude.start();
    for (contents, words) in [
        (r#"{"servers": {"d": {"command": "x"}}, "inputs": []}"#, "VS Code"),
        ("{\n  // Ours.\n  \"d\": {\"command\": \"x\"}}", "line 2 has a comment"),
        ("{\"d\": {\"command\": \"x\" /* Ours. */}}", "line 1 has a comment"),
        (r#"{"d": {"command": "x"}, "d": {"command": "y"}}"#, r#""d" is given a second time"#),
        (r#"{"d": {"command": "x", "env": "KEY=made-up"}}"#, "`env` must be an object of strings"),
        (r#"{"d": {"command": "x", "timeout": 60}}"#, "milliseconds"),
        (r#"{"d": {"type": "grpc", "url": "x"}}"#, "grpc"),
    ] {
        fs::write(bed.project().join("mcp.json"), contents).unwrap();
        let output = turnwise_run(&bed, &["--mcp-config", "mcp.json", "hi"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words) && !said.contains("made-up"), "{said}");
    }
}
