//! `turnwise acp`: the agent for an editor, over the Agent Client Protocol on stdin and stdout.

use std::{num::NonZeroUsize, time::Duration};

use turnwise::{Fault, Feature, PoolOptions, RunError, Trust};

use crate::{
    exit::Exit,
    flags::{Flags, seconds},
    terminal::say,
};

const EXIT_STATUSES: &str = "Exit status: 0 the editor has gone or a signal came, 2 refused, 4 outage";
const TRUST_HELP: &str = "Run the own settings, hooks and MCP servers of every folder, and not only of those that \
                          you have trusted in the agent";

/// Serve an editor, such as Zed, over the Agent Client Protocol on stdin and stdout
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXIT_STATUSES, args_override_self = true)]
#[command(mut_arg("timeout", |flag| flag.help("Interrupt a turn after this long, not counting waits for an answer")))]
#[command(mut_arg("trust", |flag| flag.help(TRUST_HELP)))]
#[command(mut_args(hide_if_not_for_editors))]
pub struct Args {
    /// Run at most this many agents
    #[arg(long, value_name = "N", default_value = "16")]
    max_agents: NonZeroUsize,
    /// Stop an idle session's agent after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "300")]
    park_after: Duration,
    #[command(flatten)]
    flags: Flags,
}

/// The editor decides the first five, which are refused. The other two are always on.
fn hide_if_not_for_editors(flag: clap::Arg) -> clap::Arg {
    let hidden = ["cwd", "resume", "resume_latest", "fork", "session_id", "deltas", "interpret"];
    if hidden.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag }
}

pub fn main(args: &Args) -> Exit {
    match serve(args) {
        Ok(()) => Exit::Success,
        Err(fault) => {
            say(&fault);
            Exit::from(&RunError::from(fault))
        }
    }
}

fn serve(Args { max_agents, park_after, flags }: &Args) -> Result<(), Fault> {
    let driver = flags.driver()?;
    let mut options = flags.options()?;
    options.timeouts.turn = flags.limits.timeout;
    options.takes_input = flags.may_ask(&driver);
    // One command line serves every folder that the editor opens, so each is trusted by itself.
    if options.trust == Trust::No && driver.provider().features().contains(Feature::Trust) {
        options.trust = Trust::AsSaved;
    }
    let limits = PoolOptions { max_agents: max_agents.get(), park_after: *park_after, ..PoolOptions::default() };
    turnwise::acp::serve(driver, options, limits)
}
