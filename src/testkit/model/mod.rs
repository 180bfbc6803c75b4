//! The handle to a loopback stand-in for the vendors' models.

mod anthropic;
mod api;
mod chat;
mod gemini;
mod openai;
mod reply;
mod request;
mod server;
mod step;
mod strict_mode;

use std::collections::{HashSet, VecDeque};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};

pub use request::Request;
pub use step::{Step, script};

/// What the handle and the server share. Every change wakes whoever waits on either side.
#[derive(Debug, Default)]
struct State {
    requests: Vec<Arc<Request>>,
    refused_hosts: Vec<String>,
    released: HashSet<String>,
    delay: Duration,
    queued: VecDeque<Step>,
}

/// A loopback server that replies as the prompt tells it to. It speaks Anthropic Messages, OpenAI Responses, Chat
/// Completions and the Gemini API.
///
/// `Reply with exactly: X` gets `X`, a [`script`] gets its steps, and anything else gets `OK`. The server has a thread
/// of its own, so it serves synchronous and asynchronous tests alike. It stops when dropped.
#[derive(Debug)]
pub struct ScriptedModel {
    address: SocketAddr,
    state: watch::Sender<State>,
    runtime: Handle,
    _alive: oneshot::Sender<()>,
}

/// The awaited request did not come in time.
#[derive(Debug, thiserror::Error)]
#[error("no matching request reached the model within {0:?}")]
pub struct NoSuchRequest(Duration);

impl ScriptedModel {
    /// Starts serving on a free port.
    pub fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (alive, dropped) = oneshot::channel();
        let state = watch::Sender::default();
        let model = Self { address: listener.local_addr()?, state, runtime: runtime.handle().clone(), _alive: alive };
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(server::serve(listener, model.state.clone()));
        thread::Builder::new().name("scripted-model".into()).spawn(move || runtime.block_on(dropped))?;
        Ok(model)
    }

    /// The base URL, with no trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Delays every reply whose step has no delay of its own. An instant model and a slow one show different races.
    pub fn set_delay(&self, delay: Duration) {
        self.state.send_modify(|state| state.delay = delay);
    }

    /// Queues replies for a program that writes its own prompts. They are given in order, ahead of any script in a
    /// prompt, to every request but the side requests, which offer no tools.
    pub fn queue(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.send_modify(|state| state.queued.extend(steps));
    }

    /// Opens a gate for good: replies [held](Step::held) at it go on, and later ones pass.
    pub fn release(&self, gate: &str) {
        self.state.send_modify(|state| state.released.extend([gate.to_owned()]));
    }

    /// Every request for a reply so far, oldest first.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.borrow().requests.clone()
    }

    /// The hosts that a program tried to reach with this server as its proxy. Nothing is forwarded.
    pub fn refused_hosts(&self) -> Vec<String> {
        self.state.borrow().refused_hosts.clone()
    }

    /// The first request that matches, whether it has come already or is yet to come.
    pub async fn request(&self, matches: impl Fn(&Request) -> bool) -> Arc<Request> {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(request) = self.requests().into_iter().find(|request| matches(request)) {
                return request;
            }
            // This cannot fail while we hold the sender.
            let _ = changes.changed().await;
        }
    }

    /// [`request`](Self::request) for synchronous tests. Panics inside an asynchronous one.
    pub fn wait_for_request(
        &self,
        patience: Duration,
        matches: impl Fn(&Request) -> bool,
    ) -> Result<Arc<Request>, NoSuchRequest> {
        let waiting = async { tokio::time::timeout(patience, self.request(matches)).await };
        self.runtime.block_on(waiting).map_err(|_| NoSuchRequest(patience))
    }
}
