//! Commands that outlive their turn, and subagents.

use serde_json::Value;

use super::*;

at_both_speeds!(
    a_command_that_outlives_its_turn_is_a_task,
    a_cancel_stops_the_commands_of_that_turn_alone,
    a_cancel_stops_a_command_that_was_approved,
    a_subagent_is_a_task_each_time_it_works,
    stopping_a_subagent_stops_its_command,
);

/// A command that runs until it is released or killed.
struct Waiting {
    started: Fifo,
    gate: Fifo,
}

impl Waiting {
    fn new() -> Self {
        Self { started: Fifo::new(), gate: Fifo::new() }
    }

    fn command(&self) -> String {
        format!("{}; {}; echo bye; exit 3", self.started.sender("$$"), self.gate.waiter())
    }

    fn process(&self) -> Process {
        Process::open(self.started.receive().parse().unwrap()).unwrap()
    }
}

fn stop(proxy: &mut Proxy, task: &Value) -> Value {
    assert_has(&proxy.ask(json!({"type": "stop_task", "task": task["id"]})), json!({"type": "ack"}));
    proxy.wait_for(json!({"type": "task_end", "task": task}))
}

fn a_command_that_outlives_its_turn_is_a_task(delay: Duration) {
    let (bed, waiting) = (codex_bed(delay), Waiting::new());
    let mut proxy = Proxy::start(&mut codex(&bed));
    let turn = proxy.run(&script([in_background(&waiting.command())]));
    turn.assert_end(json!({"outcome": "success", "outstanding": {"background": 1}}));
    let task = json!({"id": turn.only("tool_use")["tool_use_id"], "kind": "shell"});
    assert_has(
        proxy.stream.only("task_start"),
        json!({"task": task, "command": turn.only("tool_use")["input"]["command"]}),
    );

    waiting.gate.release();
    let end = proxy.wait_for(json!({"type": "task_end"}));
    assert_has(&end, json!({"task": task, "status": "failed", "exit_code": 3, "output": "bye\n"}));
    assert!(proxy.finish_cleanly().all("tool_result").is_empty());
}

fn a_cancel_stops_the_commands_of_that_turn_alone(delay: Duration) {
    let (bed, earlier, own) = (codex_bed(delay), Waiting::new(), Waiting::new());
    let mut proxy = Proxy::start(&mut codex(&bed));
    proxy.run(&script([in_background(&earlier.command())]));
    let prompt = script([in_background(&own.command()), Step::say("never").held(FOREVER)]);
    let id = proxy.submit(&prompt);
    let (earlier, own) = (earlier.process(), own.process());
    proxy.wait_in(&id, "tool_use");
    proxy.cancel(&id);
    proxy.turn(&id).assert_end(json!({"outcome": "cancelled", "outstanding": {"background": 1}}));
    own.wait_until_gone();
    assert!(earlier.is_alive());

    let task = proxy.stream.only("task_start")["task"].clone();
    let end = stop(&mut proxy, &task);
    // Codex gives -1, which is no code, unless it has already reaped the command.
    assert!(end["status"] == "stopped" && (end["exit_code"].is_null() || end["exit_code"] == 137), "{end}");
    earlier.wait_until_gone();
}

fn a_cancel_stops_a_command_that_was_approved(delay: Duration) {
    let (bed, waiting) = (codex_bed(delay), Waiting::new());
    let mut proxy = Proxy::start(codex(&bed).arg(RESTRICTED));
    let id = proxy.submit(&script([escalated(&waiting.command())]));
    let request = proxy.wait_in(&id, "input_request");
    requests::choose(&mut proxy, &request, requests::ALLOW);
    let process = waiting.process();
    proxy.cancel(&id);
    proxy.turn(&id).assert_end(json!({"outcome": "cancelled", "outstanding": {"background": 0}}));
    process.wait_until_gone();
}

fn a_subagent_is_a_task_each_time_it_works(delay: Duration) {
    let bed = codex_bed(delay);
    let mut proxy = Proxy::start(&mut codex(&bed));
    let call = |tool, input| Step::default().and_namespaced_tool("collaboration", tool, input);
    let launch = call("spawn_agent", json!({"task_name": "kid", "fork_turns": "none", "message": "x"}));
    let turn = proxy.run(&script([launch, Step::say("launched")]));
    assert_eq!(turn.said(), ["launched"]);
    let first_end = proxy.wait_for(json!({"type": "task_end", "status": "completed"}));
    assert_has(proxy.stream.only("task_start"), json!({"task": {"kind": "agent"}, "summary": "/root/kid"}));

    let again = proxy
        .submit(&script([call("followup_task", json!({"target": "kid", "message": "y"})), Step::say("x").held("end")]));
    proxy.wait_for(json!({"type": "task_start", "task": first_end["task"], "outstanding": {"user": 1, "agent": 1}}));
    bed.model().release("end");
    proxy.turn(&again).assert_answered("x");
    assert_eq!(proxy.finish().stream.all("task_start").len(), 2);
}

fn stopping_a_subagent_stops_its_command(delay: Duration) {
    let (bed, waiting) = (codex_bed(delay), Waiting::new());
    let mut proxy = Proxy::start(codex(&bed).args(SCRIPTABLE_SUBAGENTS));
    let turn = proxy.run(&script([subagent(&script([exec_command(&waiting.command())]))]));
    turn.assert_end(json!({"outcome": "success", "outstanding": {"agent": 1}}));
    let (process, task) = (waiting.process(), proxy.stream.only("task_start")["task"].clone());
    assert_has(&stop(&mut proxy, &task), json!({"status": "stopped", "outstanding": {"agent": 0, "background": 0}}));
    process.wait_until_gone();
}

#[test]
fn a_subagent_that_the_model_closes_is_no_longer_counted() {
    let bed = codex_bed(INSTANT);
    let mut proxy = Proxy::start(codex(&bed).args(SCRIPTABLE_SUBAGENTS));
    proxy.run(&script([subagent(&script([Step::say("never").held(FOREVER)]))]));
    let target = json!({"target": proxy.stream.only("task_start")["task"]["id"]});
    proxy.run(&script([Step::default().and_namespaced_tool("multi_agent_v1", "close_agent", target)]));
    proxy.wait_for(json!({"type": "task_end", "status": "stopped", "outstanding": {"agent": 0}}));
}

#[test]
fn a_scripts_late_edit_is_shown_in_the_turn_where_it_happens() {
    let (bed, waiting) = (codex_bed(INSTANT), Waiting::new());
    let mut proxy = Proxy::start(&mut codex(&bed));
    let (wait, patch) =
        (json!({"cmd": waiting.command()}), json!("*** Begin Patch\n*** Add File: late\n+hi\n*** End Patch\n"));
    let code = format!(
        "// @exec: {{\"yield_time_ms\": 100}}\nawait tools.exec_command({wait}); await tools.apply_patch({patch})"
    );
    let first = proxy.submit(&script([Step::tool("exec", json!(code)), Step::say("left").held("started")]));
    proxy.wait_in(&first, "tool_use");
    bed.model().release("started");
    proxy.turn(&first).assert_answered("left");

    let later = proxy.submit(&script([Step::say("later").held("edited")]));
    proxy.wait_in(&later, "turn_start");
    waiting.gate.release();
    assert_eq!(proxy.wait_in(&later, "tool_use")["tool"], "fileChange");
    proxy.wait_in(&later, "tool_result");
    assert!(bed.project().join("late").exists());
    bed.model().release("edited");
    proxy.finish_cleanly();
}
