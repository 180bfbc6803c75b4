//! The client in control, on the wire of `turnwise session` and at a terminal: its tools, hooks, approvals and steers.

use serde_json::json;
use turnwise::testkit::{Step, script};

use crate::{harness::*, pty::Pty, *};

const TOOLS: &str = r#"[
  {
    "name": "order",
    "description": "Finds an order by its Größe.",
    "input_schema": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
  }
]
"#;

/// How the scripted model uses one agent.
struct Agent {
    cli: Cli,
    command: fn(&str) -> Step,
    /// What the model sees before the name of a client's tool.
    prefix: &'static str,
    other_model: &'static str,
}

const MAIN_AGENTS: [Agent; 2] = [
    Agent { cli: Cli::Claude, command: bash, prefix: "mcp__host__", other_model: "claude-sonnet-4-6" },
    Agent { cli: Cli::Codex, command: exec_command, prefix: "", other_model: "gpt-5.5" },
];

impl Agent {
    /// A testbed that has `tools.json`.
    fn bed(&self) -> Testbed {
        let bed = bed(self.cli);
        write(&bed, "tools.json", TOOLS);
        bed
    }

    fn start(&self, bed: &Testbed, args: &[&str]) -> Proxy {
        Proxy::start(session(bed, self.cli.name()).args(args))
    }

    fn order(&self, id: impl Into<Value>) -> Step {
        Step::tool(format!("{}order", self.prefix), json!({"id": id.into()}))
    }
}

fn session(bed: &Testbed, agent: &str) -> Command {
    let mut command = bed.command(TURNWISE);
    command.args(["session", "--agent", agent]);
    command
}

#[track_caller]
fn accept(client: &mut Proxy, command: Value) -> Value {
    let reply = client.ask(command.clone());
    assert_has(&reply, json!({"type": "ack", "command": command["type"]}));
    reply
}

#[track_caller]
fn refuse(client: &mut Proxy, command: Value, code: &str, words: &str) {
    let reply = client.ask(command);
    assert_has(&reply, json!({"type": "error", "code": code, "fatal": null}));
    assert!(text(&reply["error"]).contains(words), "{reply}");
}

/// Waits for the call of `order` with this id, and gives the call's own id.
#[track_caller]
fn call_for(client: &mut Proxy, id: u32) -> Value {
    client.wait_for(json!({"type": "tool_call", "call": {"name": "order", "input": {"id": id}}}))["call"]["id"].clone()
}

#[test]
fn a_tool_call_gets_one_reply() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &["--tools", "tools.json"]);
        let turn = client.submit(&script([agent.order("seven"), agent.order(7), agent.order(8)]));
        let call = call_for(&mut client, 7);
        assert_eq!(client.status()["calls"][0]["id"], call);
        refuse(&mut client, json!({"type": "tool_reply", "call": call}), "bad_command", "'text' or 'error'");
        refuse(&mut client, json!({"type": "tool_reply", "call": call, "text": {"a": 1}}), "bad_command", "'text'");
        refuse(&mut client, json!({"type": "tool_reply", "text": "?"}), "bad_command", "'call'");
        refuse(&mut client, json!({"type": "hook_reply", "call": call}), "bad_answer", "tool_reply");
        accept(&mut client, json!({"type": "tool_reply", "call": call, "text": "It has shipped."}));
        refuse(&mut client, json!({"type": "tool_reply", "call": call, "text": "Again."}), "not_open", text(&call));
        let call = call_for(&mut client, 8);
        accept(&mut client, json!({"type": "tool_reply", "call": call, "error": "No such order."}));

        let turn = client.turn(&turn);
        turn.assert_answered("OK");
        assert_eq!(turn.all("tool_call").len(), 2, "wrong arguments reach no client");
        let statuses = Vec::from_iter(turn.all("tool_result").iter().map(|result| text(&result["status"])));
        assert_eq!(statuses, ["failed", "completed", "failed"]);
        assert!(model_saw(&bed, "It has shipped.") && model_saw(&bed, "No such order."));
        client.finish_cleanly();
    }
}

