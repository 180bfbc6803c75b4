//! The control channel: our requests to Claude, and its requests to us.

use serde_json::{Value, json};

use super::{
    Headless,
    hooks::LISTING,
    line::{Answer, Asking, ControlRequest, Response},
};
use crate::{
    dialects::{
        Effect, Effects,
        claude::requests::{self, DISMISSAL, QUESTION_TOOL},
    },
    messages::{Asked, Decision, ErrorCode, Fault, Observation, Permissions, Resolution, TaskId},
};

const INITIALIZE: &str = "initialize";
/// Where a credential comes from when it cannot be refreshed.
const STATIC_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

pub(super) fn initialize(effects: &mut Effects) {
    // A client can stop each task by itself. Unless Claude is told so, an interrupt also stops every subagent.
    let request = json!({ "subtype": INITIALIZE, "perTaskStopAffordance": true });
    send(&json!({ "type": "control_request", "request_id": INITIALIZE, "request": request }), effects);
}

pub(super) fn send(message: &Value, effects: &mut Effects) {
    effects.write(format!("{message}\n"));
}

fn reply(request_id: &str, response: Value, effects: &mut Effects) {
    let response = json!({ "subtype": "success", "request_id": request_id, "response": response });
    send(&json!({ "type": "control_response", "response": response }), effects);
}

impl Headless {
    pub(super) fn request(&mut self, request: Value, effects: &mut Effects) {
        self.last_request_id += 1;
        send(
            &json!({ "type": "control_request", "request_id": self.last_request_id.to_string(), "request": request }),
            effects,
        );
    }

    pub(super) fn interrupt(&mut self, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
            self.request(json!({ "subtype": "interrupt" }), effects);
            effects.request(Effect::AwaitEnding);
        }
    }

    pub(super) fn resolve(&mut self, key: String, decision: Decision, effects: &mut Effects) {
        let Some((tool, input)) = self.requests.remove(&key) else {
            return;
        };
        let mut response = requests::verdict(&input, &decision);
        if tool == QUESTION_TOOL && decision == Decision::Deny {
            response["message"] = json!(DISMISSAL);
        }
        reply(&key, response, effects);
        // The pipe is the delivery. If Claude dies before it reads it, the session ends.
        effects.observe(Observation::InputClosed { key, reason: Resolution::Answered });
    }

    pub(super) fn asked(&mut self, ControlRequest { request_id, request }: ControlRequest, effects: &mut Effects) {
        let request = request.and_then(|request| serde_json::from_str::<Asking>(request.get()).ok());
        let Some(request) = request.filter(|request| request.subtype == "can_use_tool") else {
            let refusal =
                json!({ "subtype": "error", "request_id": request_id, "error": "this host does not support that" });
            return send(&json!({ "type": "control_response", "response": refusal }), effects);
        };
        let Some(input) = requests::read_input(&request.tool_name, request.input.as_deref(), effects) else {
            return reply(&request_id, requests::verdict(&Value::Null, &Decision::Deny), effects);
        };
        effects.observe(Observation::InputAsked(Box::new(Asked {
            key: request_id.clone(),
            ask: requests::ask(&request.tool_name, &input, &self.cwd),
            blocking: true,
            task: request.agent_id.map(TaskId),
            auto_resolution_ms: None,
        })));
        self.requests.insert(request_id, (request.tool_name, input));
    }

    pub(super) fn answered(&mut self, Response { request_id, error, response }: Response, effects: &mut Effects) {
        match (request_id.as_str(), error) {
            (INITIALIZE, Some(error)) => {
                effects.observe(Observation::Failed(Fault::new(
                    ErrorCode::Startup,
                    format!("claude did not start: {error}"),
                )));
            }
            (INITIALIZE, None) => {
                let Answer { account, current_permission_mode, .. } = response.unwrap_or_default();
                let is_in_use = |source: &&str| account["tokenSource"] == *source || account["apiKeySource"] == *source;
                self.key_is_static |= STATIC_SOURCES.iter().any(is_in_use);
                self.is_ready = true;
                self.schedule.report(effects);
                // A managed policy can overrule the mode that was asked for.
                if let Some(mode) = current_permission_mode {
                    effects.observe(Observation::Permissions(Permissions {
                        bypass: mode == "bypassPermissions",
                        ..Default::default()
                    }));
                }
                effects.observe(Observation::Ready {
                    session_id: self.session_id.clone(),
                    project_trusted: self.project_trusted,
                });
            }
            (LISTING, _) => self.hooks.listed(&response.unwrap_or_default().hooks),
            // Our own replies are echoed too, under Claude's ids.
            (ours, Some(error)) if ours.parse::<u64>().is_ok() => {
                effects.observe(Observation::Error(Fault::new(
                    ErrorCode::Unsupported,
                    format!("claude refused: {error}"),
                )));
            }
            _ => {}
        }
    }
}
