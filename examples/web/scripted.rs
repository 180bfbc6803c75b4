//! `--scripted`: the real CLIs, a scripted model, and prompts that show what the page can do.

use std::{error::Error, fs, time::Duration};

use serde_json::json;
use turnwise::{
    Claude, Codex, Fault,
    testkit::{Cli, Step, Testbed, script},
};

use crate::agents::{Agent, ReadyPrompt};

const CHORES: &str = "`notes.txt` has **three chores**:\n\n1. Feed the cat\n2. Water the ferns\n3. Ship the release";

pub fn testbed() -> Result<Testbed, Box<dyn Error>> {
    eprintln!("Preparing the pinned CLIs. The first run fetches them with npm.");
    let testbed = Testbed::new()?.with_cli(Cli::Claude)?.with_cli(Cli::Codex)?;
    fs::write(testbed.project().join("notes.txt"), "Feed the cat\nWater the ferns\nShip the release\n")?;
    fs::write(testbed.project().join("check.sh"), "sleep 5; echo all good\n")?;
    testbed.model().set_delay(Duration::from_millis(250));
    Ok(testbed)
}

pub fn agents(testbed: &Testbed) -> Result<Vec<Agent>, Fault> {
    // Each agent offers its model a to-do list only on request.
    let claude = testbed.driver(Claude::on_path())?.session().allow("Bash(sh check.sh)");
    let claude = claude.settings([("env", json!({"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}))]);
    let codex = testbed.driver(Codex::on_path())?.session().settings([("tools.update_plan.enabled", json!(true))]);
    Ok(vec![
        Agent { scripted: Some(prompts(Cli::Claude, testbed)), ..Agent::new("Claude", "the demo", claude) },
        Agent { scripted: Some(prompts(Cli::Codex, testbed)), ..Agent::new("Codex", "the demo", codex) },
    ])
}

fn prompts(cli: Cli, testbed: &Testbed) -> Vec<ReadyPrompt> {
    let (read, write, check) = ("cat notes.txt", "touch done.txt", "sh check.sh");
    let mut question = json!({"header": "Pet", "question": "Which pet should the office get?", "options": [
        {"label": "Cat", "description": "Sleeps on the keyboard"},
        {"label": "Dog", "description": "Attends every meeting"},
    ]});
    let [read, write, check, ask, plan, edit] = match cli {
        Cli::Claude => {
            question["multiSelect"] = json!(false);
            [
                Step::tool("Bash", json!({"command": read})),
                Step::tool("Bash", json!({"command": write})),
                Step::tool(
                    "Bash",
                    json!({"command": check, "description": "The slow check", "run_in_background": true}),
                ),
                Step::tool("AskUserQuestion", json!({"questions": [question]})),
                Step::tool("TaskCreate", json!({"subject": "Write the list", "description": "In shopping.txt"})),
                Step::tool(
                    "Write",
                    json!({"file_path": testbed.project().join("shopping.txt"), "content": "Cat food\n"}),
                ),
            ]
        }
        Cli::Codex => {
            question["id"] = json!("pet");
            let write = json!({"cmd": write, "sandbox_permissions": "require_escalated", "justification": "It writes"});
            [
                Step::tool("exec_command", json!({"cmd": read})),
                Step::tool("exec_command", write),
                Step::tool("exec_command", json!({"cmd": check, "yield_time_ms": 250})),
                Step::tool("request_user_input", json!({"questions": [question]})),
                Step::tool("update_plan", json!({"plan": [{"step": "Write the list", "status": "in_progress"}]})),
                Step::tool(
                    "apply_patch",
                    json!("*** Begin Patch\n*** Add File: shopping.txt\n+Cat food\n*** End Patch"),
                ),
            ]
        }
        other => unreachable!("the demo does not start {other:?}"),
    };
    let lines = Step::say("I will end every prompt exactly once.\n").repeated(12, Duration::from_millis(300));
    let failure = Step::http_error(400, "invalid_request_error", "The script says that this request fails.");
    let say = Step::say;
    // A task's end wakes Claude, and not Codex.
    let woken = (cli == Cli::Claude).then(|| say("The check has ended."));
    let mut prompts = vec![
        ("Streaming", "Write twelve lines on the blackboard.", vec![lines]),
        ("Tool call", "What is in notes.txt?", vec![read.clone(), say(CHORES)]),
        ("Approval", "Create done.txt.", vec![write, say("That was your call. The result is above.")]),
        ("Question", "Help me choose an office pet.", vec![ask, say("Noted, thank you.")]),
        ("Plan and edit", "Make a shopping list.", vec![plan, edit, say("That is all for the list.")]),
        ("Task", "Start the slow check.", [check, say("It is running.")].into_iter().chain(woken).collect()),
        ("Failure", "Show me a turn that fails.", vec![failure]),
    ];
    if cli == Cli::Claude {
        let work = json!({"description": "Count the chores", "prompt": script([read, say("I count three.")])});
        prompts.push((
            "Subagent",
            "Have a helper count my chores.",
            vec![Step::tool("Agent", work), say("I have asked."), say("You have three chores.")],
        ));
    }
    prompts.into_iter().map(|(label, prompt, steps)| ReadyPrompt { label, prompt, script: script(steps) }).collect()
}
