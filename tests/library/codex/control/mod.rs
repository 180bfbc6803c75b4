//! The corners of host control that only Codex has.

mod configuring;
mod grants;
mod policy;
#[cfg(target_os = "linux")]
mod printing_shell;
mod steering;
mod tools;

use std::sync::Mutex;

use turnwise::{
    Events, ForSession, Outcome, PendingCall, PolicyDecision, Session, ToolAction, ToolResult, ToolStatus, ToolUse,
};

use super::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Number {
    n: u32,
}

fn bed() -> Bed {
    Bed::new(Interface::AppServer)
}

fn session(bed: &Bed) -> Request<ForSession> {
    bed.codex().session().cwd(bed.project())
}

fn doubling<Kind>(request: Request<Kind>) -> Request<Kind> {
    request.tool("double", "Doubles.", |args: Number| async move { format!("doubled-{}", 2 * args.n) })
}

/// The calls that a policy has been shown.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<PendingCall>>>);

impl Seen {
    fn judge<Kind>(&self, request: Request<Kind>, decide: fn(&PendingCall) -> PolicyDecision) -> Request<Kind> {
        let seen = self.clone();
        request.policy(move |call| {
            let decision = decide(&call);
            seen.0.lock().unwrap().push(call);
            async move { decision }
        })
    }

    fn calls(&self) -> Vec<PendingCall> {
        self.0.lock().unwrap().clone()
    }

    fn actions(&self) -> Vec<ToolAction> {
        self.calls().into_iter().map(|call| call.action).collect()
    }
}

fn runs(command: &str) -> ToolAction {
    ToolAction::Run { command: command.to_owned() }
}

/// Every call of the main agent's, with its one result.
fn calls(events: &[Event]) -> Vec<(ToolUse, ToolResult)> {
    let mut calls = Vec::new();
    for event in events {
        let EventKind::ToolUse(call) = &event.kind else { continue };
        let results = events.iter().filter_map(|event| match &event.kind {
            EventKind::ToolResult(result) if result.tool_use_id == call.tool_use_id => Some(ToolResult::clone(result)),
            _ => None,
        });
        let [result] = Vec::from_iter(results).try_into().unwrap();
        calls.push((ToolUse::clone(call), result));
    }
    calls
}

fn statuses(events: &[Event]) -> Vec<ToolStatus> {
    calls(events).into_iter().map(|(_, result)| result.status).collect()
}

/// The events up to the next one of this type, which is the last.
async fn up_to(events: &mut Events, kind: &str) -> Vec<Event> {
    let mut seen = Vec::new();
    while crate::kinds(&seen).last() != Some(&kind) {
        let event = events.next().await;
        seen.push(event.unwrap_or_else(|| panic!("no {kind} in {seen:#?}")));
    }
    seen
}

async fn complete(session: &Session, prompt: String) {
    let end = session.submit(prompt).await.unwrap().await.unwrap();
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
}

/// Gives the user one hook, which Codex has yet to review.
fn add_users_hook(bed: &Bed, event: &str, body: &str) {
    let script = bed.add_script("users-hook", body).unwrap();
    let hooks = json!({"hooks": {event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": script}]}]}});
    fs::write(bed.profile("hooks.json"), hooks.to_string()).unwrap();
}

fn subagent(steps: impl IntoIterator<Item = Step>) -> Step {
    Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": script(steps)}))
}
