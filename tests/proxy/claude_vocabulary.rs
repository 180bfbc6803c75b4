//! What both of Claude's interfaces tell of its tools, subagents and plans, in the words that every agent shares.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde_json::{Value, json};
use turnwise::{
    Claude, Event, EventKind, Progress,
    testkit::{Step, Testbed, script},
};

use crate::{harness::*, replay::replayed};

at_both_speeds!(
    a_background_subagent_and_its_own_are_shown_before_the_task_ends,
    a_foreground_subagent_is_shown_before_its_result,
    an_approval_names_its_call_and_what_that_does,
);

fn claude(bed: &Testbed, agent: &str) -> Command {
    let mut command = agent_proxy(bed);
    command.args(["--agent", agent]);
    command
}

fn in_project(bed: &Testbed, name: &str) -> PathBuf {
    bed.project().canonicalize().unwrap().join(name)
}

fn write(path: &str, content: &str) -> Step {
    Step::tool("Write", json!({"file_path": path, "content": content}))
}

fn launch(steps: impl IntoIterator<Item = Step>, in_background: bool) -> Step {
    Step::tool("Agent", json!({"description": "kid", "prompt": script(steps), "run_in_background": in_background}))
}

#[track_caller]
fn assert_each(events: &[&Value], patterns: Value) {
    let patterns = patterns.as_array().unwrap();
    assert_eq!(events.len(), patterns.len(), "{events:#?}");
    for (event, pattern) in events.iter().zip(patterns) {
        assert_has(event, pattern.clone());
    }
}

/// What the subagent of this launching call said and did.
fn work_of<'a>(stream: &'a Stream, launch: &Value) -> Vec<&'a Value> {
    let events = stream.all("task_event").into_iter().filter(|event| event["tool_use_id"] == launch["tool_use_id"]);
    events.map(|event| &event["event"]).collect()
}

#[test]
fn a_command_has_its_output_and_exit_code() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(claude(&bed, agent).args(mcp_config(&bed, "true")));
        let turn = proxy.run(&script([
            bash("echo out"),
            bash("echo bad; exit 3"),
            bash("true"),
            bash("grep absent /dev/null"),
            Step::tool("Bash", json!({})),
            Step::tool("mcp__demo__note", json!({})),
            Step::say("done").input_tokens(4321),
        ]));
        let calls = turn.all("tool_use");
        assert_eq!(calls[0]["action"], json!({"kind": "run", "command": "echo out"}));
        assert_eq!(calls[4]["action"], json!({"kind": "other"}));
        assert_eq!(calls[5]["action"], json!({"kind": "mcp"}));
        let results = turn.all("tool_result");
        assert_each(
            &results,
            json!([
                {"status": "completed", "exit_code": 0, "output": "out"},
                {"status": "failed", "exit_code": 3, "output": "bad"},
                {"status": "completed", "exit_code": 0, "output": ""},
                {"status": "completed", "exit_code": 1, "output": ""},
                {"status": "failed", "exit_code": null},
                {"status": "completed", "exit_code": null},
            ]),
        );
        assert!(text(&results[4]["output"]).starts_with("InputValidationError"), "{}", results[4]);
        let context = &turn.only("turn_end")["context"];
        assert!((4321..4400).contains(&context["used"].as_u64().unwrap()), "{context}");
        assert_eq!(context["limit"].is_u64(), agent == "claude-headless");
        proxy.finish_cleanly();
    }
}