#[test]
fn a_cancel_or_the_end_of_stdin_ends_an_open_call() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &["--tools", "tools.json"]);
        let turn = client.submit(&script([agent.order(7)]));
        let call = call_for(&mut client, 7);
        client.cancel(&turn);
        client.wait_for(json!({"type": "call_end", "call": call, "reason": "cancelled"}));
        client.turn(&turn).assert_end(json!({"outcome": "cancelled"}));

        client.submit(&script([agent.order(8)]));
        let call = call_for(&mut client, 8);
        let stream = client.finish_cleanly();
        stream.matching(&json!({"call": call, "reason": "dismissed"})).only("call_end");
    }
}

#[test]
fn a_file_of_tools_is_read_as_editors_and_mcp_servers_write_it() {
    let with_crlf = TOOLS.replace('\n', "\r\n");
    let named = |name: &str| with_crlf.replace("\"order\"", &format!("{name:?}"));
    let utf16 = Vec::from_iter(format!("\u{feff}{}", named("utf16")).encode_utf16().flat_map(u16::to_le_bytes));
    let files = [
        ("notepad", format!("\u{feff}{}", named("notepad")).into_bytes()),
        ("utf16", utf16),
        ("mcp", named("mcp").replace("input_schema", "inputSchema").into_bytes()),
    ];
    let bed = bed(Cli::Claude);
    let mut command = session(&bed, "claude");
    for (name, contents) in &files {
        write(&bed, &format!("{name} tools.json"), contents);
        command.arg("--tools").arg(format!("{name} tools.json"));
    }
    let mut client = Proxy::start(&mut command);
    client.run("Hello.");
    let request = request_for(&bed, "Hello.");
    for (name, _) in files {
        assert!(request.tools().contains(&&*format!("mcp__host__{name}")), "{name}");
    }
    assert_eq!(request.body.to_string().matches("Größe").count(), 3);
    client.finish_cleanly();
}

