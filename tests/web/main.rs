//! `examples/web` in real Chromium, with the real CLIs and a scripted model: `cargo test --test web`.

// The example's server runs in this process, so that a test can hold and release the model.
#[path = "../../examples/web/agents.rs"]
#[expect(dead_code, reason = "the tests never use the machine's own agents")]
mod agents;
#[path = "../../examples/web/guard.rs"]
mod guard;
#[path = "../../examples/web/scripted.rs"]
mod scripted;
#[path = "../../examples/web/server.rs"]
mod server;
#[path = "../../examples/web/sessions.rs"]
mod sessions;

mod browser;
mod http;
mod page;

use std::{sync::mpsc, thread, time::Duration};

use tokio::sync::oneshot;
use turnwise::{Pool, PoolOptions, testkit::Testbed};

const PATIENCE: Duration = Duration::from_secs(60);

/// The app as `--scripted` runs it.
struct App {
    url: String,
    bed: Testbed,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl App {
    fn start(options: PoolOptions) -> Self {
        let bed = scripted::testbed().unwrap();
        let (pool, agents) = (Pool::new(options).unwrap(), scripted::agents(&bed).unwrap());
        let ((stop, stopped), (started, url)) = (oneshot::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            actix::System::new().block_on(async {
                let (url, server) = server::start(pool, agents, 0, async { _ = stopped.await }).unwrap();
                started.send(url).unwrap();
                server.await.unwrap();
            });
        });
        Self { url: url.recv().unwrap(), bed, running: Some((stop, thread)) }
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

fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(3 * PATIENCE))
        .build()
        .into()
}
