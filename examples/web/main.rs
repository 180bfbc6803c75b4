//! A web page for stored sessions: `cargo run --example web -- --scripted`. See `docs/web.md`.

mod agents;
mod guard;
mod markdown;
mod scripted;
mod server;
mod sessions;

use std::{env, error::Error, fs::DirBuilder, os::unix::fs::DirBuilderExt, path::PathBuf, process::ExitCode};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use turnwise::store::Store;

use crate::sessions::Sessions;

/// Serves a page, on loopback, for sessions with Claude Code and Codex in this folder.
#[derive(Parser)]
struct Args {
    /// Run the pinned CLIs against a scripted model, in a throwaway home
    #[arg(long)]
    scripted: bool,
    /// The port; 0 takes any that is free
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// sqlite://PATH or postgres://… [default: $TURNWISE_STORE, or else ~/.local/state/turnwise/web.db]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

#[actix::main]
async fn main() -> ExitCode {
    run(Args::parse()).await.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let testbed = args.scripted.then(scripted::testbed).transpose()?;
    let agents = match &testbed {
        Some(testbed) => scripted::agents(testbed)?,
        None => agents::installed()?,
    };
    let store = Store::connect(&store_url(args.store)?).await?;
    let sessions = Sessions::new(store, agents);
    let mut worker = sessions.worker()?;
    if let Some(testbed) = &testbed {
        // The worker's notes are about the agents' files, so they go with the throwaway home.
        worker = worker.state_dir(testbed.home().join("worker"));
    }

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    let (url, server) = server::start(sessions, worker, args.port, stop).await?;
    println!("{url}");
    Ok(server.await?)
}

/// The default store is outside the project, where an agent would come across it.
fn store_url(given: Option<String>) -> Result<String, Box<dyn Error>> {
    if let Some(url) = given.or_else(|| env::var("TURNWISE_STORE").ok()) {
        return Ok(url);
    }
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let folder = state.ok_or("there is no home for the store; give --store")?.join("turnwise");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(|error| format!("cannot make {} for the store: {error}", folder.display()))?;
    Ok(format!("sqlite://{}", folder.join("web.db").display()))
}