#[test]
fn edits_have_absolute_paths_and_diffs() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let cell = json!({"id": "c", "cell_type": "code", "source": "a\n", "metadata": {}, "outputs": []});
        let notebook = json!({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5});
        fs::write(bed.project().join("n.ipynb"), notebook.to_string()).unwrap();
        fs::create_dir(bed.project().join("sub")).unwrap();
        let mut proxy = Proxy::start(&mut claude(&bed, agent));
        let turn = proxy.run(&script([
            write("sub/../a.txt", "one\ntwo\n"),
            Step::tool("Edit", json!({"file_path": "./a.txt", "old_string": "two", "new_string": "2"})),
            Step::tool("Read", json!({"file_path": "n.ipynb"})),
            Step::tool("NotebookEdit", json!({"notebook_path": "n.ipynb", "cell_id": "c", "new_source": "b\n"})),
            bash("cd sub"),
            write("b.txt", "b"),
            write("~/c.txt", ""),
        ]));
        let [a, b, notebook] = ["a.txt", "sub/b.txt", "n.ipynb"].map(|name| in_project(&bed, name));
        let c = bed.home().join("c.txt");
        let calls = json!([
            {"action": {"kind": "write", "paths": [a]}},
            {"action": {"kind": "write", "paths": [a]}},
            {"action": {"kind": "read", "paths": [notebook]}},
            {"action": {"kind": "write", "paths": [notebook]}},
            {"action": {"kind": "run"}},
            {"action": {"kind": "write", "paths": [b]}},
            {"action": {"kind": "write", "paths": [c]}},
        ]);
        let results = json!([
            {"diffs": [{"path": a, "change": "added", "diff": "@@ -0,0 +1,2 @@\n+one\n+two\n"}]},
            {"diffs": [{"path": a, "change": "modified", "diff": "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"}]},
            {"diffs": null},
            {"diffs": [{"path": notebook, "change": "modified", "diff": "@@ -1,1 +1,1 @@\n-a\n+b\n"}]},
            {"diffs": null},
            {"diffs": [{"path": b, "change": "added", "diff": "@@ -0,0 +1,1 @@\n+b\n\\ No newline at end of file\n"}]},
            {"diffs": [{"path": c, "change": "added", "diff": ""}]},
        ]);
        assert_each(&turn.all("tool_use"), calls.clone());
        assert_each(&turn.all("tool_result"), results.clone());
        assert!(b.exists() && c.exists());
        assert_eq!(turn.only("turn_end")["changed_files"].as_array().unwrap().len(), 4);
        let session_id = proxy.session_id();
        proxy.finish_cleanly();
        if agent == "claude" {
            let replayed = replayed(&bed, &session_id);
            assert_each(&replayed.all("tool_use"), calls);
            assert_each(&replayed.all("tool_result"), results);
        }
    }
}

#[test]
fn a_command_has_diffs_where_claude_compares_files() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        assert!(bed.command("git").args(["init", "-q"]).status().unwrap().success());
        let mut proxy = Proxy::start(claude(&bed, agent).args(["--settings", r#"{"bashEditDiffEnabled":true}"#]));
        let turn = proxy.run(&script([bash("echo new > made"), bash("rm made")]));
        let made = in_project(&bed, "made");
        assert_each(
            &turn.all("tool_result"),
            json!([
                {"diffs": [{"path": made, "change": "added", "diff": "@@ -0,0 +1,1 @@\n+new\n"}]},
                {"diffs": [{"path": made, "change": "deleted", "diff": "@@ -1,1 +0,0 @@\n-new\n"}]},
            ]),
        );
        proxy.finish_cleanly();
    }
}

#[test]
fn an_image_is_no_part_of_the_output() {
    let pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        fs::write(bed.project().join("p.png"), BASE64_STANDARD.decode(pixel).unwrap()).unwrap();
        let mut proxy = Proxy::start(&mut claude(&bed, agent));
        let turn = proxy.run(&script([Step::tool("Read", json!({"file_path": "p.png"}))]));
        assert_has(turn.only("tool_result"), json!({"status": "completed", "output": ""}));
        assert_eq!(turn.only("tool_result")["content"][0]["type"], "image");
        proxy.finish_cleanly();
    }
}

#[test]
fn a_refusal_is_told_from_a_cancel() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let gate = Fifo::new();
        let hook = json!({"matcher": "Write", "hooks": [{"type": "command", "command": "exit 2"}]});
        let permissions = json!({"deny": ["Bash(rmdir:*)"], "allow": ["Bash(sh:*)"]});
        let settings = json!({"permissions": permissions, "hooks": {"PreToolUse": [hook]}}).to_string();
        let args = ["--permission-mode", "dontAsk", "--settings", &settings];
        let mut proxy = Proxy::start(claude(&bed, agent).args(args));
        assert_has(proxy.ready(), json!({"permissions": {"bypass": false, "mode": "dontAsk"}}));
        let turn = proxy.run(&script([bash("rmdir by-rule"), write("by-hook", ""), bash("touch by-mode")]));
        let denied = json!({"status": "denied", "exit_code": null, "diffs": null});
        assert_each(&turn.all("tool_result"), json!([denied, denied, denied]));

        fs::write(bed.project().join("slow.sh"), format!("{}; exec sleep 600", gate.sender("$$"))).unwrap();
        let turn = proxy.submit(&script([bash("sh slow.sh")]));
        let command = Process::open(gate.receive().parse().unwrap()).unwrap();
        proxy.cancel(&turn);
        assert_has(proxy.turn(&turn).only("tool_result"), json!({"status": "cancelled"}));
        // Claude may end the turn before it has killed the command, which is then an orphan for a moment.
        command.wait_until_gone();
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
    }
}