#[test]
fn a_bad_file_of_tools_is_refused_with_its_cause() {
    let bed = bed(Cli::Claude);
    let refusal = |args: &[&str]| Proxy::startup_error(session(&bed, "claude").args(args));
    let latin1 = Vec::from_iter(TOOLS.chars().map(|letter| letter as u8));
    let cases: [(Vec<u8>, &str); _] = [
        (Vec::new(), "tools.json"),
        (latin1, "line 4 is not UTF-8"),
        (format!("// ours\n{TOOLS}").into(), "line 1 has a comment"),
        (TOOLS.replace("  }\n", "  },\n").into(), "trailing comma"),
        (format!(r#"{{"tools": {TOOLS}}}"#).into(), "a list of tools"),
        (r#"["order"]"#.into(), "`input_schema`"),
        (TOOLS.replace("input_schema", "parameters").into(), "`parameters`"),
        (TOOLS.replace(r#""name": "order","#, "").into(), "`name`"),
        (TOOLS.replace(r#""order""#, r#""find order""#).into(), r#""find order" is not a valid name"#),
        (TOOLS.replace(r#""id""#, r#""größe""#).into(), r#"rename the argument "größe" of the tool "order""#),
        (TOOLS.replace(r#""integer""#, r#""int""#).into(), r#"the tool "order""#),
        (TOOLS.replace(r#""object""#, r#""array""#).into(), r#"the tool "order""#),
    ];
    for (contents, words) in cases {
        write(&bed, "tools.json", contents);
        let message = refusal(&["--tools", "tools.json"]);
        assert!(message.contains(words), "{words:?} is not in {message:?}");
    }
    write(&bed, "tools.json", TOOLS);
    assert!(refusal(&["--tools", "tools.json", "--tools", "tools.json"]).contains(r#"two tools are named "order""#));
    assert!(refusal(&["--tools", "absent.json"]).contains("absent.json"));
    assert!(refusal(&["--hook", "before"]).contains("after-tool, stop"));
    assert!(refusal(&["--hook", "after-tool", "--max-continuations", "2"]).contains("--hook stop"));
    assert!(refusal(&["--ask-all", "--no-input"]).contains("--no-input"));
}

#[test]
fn hooks_add_context_and_make_the_agent_go_on_up_to_a_bound() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &["--hook", "after-tool", "--hook", "stop", "--max-continuations", "1"]);
        let turn = client.submit(&script([(agent.command)("echo hi"), Step::say("draft"), Step::say("final")]));
        for (call, reply) in [
            (json!({"hook": "after_tool", "action": {"kind": "run", "command": "echo hi"}}), "The host saw that."),
            (json!({"hook": "stop", "answer": "draft", "continuations": 0}), "Check your work."),
            (json!({"hook": "stop", "answer": "final", "continuations": 1}), "Still not."),
        ] {
            let event = client.wait_for(json!({"type": "hook_call", "call": call}));
            accept(&mut client, json!({"type": "hook_reply", "call": event["call"]["id"], "text": reply}));
        }
        client.turn(&turn).assert_end(json!({"outcome": "error", "failure": "halted"}));
        assert!(model_saw(&bed, "The host saw that.") && model_saw(&bed, "Check your work."));
        assert!(!model_saw(&bed, "Still not."));

        let turn = client.submit(&echo("fine"));
        let event = client.wait_in(&turn, "hook_call");
        accept(&mut client, json!({"type": "hook_reply", "call": event["call"]["id"]}));
        client.turn(&turn).assert_answered("fine");
        client.finish_cleanly();
    }
}

#[test]
fn ask_all_makes_each_call_an_approval_that_takes_each_form_of_answer() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &["--ask-all"]);
        let commands = ["echo once", "echo always", "echo always", "echo original", "echo denied"];
        let turn = client.submit(&script(commands.map(agent.command)));
        for (command, mut answer) in [
            ("echo once", json!({"allow": true})),
            ("echo always", json!({"allow": "session"})),
            ("echo original", json!({"allow": true, "input": {"command": "echo edited"}})),
            ("echo denied", json!({"deny": "Not on a Friday."})),
        ] {
            let asked = client.wait_for(json!({"type": "input_request", "request": {"input": {"command": command}}}));
            let request = &asked["request"]["id"];
            refuse(&mut client, json!({"type": "answer", "request": request, "allow": "ever"}), "bad_command", "allow");
            answer["type"] = "answer".into();
            answer["request"] = request.clone();
            accept(&mut client, answer);
        }
        let turn = client.turn(&turn);
        assert_eq!(turn.all("input_request").len(), 4);
        let completed = turn.matching(&json!({"type": "tool_result", "status": "completed"}));
        let outputs = Vec::from_iter(completed.0.iter().map(|result| text(&result["output"]).trim_end()));
        assert_eq!(outputs, ["once", "always", "always", "edited"]);
        assert!(model_saw(&bed, "Not on a Friday"));
        client.finish_cleanly();
    }
}

#[test]
fn a_steer_joins_its_turn_or_becomes_the_next() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &["--tools", "tools.json"]);
        let turn = client.submit(&script([agent.order(7), (agent.command)("echo one"), (agent.command)("echo two")]));
        let call = call_for(&mut client, 7);
        refuse(&mut client, json!({"type": "steer", "turn": turn, "text": " "}), "bad_prompt", "'text'");
        refuse(&mut client, json!({"type": "steer", "turn": "t-9", "text": "Hi."}), "not_open", "t-9");
        let ack = accept(&mut client, json!({"type": "steer", "turn": turn, "text": "Mind the walrus."}));
        accept(&mut client, json!({"type": "tool_reply", "call": call, "text": "Found."}));
        assert_has(client.turn(&turn).only("steered"), json!({"steer": ack["steer"], "state": "joined"}));
        assert!(model_saw(&bed, "Mind the walrus."));

        let ack = accept(&mut client, json!({"type": "steer", "turn": turn, "text": echo("late")}));
        let steered = client.wait_for(json!({"type": "steered", "steer": ack["steer"], "state": "requeued"}));
        client.turn(text(&steered["as_turn"])).assert_answered("late");
        client.finish_cleanly();
    }
}

#[test]
fn configure_and_a_schema_reach_the_next_turn() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let mut client = agent.start(&bed, &[]);
        refuse(&mut client, json!({"type": "configure"}), "bad_command", "'model'");
        refuse(&mut client, json!({"type": "configure", "cwd": "/"}), "unsupported", "'cwd'");
        refuse(&mut client, json!({"type": "configure", "sandbox": "tight"}), "bad_command", "read-only");
        refuse(&mut client, json!({"type": "configure", "model": 5}), "bad_command", "'model'");
        accept(&mut client, json!({"type": "configure", "model": agent.other_model}));
        client.wait_for(json!({"type": "configured", "model": agent.other_model}));

        let answer = json!({"größe": 1});
        let prompt = script([Step::say(answer.to_string())]);
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let misfit = json!({"type": "submit", "text": prompt, "schema": {"type": "int"}});
        refuse(&mut client, misfit, "bad_options", "schema");
        let ack = accept(&mut client, json!({"type": "submit", "text": prompt, "schema": schema}));
        let turn = client.turn(text(&ack["turn"]["id"]));
        turn.assert_end(json!({"outcome": "success", "structured": answer, "model": agent.other_model}));
        client.run(&echo("plain")).assert_end(json!({"outcome": "success", "structured": null}));
        client.finish_cleanly();
    }
}

#[test]
fn the_tui_and_codex_exec_refuse_by_name() {
    let bed = MAIN_AGENTS[0].bed().with_cli(Cli::Codex).unwrap();
    for agent in ["claude-tui", "codex-exec"] {
        for (args, name) in [
            (&["--tools", "tools.json"][..], "`tool`"),
            (&["--hook", "stop"], "`at_stop`"),
            (&["--ask-all"], "`ask_all`"),
        ] {
            let message = Proxy::startup_error(session(&bed, agent).args(args));
            assert!(message.contains("does not support") && message.contains(name), "{agent}: {message}");
        }
        ran(&bed, &["--agent", agent, "--ask-all", "Hello."]).assert_failure(2, "ask");
    }
    let mut client = Proxy::start(&mut session(&bed, "claude-tui"));
    let turn = client.submit(&script([Step::say("done").held("refused")]));
    let with_schema = json!({"type": "submit", "text": "Hello.", "schema": {"type": "object"}});
    refuse(&mut client, json!({"type": "steer", "turn": turn, "text": "Hello."}), "unsupported", "`steer`");
    refuse(&mut client, json!({"type": "configure", "model": "haiku"}), "unsupported", "`configure`");
    refuse(&mut client, with_schema, "unsupported", "'schema'");
    bed.model().release("refused");
    client.turn(&turn).assert_answered("done");
    client.finish_cleanly();
}

#[test]
fn a_run_with_ask_all_asks_at_the_terminal_and_is_refused_without_one() {
    for agent in MAIN_AGENTS {
        let bed = agent.bed();
        let prompt = script([(agent.command)("echo allowed"), (agent.command)("echo refused"), Step::say("DONE")]);
        let line = format!(r#"exec "$TURNWISE" run --agent {} --ask-all "$1""#, agent.cli.name());
        let mut pty = Pty::start(&bed, &line, &prompt);
        for (command, keys) in [("│ echo allowed", "y\r"), ("│ echo refused", "n\r")] {
            pty.answer(command, "");
            pty.answer("once? [y/N] ", keys);
        }
        let shown = pty.finish(0);
        for expected in ["→ run echo allowed", "✗ denied", "DONE"] {
            assert!(shown.contains(expected), "{expected} is not in {shown:?}");
        }
        ran(&bed, &["--agent", agent.cli.name(), "--ask-all", &prompt]).assert_failure(2, "--ask-all needs a terminal");
    }
}
