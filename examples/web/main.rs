//! A web page for a pool of agents: `cargo run --example web -- --scripted`. See `docs/web.md`.

mod agents;
mod guard;
mod scripted;
mod server;
mod sessions;

use std::{error::Error, process::ExitCode};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use turnwise::{Pool, PoolOptions};

/// Serves a page, on loopback, for sessions with Claude Code and Codex in this folder.
#[derive(Parser)]
struct Args {
    /// Run the pinned CLIs against a scripted model, in a throwaway home
    #[arg(long)]
    scripted: bool,
    /// The port; 0 takes any that is free
    #[arg(long, default_value_t = 0)]
    port: u16,
}

#[actix::main]
async fn main() -> ExitCode {
    run(Args::parse()).await.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let testbed = args.scripted.then(scripted::testbed).transpose()?;
    let agents = testbed.as_ref().map_or_else(agents::installed, scripted::agents)?;
    // A reload replays the window, so it has to hold a long conversation, deltas and all.
    let pool = Pool::new(PoolOptions { window_bytes: 64 << 20, ..PoolOptions::default() })?;

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    let (url, server) = server::start(pool, agents, args.port, stop)?;
    println!("{url}");
    Ok(server.await?)
}
