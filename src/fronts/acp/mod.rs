//! An agent of the Agent Client Protocol, version 1, on stdin and stdout. Editors start it as their child.
//!
//! It acts on the whole process, so it belongs in a `main`.
//!
//! ```no_run
//! use turnwise::{Claude, Driver, Fault, Options, PoolOptions};
//!
//! fn main() -> Result<(), Fault> {
//!     let mut options = Options::default();
//!     options.takes_input = true;
//!     turnwise::acp::serve(Driver::new(Claude::on_path())?, options, PoolOptions::default())
//! }
//! ```

// One thread reads and parses stdin, and one writes stdout. Between them the connection and each session are tasks on
// the thread of the sessions' actors, so an event crosses threads only once.

mod connection;
mod errors;
mod handshake;
mod input;
mod listing;
mod output;
mod params;
mod prompt;
mod records;
mod session;
mod updates;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use actix::Arbiter;
use tokio::sync::mpsc::UnboundedSender;

use self::{connection::Connection, handshake::Editor, output::Output, records::Records, session::Order};
use super::stdio::Signals;
use crate::{
    actors::{Runtime, system_on_this_thread},
    dialects::{History, Options},
    driver::Driver,
    messages::{ErrorCode, Fault, Feature},
    pool::{Pool, PoolOptions},
};

/// Serves an editor until it closes stdin, dies, or a signal comes. Its sessions' processes are then gone.
///
/// Every session has these options, with the folder and the MCP servers that the editor names. Text is streamed and
/// prompts are interpreted, where the agent can do that. Call it outside any async runtime.
pub fn serve(driver: Driver, mut options: Options, limits: PoolOptions) -> Result<(), Fault> {
    if options.cwd.is_some() || options.history != History::New || options.fork || options.session_id.is_some() {
        return Err(Fault::new(ErrorCode::BadOptions, "the editor names each session's folder and conversation"));
    }
    if options.host.needs_client() {
        return Err(Fault::new(ErrorCode::BadOptions, "an editor cannot reply to a client's tool or hook"));
    }
    let features = driver.provider().features();
    options.deltas = features.contains(Feature::Deltas);
    options.catalog = features.contains(Feature::Catalog);
    options.interpret_prompts = features.contains(Feature::InterpretPrompts);
    driver.check_options(options.clone())?;
    let signals = Signals::listen()?;

    system_on_this_thread()?.block_on(async {
        let runtime = Runtime::on(Arbiter::current());
        let pool = Pool::new(PoolOptions { runtime: runtime.clone(), ..limits })?;
        let (sender, incoming) = input::channel();
        let output = Output::start(sender.clone());
        input::start(sender, signals, output.credits());
        let shared = Shared {
            records: Records::of(driver.provider().name()),
            driver: driver.runtime(runtime),
            options,
            pool,
            output,
            editor: Cell::default(),
            sessions: RefCell::default(),
            open_requests: RefCell::default(),
        };
        Connection::new(Rc::new(shared)).serve(incoming).await;
        Ok(())
    })
}

/// What the connection and its sessions have in common.
struct Shared {
    driver: Driver,
    /// What every session is opened with.
    options: Options,
    pool: Pool,
    records: Records,
    output: Output,
    editor: Cell<Editor>,
    /// By the id that the editor knows.
    sessions: RefCell<HashMap<String, UnboundedSender<Order>>>,
    /// The session that waits for each of our requests to the editor.
    open_requests: RefCell<HashMap<u64, UnboundedSender<Order>>>,
}

impl Shared {
    fn has(&self, feature: Feature) -> bool {
        self.driver.provider().features().contains(feature)
    }
}
