//! The corners of host control that only Claude has, on the real CLI.

mod approvals;
mod hooks;
mod policy;
mod settings;
mod steers;
mod subfolders;
mod tools;
mod turn_schema;

use std::fs;

use serde_json::{Value, json};
use turnwise::{
    Claude, Event, EventKind, Events, ForSession, InputRequest, Request, Session, TurnEnd,
    testkit::{Cli, Step, Testbed},
};

use crate::{calls, results};

fn bed() -> Testbed {
    Testbed::new().unwrap().with_cli(Cli::Claude).unwrap()
}

fn request(bed: &Testbed) -> Request<ForSession> {
    bed.driver(Claude::on_path()).unwrap().session()
}

fn bash(command: &str) -> Step {
    Step::tool("Bash", json!({ "command": command }))
}

fn save_settings(bed: &Testbed, settings: Value) {
    fs::create_dir_all(bed.home().join(".claude")).unwrap();
    fs::write(bed.home().join(".claude/settings.json"), settings.to_string()).unwrap();
}

/// Settings with one hook of the user's.
fn user_hook(event: &str, command: &str) -> Value {
    json!({ "hooks": { event: [{ "hooks": [{ "type": "command", "command": command }] }] } })
}

fn last_body(bed: &Testbed) -> Value {
    bed.model().requests().pop().unwrap().body.clone()
}

fn exists(bed: &Testbed, name: &str) -> bool {
    bed.project().join(name).exists()
}

/// A session, and the events that have been read of it.
struct Chat {
    session: Session,
    events: Events,
    seen: Vec<Event>,
}

impl Chat {
    async fn open(request: Request<ForSession>) -> Self {
        let (session, events) = request.open().await.unwrap();
        Self { session, events, seen: Vec::new() }
    }

    async fn turn(&self, prompt: impl Into<turnwise::Prompt>) -> TurnEnd {
        self.session.submit(prompt).await.unwrap().await.unwrap()
    }

    async fn until<T>(&mut self, wanted: impl Fn(&EventKind) -> Option<T>) -> T {
        loop {
            let event = self.events.next().await.unwrap_or_else(|| panic!("the session ended: {:?}", self.seen));
            let found = wanted(&event.kind);
            self.seen.push(event);
            if let Some(found) = found {
                return found;
            }
        }
    }

    /// The next request, which must come before the turn's end.
    async fn input_request(&mut self) -> InputRequest {
        self.until(|kind| match kind {
            EventKind::InputRequest { request, .. } => Some(*request.clone()),
            EventKind::TurnEnd(end) => panic!("nothing was asked: {end:?}"),
            _ => None,
        })
        .await
    }

    /// The next ending, which must come before any request.
    async fn turn_end(&mut self) -> TurnEnd {
        self.until(|kind| match kind {
            EventKind::TurnEnd(end) => Some(*end.clone()),
            EventKind::InputRequest { request, .. } => panic!("this was asked: {request:?}"),
            _ => None,
        })
        .await
    }

    async fn close(self) -> Vec<Event> {
        self.session.close().await.unwrap();
        crate::finished(self.seen, self.events).await
    }
}
