//! The `turnwise` command.

mod completions;
mod install;
mod replay;
mod run;
mod terminal;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs coding agents from the command line.
#[derive(Parser)]
#[command(version)]
enum Turnwise {
    Run(Box<run::Args>),
    Install(install::Args),
    Replay(replay::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    match Turnwise::parse() {
        Turnwise::Run(args) => run::main(&args).into(),
        Turnwise::Install(args) => install::main(&args),
        Turnwise::Replay(args) => replay::main(&args),
        Turnwise::Completions(args) => completions::main(&args, Turnwise::command()),
    }
}
