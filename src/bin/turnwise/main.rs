//! The `turnwise` command.

mod replay;

use std::process::ExitCode;

use clap::Parser;

/// Runs coding agents from the command line.
#[derive(Parser)]
#[command(version)]
enum Turnwise {
    Replay(replay::Args),
}

fn main() -> ExitCode {
    match Turnwise::parse() {
        Turnwise::Replay(args) => replay::main(&args),
    }
}
