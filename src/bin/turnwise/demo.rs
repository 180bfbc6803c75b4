//! `turnwise demo`: the real Claude Code, a scripted model, and no account.

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use console::style;
use futures::executor::block_on;
use serde_json::json;
use turnwise::{
    Claude, Event, EventKind, Outcome,
    testkit::{Cli, Step, Testbed},
};

use crate::terminal::{self, inert};

const PROMPT: &str = "Count the lines of notes.txt, then start the check.";

pub fn main() -> ExitCode {
    block_on(demo()).map_or_else(
        |error| {
            terminal::say(error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn demo() -> Result<(), Box<dyn Error>> {
    let mut out = io::stdout().lock();
    writeln!(out, "This is the real Claude Code {}, in a throwaway home, with real tools.", Cli::Claude.version())?;
    writeln!(out, "{} on this machine, so no account is used.\n", style("The model is scripted").bold())?;
    Cli::Claude.install_with(crate::install::progress_bar("Claude Code"))?;
    let testbed = Testbed::new()?.with_cli(Cli::Claude)?;
    std::fs::write(testbed.project().join("notes.txt"), "one\ntwo\nthree\n")?;
    std::fs::write(testbed.project().join("check.sh"), "sleep 2; echo all good\n")?;
    testbed.model().set_delay(Duration::from_millis(400));

    let check = json!({ "command": "sh check.sh", "description": "the slow check", "run_in_background": true });
    testbed.model().queue([
        Step::say("Let me count.").and_tool("Bash", json!({ "command": "wc -l notes.txt" })),
        Step::tool("Bash", check),
        Step::say("It has three lines. The check is running."),
        Step::say("The check has passed."),
    ]);
    let request = testbed.driver(Claude::on_path())?.session().cwd(testbed.project()).allow("Bash(sh check.sh)");
    let (session, mut events) = request.timeout(Duration::from_secs(60)).open().await?;
    turnwise::stdio::Signals::listen()?.close_session(session.clone(), crate::exit::Exit::Interrupted as u8);
    session.submit(PROMPT).await?;

    writeln!(out, "{}", style(format!("{:<12} {:<62} still open", "event", "")).dim())?;
    while let Some(event) = events.next().await {
        if let Some(detail) = detail(&event) {
            let kind: &str = (&event.kind).into();
            let detail = inert(detail.trim());
            writeln!(out, "{:<12} {detail:<62.62} {}", style(kind).cyan(), style(still_open(&event)).dim())?;
        }
        match &event.kind {
            EventKind::Error(fault) => return Err(fault.clone().into()),
            EventKind::TurnEnd(end) if end.outcome != Outcome::Success => {
                return Err(end.error.clone().unwrap_or_default().into());
            }
            EventKind::TurnEnd(_) | EventKind::OrphanEnd(_) if event.outstanding.is_idle() => break,
            _ => {}
        }
    }
    session.finish().await?;
    writeln!(out, "\nThe task woke a second turn, and the counts reached zero only when that one had ended.")?;
    Ok(())
}

fn detail(event: &Event) -> Option<String> {
    let turn = event.turn.map(|turn| turn.id.to_string()).unwrap_or_default();
    let word = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Some(match &event.kind {
        EventKind::Ready(ready) => format!("session {}", ready.session_id),
        EventKind::Ack(ack) => format!("{turn}: {}", ack.prompt.as_deref()?),
        EventKind::TurnStart { caused_by: Some(task) } => format!("{turn}, woken by task {task}"),
        EventKind::TurnStart { caused_by: None } => turn,
        EventKind::Text { text } => text.clone(),
        EventKind::ToolUse(call) => format!("{}: {}", call.tool, word(call.input["command"].clone())),
        EventKind::ToolResult(result) => result.output().split(". ").next()?.to_owned(),
        EventKind::TaskStart(start) => format!("{}: {}", start.task.id, start.summary.as_deref()?),
        EventKind::TaskEnd(end) => {
            format!("{} {}: {}", end.task.id, word(json!(end.status)), end.output.as_deref()?.lines().next()?)
        }
        EventKind::TurnEnd(end) => format!("{turn} {} ({})", word(json!(end.outcome)), end.basis.0),
        _ => return None,
    })
}

fn still_open(event: &Event) -> String {
    let counts = json!(event.outstanding);
    let open = counts.as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let open = Vec::from_iter(open.map(|(name, count)| format!("{name} {count}")));
    if open.is_empty() { "nothing".to_owned() } else { open.join(", ") }
}