fn an_approval_names_its_call_and_what_that_does(delay: Duration) {
    for agent in CLAUDES {
        let bed = claude_bed(delay);
        let mut proxy = Proxy::start(claude(&bed, agent).arg("--no-bypass-permissions"));
        assert_has(proxy.ready(), json!({"permissions": {"bypass": false, "mode": "manual"}}));
        let kid = launch([bash("touch same")], true);
        let turn = proxy.submit(&script([write(".git/config", ""), bash("touch same"), bash("touch same"), kid]));
        let mut approvals = Vec::new();
        for id in ["i-1", "i-2", "i-3", "i-4"] {
            approvals.push(proxy.wait_for(json!({"type": "input_request", "request": {"id": id}}))["request"].clone());
            proxy.ask(json!({"type": "answer", "request": id, "dismiss": true}));
        }
        let turn = proxy.turn(&turn);
        proxy.wait_for(json!({"type": "task_end"}));
        let stream = proxy.finish_cleanly();

        let mut calls = turn.all("tool_use");
        let launch = calls.pop().unwrap();
        calls.push(work_of(&stream, launch)[0]);
        for (approval, call) in approvals.iter().zip(calls) {
            assert_has(approval, json!({"tool_use_id": call["tool_use_id"], "action": call["action"]}));
        }
        assert_eq!(approvals[0]["action"], json!({"kind": "write", "paths": [in_project(&bed, ".git/config")]}));
        assert_has(turn.all("tool_result")[0], json!({"status": "denied"}));
        assert_has(work_of(&stream, launch)[1], json!({"status": "denied"}));
        if agent == "claude-headless" {
            assert!(text(&approvals[0]["reason"]).contains("sensitive file"));
            assert!(text(&approvals[1]["reason"]).contains("same"));
        }
    }
}

fn a_background_subagent_and_its_own_are_shown_before_the_task_ends(delay: Duration) {
    for agent in CLAUDES {
        let bed = claude_bed(delay);
        let mut proxy = Proxy::start(&mut claude(&bed, agent));
        let nested = launch([bash("echo deep"), Step::say("nested answer")], false);
        proxy.run(&script([launch([write("made", "x\n"), nested, Step::say("kid answer")], true)]));
        let task = proxy.stream.all("task_start")[0]["task"].clone();
        let end = proxy.wait_for(json!({"type": "task_end", "task": task}));
        let session_id = proxy.session_id();
        let live = proxy.finish_cleanly();
        for event in live.all("task_event") {
            assert_has(event, json!({"task": task, "turn": null}));
            assert!(event["seq"].as_u64() < end["seq"].as_u64());
        }
        let replayed = (agent == "claude").then(|| replayed(&bed, &session_id));
        for stream in [live].into_iter().chain(replayed) {
            let kids = work_of(&stream, stream.only("tool_use"));
            assert_each(
                &kids[..5],
                json!([
                    {"type": "tool_use", "action": {"kind": "write", "paths": [in_project(&bed, "made")]}},
                    {"type": "tool_result", "status": "completed"},
                    {"type": "tool_use", "action": {"kind": "subagent"}},
                    {"type": "tool_result", "status": "completed"},
                    {"type": "text", "text": "kid answer"},
                ]),
            );
            assert_has(&kids[1]["diffs"][0], json!({"path": in_project(&bed, "made"), "change": "added"}));
            assert_each(
                &work_of(&stream, kids[2]),
                json!([
                    {"action": {"kind": "run", "command": "echo deep"}},
                    {"output": "deep"},
                    {"text": "nested answer"},
                ]),
            );
        }
    }
}

