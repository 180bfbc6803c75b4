//! The command line of `turnwise run`.

use std::path::PathBuf;

use crate::flags::Flags;

const EXIT_STATUSES: &str = "Exit status: 0 success, 1 failed, 2 refused, 3 blocked by a usage limit or a rejected \
                             login, 4 outage or timeout, 130 interrupted";

const AGENT_HELP: &str = "The agent to run, or a list such as `claude,codex`, in which the next takes over from one that \
                          is blocked before any tool ran. --model, --bin, --config-dir and a credential are then lists too";

/// Give an agent one prompt, and print its answer
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUSES, args_override_self = true)]
#[command(mut_arg("interfaces", |flag| flag.help(AGENT_HELP)))]
#[command(mut_arg("deltas", |flag| flag.requires("json")))]
pub struct Args {
    /// What to ask. Text on stdin follows it, or is the prompt if this is absent or `-`. Put `--` before one that starts with a dash
    pub prompt: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
    /// Leave stdin alone, as a loop that reads it needs
    #[arg(short, long, requires = "prompt", help_heading = "Input")]
    pub no_stdin: bool,
    /// Show an image with the prompt (repeatable)
    #[arg(short, long, value_name = "FILE", help_heading = "Input")]
    pub image: Vec<PathBuf>,
    /// Print the events, one JSON object to a line, in place of the answer
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Show no progress and no cost
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,
}
