//! The `turnwise` command.

mod acp;
mod completions;
mod demo;
mod doctor;
mod exit;
mod flags;
mod history;
mod install;
mod replay;
mod run;
mod session;
mod stored;
mod terminal;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs coding agents from the command line.
#[derive(Parser)]
#[command(version)]
enum Turnwise {
    Run(Box<run::Args>),
    Session(Box<session::Args>),
    Acp(Box<acp::Args>),
    History(history::Args),
    Worker(Box<stored::worker::Args>),
    Sessions(stored::sessions::Args),
    Install(install::Args),
    Replay(replay::Args),
    Doctor(doctor::Args),
    /// Show a session of the real Claude Code against a scripted model, with no account
    Demo,
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let subcommand = match Turnwise::try_parse() {
        Ok(subcommand) => subcommand,
        Err(error) if error.use_stderr() && is_session() => return session::refuse(&error),
        Err(error) => error.exit(),
    };
    match subcommand {
        Turnwise::Run(args) => run::main(&args).into(),
        Turnwise::Session(args) => session::main(&args),
        Turnwise::Acp(args) => acp::main(&args).into(),
        Turnwise::History(args) => history::main(&args).into(),
        Turnwise::Worker(args) => stored::worker::main(&args).into(),
        Turnwise::Sessions(args) => stored::sessions::main(&args).into(),
        Turnwise::Install(args) => install::main(&args),
        Turnwise::Replay(args) => replay::main(&args),
        Turnwise::Doctor(args) => doctor::main(&args),
        Turnwise::Demo => demo::main(),
        Turnwise::Completions(args) => completions::main(&args, Turnwise::command()),
    }
}

fn is_session() -> bool {
    std::env::args_os().nth(1).is_some_and(|subcommand| subcommand == "session")
}