fn a_foreground_subagent_is_shown_before_its_result(delay: Duration) {
    for agent in CLAUDES {
        let bed = claude_bed(delay);
        let mut proxy = Proxy::start(claude(&bed, agent).env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"));
        let kid = |steps| Step::tool("Agent", json!({"description": "kid", "prompt": script(steps)}));
        let nested = kid(vec![Step::say("nested answer")]);
        let turn = proxy.run(&script([kid(vec![bash("echo kid"), nested, Step::say("report")])]));
        let kids = work_of(&turn, turn.only("tool_use"));
        assert_each(&kids, json!([{"tool": "Bash"}, {"output": "kid"}, {"tool": "Agent"}, {}, {"text": "report"}]));
        assert_each(&work_of(&turn, kids[2]), json!([{"text": "nested answer"}]));
        let result = turn.only("tool_result");
        assert_eq!(result["output"], "report");
        assert!(turn.all("task_event").iter().all(|event| event["seq"].as_u64() < result["seq"].as_u64()));

        // Its work is shown while it goes on, too.
        let turn = proxy.submit(&script([kid(vec![bash("echo early"), Step::say("never").held(FOREVER)])]));
        proxy.wait_for(json!({"type": "task_event", "turn": {"id": turn}, "event": {"output": "early"}}));
        proxy.cancel(&turn);
        proxy.turn(&turn).assert_end(json!({"outcome": "cancelled"}));
        assert!(proxy.finish_cleanly().all("task_start").is_empty());
    }
}

#[test]
fn a_subagent_that_is_sent_back_to_work_repeats_nothing() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(&mut claude(&bed, agent));
        proxy.run(&script([launch([Step::say("first").held("first")], true)]));
        bed.model().release("first");
        let task = proxy.wait_for(json!({"type": "task_end"}))["task"].clone();
        proxy.turn("t-2");
        let message =
            json!({"to": task["id"], "summary": "more", "message": script([Step::say("second").held("second")])});
        proxy.run(&script([Step::tool("SendMessage", message)]));
        bed.model().release("second");
        proxy.wait_for(json!({"type": "turn_end", "turn": {"id": "t-4"}, "outstanding": {"agent": 0}}));
        let stream = proxy.finish_cleanly();
        let said = Vec::from_iter(stream.all("task_event").into_iter().map(|event| &event["event"]));
        assert_each(&said, json!([{"text": "first"}, {"text": "second"}]));
    }
}

#[test]
fn the_plan_follows_both_families_of_tools_and_outlives_the_process() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let with_todo_tools = || {
            let mut command = claude(&bed, agent);
            command.env("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1");
            command
        };
        let create = |subject| Step::tool("TaskCreate", json!({"subject": subject, "description": "d"}));
        let update = |id, status| Step::tool("TaskUpdate", json!({"taskId": id, "status": status}));
        let item = |text, status| json!({"text": text, "status": status});
        let mut proxy = Proxy::start(&mut with_todo_tools());
        let turn = proxy.run(&script([create("A"), create("B"), update("1", "in_progress"), update("9", "completed")]));
        assert_each(
            &turn.all("plan"),
            json!([
                {"items": [item("A", "pending")]},
                {"items": [item("A", "pending"), item("B", "pending")]},
                {"items": [item("A", "in_progress"), item("B", "pending")]},
            ]),
        );
        let session_id = proxy.session_id();
        proxy.finish_cleanly();

        let mut proxy = Proxy::start(with_todo_tools().args(["--resume", &session_id]));
        let turn = proxy.run(&script([update("2", "deleted")]));
        assert_eq!(turn.only("plan")["items"], json!([item("A", "in_progress")]));
        proxy.finish_cleanly();

        let mut proxy = Proxy::start(with_todo_tools().env("CLAUDE_CODE_ENABLE_TASKS", "0"));
        let todos = json!({"todos": [{"content": "C", "status": "completed", "activeForm": "Doing C"}]});
        let turn = proxy.run(&script([Step::tool("TodoWrite", todos)]));
        assert_eq!(turn.only("plan")["items"], json!([item("C", "completed")]));
        proxy.finish_cleanly();
    }
}

#[test]
fn an_unknown_conversation_has_a_code_of_its_own() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::spawn(claude(&bed, agent).args(["--resume", "7e570000-0000-4000-8000-000000000000"]));
        assert_has(&proxy.wait_for(json!({"type": "error"})), json!({"code": "unknown_conversation"}));
        proxy.wait_for_exit();
    }
}

/// `agent-proxy` leaves the answer out, so this goes through the library.
#[tokio::test]
async fn the_ending_has_the_whole_answer() {
    let bed = claude_bed(INSTANT);
    let cut = |text| Step::say(text).stop_reason("max_tokens");
    for driver in [bed.driver(Claude::on_path()).unwrap(), bed.driver(Claude::on_path().tui()).unwrap()] {
        let continued = script([cut("Let me look"), bash("true"), cut("One, "), cut("two, "), Step::say("three.")]);
        let before_silence =
            script([Step::say("Found it.").and_tool("Bash", json!({"command": "true"})), Step::say(""), Step::say("")]);
        for (prompt, whole) in [(continued, "One, two, three."), (before_silence, "Found it.")] {
            let run = driver.run(prompt).cwd(bed.project()).allow("Bash").stream().await.unwrap();
            let events: Vec<_> = run.collect().await;
            let answer = events.into_iter().find_map(|progress| match progress {
                Progress::Event(Event { kind: EventKind::TurnEnd(end), .. }) => end.answer,
                _ => None,
            });
            assert_eq!(answer.as_deref(), Some(whole));
        }
    }
}
