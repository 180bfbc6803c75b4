//! `turnwise worker`: serves a store's sessions of one profile, until a signal comes.

use std::{
    fs::DirBuilder,
    future::ready,
    num::NonZeroUsize,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use clap::ValueHint;
use futures::{channel::oneshot, executor::block_on};
use turnwise::{
    ErrorCode, Fault, ForSession, Pool, PoolOptions, Request, RunError,
    stdio::Signals,
    store::{SessionInfo, Worker},
};

use super::StoreFlag;
use crate::{exit::Exit, flags::seconds, session::SessionFlags, terminal::say};

const EXIT_STATUSES: &str = "Exit status: 0 stopped by a signal, 2 refused, 4 outage";

/// Serve the stored sessions of one profile. A signal hands them over once their turns are done, and a second at once
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXIT_STATUSES, args_override_self = true)]
#[command(mut_arg("timeout", |flag| flag.help("Interrupt a turn after this long, not counting waits for an answer")))]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,
    /// Serve the sessions that were opened with this profile
    #[arg(long, value_name = "NAME", conflicts_with = "HistoryFlags")]
    profile: String,
    /// Keep the sessions this long while the store cannot be reached. A dead worker's wait as long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "15")]
    lease: Duration,
    /// Run at most this many agents
    #[arg(long, value_name = "N", default_value = "16")]
    max_agents: NonZeroUsize,
    /// Give each session a working directory of its own in this one, which is removed when the session is deleted
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "cwd")]
    session_dirs: Option<PathBuf>,
    /// Stop an idle session's agent after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "300")]
    park_after: Duration,
    /// After a signal, let running turns go on for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3600")]
    grace: Duration,
    /// Delete the profile's sessions that have been idle for this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    retention: Option<Duration>,
    /// A session goes back to the worker of this name if it can [default: the host's name, home and directory]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    session: SessionFlags,
}

pub fn main(args: &Args) -> Exit {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
    match serve(args) {
        Ok(()) => Exit::Success,
        Err(fault) => {
            say(&fault);
            Exit::from(&RunError::from(fault))
        }
    }
}

fn serve(args: &Args) -> Result<(), Fault> {
    let mut signals = Signals::listen()?;
    let request = args.session.request()?;
    block_on(request.check())?;
    let options =
        PoolOptions { max_agents: args.max_agents.get(), park_after: args.park_after, ..PoolOptions::default() };
    let mut worker = Worker::new(args.store.connect()?, Pool::new(options)?)
        .profile(&args.profile, move |session| ready(request_for(&session, &request)))
        .name(args.name.clone().unwrap_or_else(default_name))
        .lease(args.lease);
    if let Some(parent) = &args.session_dirs {
        make_directory(parent)?;
        worker = worker.session_dirs(parent);
    }
    if let Some(retention) = args.retention {
        worker = worker.retention(retention);
    }
    let worker = block_on(worker.start())?;
    say(format_args!("serving the profile {:?}", args.profile));

    signals.wait();
    say("handing the sessions over once their turns are done");
    let (hurry, hurried) = oneshot::channel();
    thread::spawn(move || {
        signals.wait();
        hurry.send(())
    });
    block_on(worker.shutdown_unless(args.grace, hurried));
    Ok(())
}

fn request_for(session: &SessionInfo, request: &Request<ForSession>) -> Result<Request<ForSession>, Fault> {
    if !session.parameters.is_null() {
        return Err(Fault::new(ErrorCode::Unsupported, "`turnwise worker` takes no parameters from a session"));
    }
    Ok(request.clone())
}

fn make_directory(directory: &Path) -> Result<(), Fault> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(|error| {
        Fault::new(ErrorCode::BadOptions, format!("cannot make {}: {error}", directory.display())).with_source(error)
    })
}

fn default_name() -> String {
    let home = std::env::home_dir().unwrap_or_default();
    let directory = std::env::current_dir().unwrap_or_default();
    format!("{} {} {}", rustix::system::uname().nodename().to_string_lossy(), home.display(), directory.display())
}
