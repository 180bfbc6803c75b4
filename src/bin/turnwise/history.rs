//! `turnwise history`: a folder's conversations, or one of them.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use clap::ValueHint;
use futures::executor::block_on;
use turnwise::{Fault, RunError};

use crate::{
    exit::Exit,
    flags::AgentInterface,
    terminal::{self, Printer},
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
    let mut printer = Printer::new(args.json);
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
    Ok(printer.flush()?)
}
