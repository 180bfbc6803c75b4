//! `turnwise history`: a folder's conversations, or one of them.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use clap::ValueHint;
use futures::executor::block_on;
use jiff::Timestamp;
use serde::Serialize;
use turnwise::{Conversation, Event, EventKind, Fault, Outcome, RunError, ToolStatus, stdio::Stdout};

use crate::{
    exit::Exit,
    flags::AgentInterface,
    terminal::{self, describe, inert, one_line},
};

const EXIT_STATUSES: &str = "Exit status: 0 success, 2 refused or no such conversation, 4 it could not be read";

/// List a directory's conversations, or print one. No model is called
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUSES, args_override_self = true)]
pub struct Args {
    /// The conversation to print
    id: Option<String>,
    /// The agent whose history it is
    #[arg(short = 'a', long = "agent", value_name = "AGENT", default_value = "claude")]
    interface: AgentInterface,
    /// The directory that the conversations were held in
    #[arg(short = 'C', long, value_name = "DIR", value_hint = ValueHint::DirPath, default_value = ".")]
    cwd: PathBuf,
    /// The agent's binary, in place of the one on PATH
    #[arg(long, value_name = "PATH", value_hint = ValueHint::ExecutablePath)]
    bin: Option<PathBuf>,
    /// Where the agent keeps its history, in place of ~/.claude or ~/.codex
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    config_dir: Option<PathBuf>,
    /// Print one JSON object to a line: for each conversation, or for each event of one
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
enum HistoryError {
    #[error(transparent)]
    Read(#[from] Fault),
    #[error("cannot write to stdout: {0}")]
    Write(#[from] io::Error),
}

pub fn main(args: &Args) -> Exit {
    match block_on(print(args)) {
        Ok(()) => Exit::Success,
        // A reader that has had enough, as `head` does, is no failure.
        Err(HistoryError::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => Exit::Success,
        Err(error) => {
            terminal::say(&error);
            match error {
                HistoryError::Read(fault) => Exit::from(&RunError::from(fault)),
                HistoryError::Write(_) => Exit::Outage,
            }
        }
    }
}

async fn print(args: &Args) -> Result<(), HistoryError> {
    let mut printer = Printer { stdout: BufWriter::new(Stdout), is_json: args.json };
    let driver = args.interface.driver(args.bin.as_deref(), args.config_dir.as_deref());
    match &args.id {
        Some(id) => {
            let opened = async { driver?.read_conversation(&args.cwd, id).await }.await;
            if let Err(fault) = &opened {
                printer.refusal(fault)?;
            }
            let mut events = opened?;
            while let Some(event) = events.next().await {
                printer.event(&event?)?;
            }
        }
        None => {
            let conversations = driver?.conversations(&args.cwd).await?;
            if conversations.is_empty() && io::stderr().is_terminal() {
                terminal::say("the agent has no conversations in this directory; --agent chooses another");
            }
            for conversation in &conversations {
                printer.conversation(conversation)?;
            }
        }
    }
    Ok(printer.stdout.flush()?)
}

/// Control characters are spelled out in a pipe too, since a pager would pass them on. JSON keeps its meaning.
struct Printer {
    stdout: BufWriter<Stdout>,
    is_json: bool,
}

impl Printer {
    fn conversation(&mut self, conversation: &Conversation) -> io::Result<()> {
        if self.is_json {
            return self.json(conversation);
        }
        let time = Timestamp::from_millisecond(conversation.updated_at as i64).unwrap_or_default();
        self.line(&format!("{}  {}  {}", conversation.id, time.strftime("%F %R UTC"), one_line(conversation.label())))
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        if self.is_json {
            return self.json(event);
        }
        in_words(event).map_or(Ok(()), |words| self.line(&words))
    }

    /// A stream of events that cannot begin is a lone `error`, as it is for a run.
    fn refusal(&mut self, fault: &Fault) -> io::Result<()> {
        if self.is_json { self.json(&Event::lone_error(fault.clone())) } else { Ok(()) }
    }

    fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.line(&serde_json::to_string(value)?)
    }

    fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.stdout, "{}", inert(text))
    }
}

/// What a person is shown of an event.
fn in_words(event: &Event) -> Option<String> {
    match &event.kind {
        EventKind::Ack(ack) => {
            let quoted = String::from_iter(ack.prompt.as_ref()?.lines().map(|line| format!("> {line}\n")));
            Some(quoted)
        }
        EventKind::Text { text } => Some(text.trim_end().to_owned()),
        EventKind::ToolUse(call) => Some(format!("→ {}", one_line(&describe(call)))),
        EventKind::ToolResult(result) if result.status != ToolStatus::Completed => {
            Some(format!("✗ {}", one_line(result.output())))
        }
        EventKind::TurnEnd(end) => match (&end.error, end.outcome) {
            (Some(error), _) => Some(format!("✗ {error}\n")),
            (None, Outcome::Cancelled) => Some("✗ cancelled\n".to_owned()),
            (None, _) => Some(String::new()),
        },
        EventKind::Notice(notice) => Some(format!("! {}", notice.text)),
        _ => None,
    }
}
