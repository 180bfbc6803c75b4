//! The host in control. The same host code runs on both real CLIs, and only [`Setup`] knows which.
//!
//! `MODEL_DELAY_MS` slows the model, which shows other races.

mod approvals;
mod asking;
mod configuring;
mod example;
mod hooks;
mod host_death;
mod policy;
mod pooling;
mod race;
mod steering;
mod tools;

use std::{
    fs,
    future::{pending, ready},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use turnwise::{
    Event, EventKind, Failure, Outcome, PendingCall, PolicyDecision, Reply, SteerOutcome, ToolAction, ToolStatus,
    testkit::{self, Step, script},
};

use crate::{
    chaos::setting,
    pool::{PATIENCE, pool, processes, stats_when},
    setup::Setup,
    support::{
        client::{self, Client},
        patiently, png,
    },
};

/// Makes a test on each CLI of each function that takes a [`Setup`].
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::{setup::Setup, support::patiently};

            #[tokio::test]
            async fn claude() {
                patiently(super::$test(Setup::claude(turnwise::Claude::on_path()).paced())).await;
            }

            #[tokio::test]
            async fn codex() {
                patiently(super::$test(Setup::codex(turnwise::Codex::on_path()).paced())).await;
            }
        }
    )+};
}
use on_both;

/// The arguments of most tools here.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    id: u32,
}

/// What a closure has been called with.
#[derive(Clone)]
struct Calls<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Calls<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn note(&self, call: T) {
        self.0.lock().unwrap().push(call);
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl Setup {
    fn paced(self) -> Self {
        self.bed.model().set_delay(Duration::from_millis(setting("MODEL_DELAY_MS", 0)));
        self
    }

    fn command(&self, command: &str) -> Step {
        (self.tools.command)(command)
    }

    fn has_file(&self, name: &str) -> bool {
        self.bed.project().join(name).exists()
    }

    /// The newest request that is not a side request, such as one for a title.
    fn last_request(&self) -> Arc<testkit::Request> {
        self.bed.model().requests().into_iter().rfind(|request| !request.tools().is_empty()).unwrap()
    }

    /// A script is in the history too, so only a text that is in no script proves anything.
    fn model_saw(&self, text: &str) -> bool {
        self.bed.model().requests().iter().any(|request| request.body.to_string().contains(text))
    }

    #[track_caller]
    fn assert_model_saw(&self, text: &str) {
        if !self.model_saw(text) {
            let body = &self.last_request().body;
            let history = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap();
            let items = Vec::from_iter(history.iter().map(|item| format!("{:.400}", item.to_string())));
            panic!("the model never saw {text:?}, and last got:\n{}", items.join("\n"));
        }
    }

    /// Waits until the model is asked to reply to a prompt that holds this text.
    async fn reached_model(&self, text: &str) {
        let holds_it = |request: &testkit::Request| request.last_user_texts().concat().contains(text);
        self.bed.model().request(|request| !request.tools().is_empty() && holds_it(request)).await;
    }
}

/// Gives the answer that a turn's schema asks for.
fn answer(value: serde_json::Value) -> Step {
    Step::say(value.to_string())
}

fn running(command: &str) -> ToolAction {
    ToolAction::Run { command: command.to_owned() }
}

/// The command of a `run` action, and nothing for any other.
fn command_of(call: &PendingCall) -> &str {
    match &call.action {
        ToolAction::Run { command } => command,
        _ => "",
    }
}

fn allow_all(_: PendingCall) -> impl Future<Output = PolicyDecision> {
    ready(PolicyDecision::Allow)
}
