//! `turnwise completions`.

use std::{io, process::ExitCode};

use clap_complete::{Generator, Shell};

use crate::terminal;

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn main(args: &Args, mut command: clap::Command) -> ExitCode {
    command.set_bin_name(env!("CARGO_BIN_NAME"));
    command.build();
    match args.shell.try_generate(&command, &mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            terminal::say(format_args!("cannot write to stdout: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
