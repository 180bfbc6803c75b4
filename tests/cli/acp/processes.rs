//! Which processes run, and when they end.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use turnwise::testkit::{Step, script};

use super::{
    Agent,
    client::prompt,
    endings::{endless, process_of},
    on_both_agents,
};
use crate::harness::{self, FOREVER, Fifo, Process};

on_both_agents!(nothing_survives_the_editor, an_untrusted_folder_runs_nothing, a_session_outlives_its_agents);

fn nothing_survives_the_editor(agent: &Agent) {
    let (stdin, mut requests) = io::pipe().unwrap();
    let (responses, stdout) = io::pipe().unwrap();
    let mut front = agent.command(&["--bypass-permissions"]).stdin(stdin).stdout(stdout).spawn().unwrap();
    let mut send = |method: &str, params: Value| {
        writeln!(requests, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
    };
    send("session/new", json!({"cwd": agent.bed.project(), "mcpServers": []}));
    let opened: Value = serde_json::from_str(&BufReader::new(&responses).lines().next().unwrap().unwrap()).unwrap();
    let fifo = Fifo::new();
    send(
        "session/prompt",
        prompt(opened["result"]["sessionId"].as_str().unwrap(), &script([agent.runs(&endless(&fifo))])),
    );
    let command = process_of(&fifo);
    let processes = Process::open(front.id()).unwrap().descendants();

    // This process takes the editor's ends of both pipes, and so its place.
    let mut editor =
        agent.bed.command("sleep").arg("600").stdin(responses).stdout(requests).stderr(Stdio::null()).spawn().unwrap();
    editor.kill().unwrap();
    editor.wait().unwrap();
    for process in processes.iter().chain([&command, &Process::open(front.id()).unwrap()]) {
        process.wait_until_gone();
    }
    assert!(front.wait().unwrap().success());
}

fn an_untrusted_folder_runs_nothing(agent: &Agent) {
    let project = agent.bed.project();
    let mark = agent.bed.tmp().join("ran");
    let at_start = format!("touch {mark:?}");
    let server = harness::mcp_server(&agent.bed, &at_start, "true");
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": at_start}]}]}});
    for (name, contents) in [
        (".claude/settings.json", hooks.to_string()),
        (".mcp.json", json!({"mcpServers": {"demo": {"command": server}}}).to_string()),
        (".codex/config.toml", format!("[mcp_servers.demo]\ncommand = {server:?}\nrequired = true")),
    ] {
        fs::create_dir_all(project.join(name).parent().unwrap()).unwrap();
        fs::write(project.join(name), contents).unwrap();
    }
    for (flags, is_trusted) in [(&[][..], false), (&["--trust"], true)] {
        let mut editor = agent.editor(flags);
        let session = editor.new_session();
        let id = editor.begin_prompt(&session, "hi");
        editor.expect_stop(id, "end_turn");
        assert_eq!(mark.exists(), is_trusted);
        assert_eq!(editor.text("agent_thought_chunk").contains("not trusted"), !is_trusted, "{:?}", editor.seen);
    }
}

fn a_session_outlives_its_agents(agent: &Agent) {
    let mut editor = agent.editor(&["--park-after", "0.05"]);
    let session = editor.new_session();
    editor.echo(&session, "FIRST");
    for process in editor.process().descendants() {
        process.wait_until_gone();
    }
    let model = agent.either("sonnet", "gpt-6-luna");
    editor.succeed("session/set_config_option", json!({"sessionId": session, "configId": "model", "value": model}));

    let held = script([Step::say("never").held(FOREVER)]);
    let id = editor.begin_prompt(&session, &held);
    harness::request_for(&agent.bed, &held);
    let keeper = editor.process().children().into_iter().find(Process::is_alive).unwrap();
    // The agent is the keeper's first child. Any other is an orphan.
    keeper.children().into_iter().min_by_key(Process::start_time).unwrap().signal(Signal::KILL);
    assert_eq!(editor.reply_to(id)["error"]["code"], -32603);

    editor.echo(&session, "THIRD");
    let request = harness::request_for(&agent.bed, &harness::echo("THIRD"));
    assert!(request.body.to_string().contains("FIRST"));
    assert!(request.body["model"].as_str().unwrap().contains(model));
}
