//! The `turnwise` command.

mod completions;
mod demo;
mod doctor;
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
    /// Check each agent's binary, version and login, and name the cure for each problem
    Doctor,
    /// Show a session of the real Claude Code against a scripted model, with no account
    Demo,
    Completions(completions::Args),
}

fn main() -> ExitCode {
    match Turnwise::parse() {
        Turnwise::Run(args) => run::main(&args).into(),
        Turnwise::Install(args) => install::main(&args),
        Turnwise::Replay(args) => replay::main(&args),
        Turnwise::Doctor => doctor::main(),
        Turnwise::Demo => demo::main(),
        Turnwise::Completions(args) => completions::main(&args, Turnwise::command()),
    }
}
