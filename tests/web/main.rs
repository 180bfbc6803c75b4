//! `examples/web` in real Chromium, with the real CLIs and a scripted model: `cargo test --test web`.

// The example's server runs in this process, so that a test can hold and release the model.
#[path = "../../examples/web/agents.rs"]
#[expect(dead_code, reason = "the tests never use the machine's own agents")]
mod agents;
#[path = "../../examples/web/guard.rs"]
mod guard;
#[path = "../../examples/web/markdown.rs"]
mod markdown;
#[path = "../../examples/web/scripted.rs"]
mod scripted;
#[path = "../../examples/web/server.rs"]
mod server;
#[path = "../../examples/web/sessions.rs"]
mod sessions;

/// Runs each case once on Claude and once on Codex.
macro_rules! for_both_agents {
    ($($case:ident),* $(,)?) => {
        mod claude { $(#[test] fn $case() { super::$case("Claude") })* }
        mod codex { $(#[test] fn $case() { super::$case("Codex") })* }
    };
}

mod browser;
mod http;
mod page;
mod requests;
mod tabs;
mod transcript;

use std::{sync::mpsc, thread, time::Duration};

use tokio::sync::oneshot;
use turnwise::{store::Store, testkit::Testbed};

use crate::{browser::Browser, sessions::Sessions};

const PATIENCE: Duration = Duration::from_secs(60);
const ENTER: char = '\u{e007}';

/// The app as `--scripted` runs it.
struct App {
    url: String,
    bed: Testbed,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl App {
    fn start() -> Self {
        let bed = scripted::testbed().unwrap();
        let store = format!("sqlite://{}", bed.home().join("web.db").display());
        Self::start_on(bed, store)
    }

    fn start_on(bed: Testbed, store: String) -> Self {
        let agents = scripted::agents(&bed).unwrap();
        let state_dir = bed.home().join("worker");
        let (stop, stopped) = oneshot::channel();
        let (started, url) = mpsc::channel();
        let thread = thread::spawn(move || {
            actix::System::new().block_on(async {
                let sessions = Sessions::new(Store::connect(&store).await.unwrap(), agents);
                let worker = sessions.worker().unwrap().state_dir(state_dir);
                let (url, server) = server::start(sessions, worker, 0, async { _ = stopped.await }).await.unwrap();
                started.send(url).unwrap();
                server.await.unwrap();
            });
        });
        Self { url: url.recv().unwrap(), bed, running: Some((stop, thread)) }
    }

    /// Everything that the agents have sent to the model.
    fn told_to_model(&self) -> String {
        self.bed.model().requests().iter().map(|request| request.body.to_string()).collect()
    }

    fn stop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A page with a session of this agent.
fn open(agent: &str) -> (App, Browser) {
    let page = Browser::start();
    let app = App::start();
    page.go(&app.url);
    add_session(&page, agent);
    (app, page)
}

#[track_caller]
fn add_session(page: &Browser, agent: &str) {
    page.click("#new button", agent);
    page.sees(".selected", &format!("New session{agent}"));
    drained(page);
}

#[track_caller]
fn submit(page: &Browser, prompt: &str) {
    page.type_in("#draft", &format!("{prompt}{ENTER}"));
}

#[track_caller]
fn drained(page: &Browser) {
    page.shows(".status", &["Idle"]);
    page.shows(".counts li, .row", &[]);
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(3 * PATIENCE))
        .build()
        .into()
}
