//! The control channel: our requests to Claude, and its requests to us.

use serde_json::{Value, json};

use super::{
    Headless,
    control_lines::{ControlRequest, HookInput, RequestBody, Response, ResponseBody},
    hooks::LISTING,
};
use crate::{
    dialects::{
        Effect, Effects,
        claude::{
            launch::permissions_in,
            requests::{self, DISMISSAL, QUESTION_TOOL, WaitingCall},
        },
    },
    messages::{Ask, Asked, Decision, ErrorCode, Fault, Observation, Resolution, TaskId, json},
};

const INITIALIZE: &str = "initialize";
/// The tools that can change the working directory, which only the input of a hook then tells.
const MOVING_TOOLS: &str = "Bash|PowerShell|EnterWorktree|ExitWorktree";
/// Where a credential comes from when it cannot be refreshed.
const STATIC_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

/// A call that Claude has asked about.
#[derive(Debug)]
pub(super) struct AskedCall {
    tool: String,
    input: Value,
}

pub(super) fn initialize(effects: &mut Effects) {
    let request = json!({
        "subtype": INITIALIZE,
        // A client can stop each task by itself. Unless Claude is told so, an interrupt also stops every subagent.
        "perTaskStopAffordance": true,
        "forwardSubagentText": true,
        "hooks": { "PostToolUse": [{ "matcher": MOVING_TOOLS, "hookCallbackIds": ["cwd"] }] },
    });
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
        let id = self.pending_requests.add(()).to_string();
        send(&json!({ "type": "control_request", "request_id": id, "request": request }), effects);
    }

    pub(super) fn interrupt(&mut self, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
            self.request(json!({ "subtype": "interrupt" }), effects);
            effects.request(Effect::AwaitEnding);
        }
    }

    pub(super) fn resolve(&mut self, key: String, decision: Decision, effects: &mut Effects) {
        let Some(AskedCall { tool, input }) = self.requests.remove(&key) else {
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
        let request = request.and_then(|request| serde_json::from_str::<RequestBody>(request.get()).ok());
        if let Some(hook) = request.as_ref().filter(|request| request.subtype == "hook_callback") {
            self.note_working_directory(hook);
            return reply(&request_id, json!({}), effects);
        }
        let Some(request) = request.filter(|request| request.subtype == "can_use_tool") else {
            let refusal =
                json!({ "subtype": "error", "request_id": request_id, "error": "this host does not support that" });
            return send(&json!({ "type": "control_response", "response": refusal }), effects);
        };
        let Some(input) = requests::read_input(&request.tool_name, request.input.as_deref(), effects) else {
            return reply(&request_id, requests::verdict(&Value::Null, &Decision::Deny), effects);
        };
        let call = WaitingCall {
            tool: &request.tool_name,
            input: &input,
            tool_use_id: request.tool_use_id.clone(),
            reason: request.reason(),
        };
        let ask = requests::ask(call, &self.tools.folders);
        if let (Ask::Approval(approval), Some(id)) = (&ask, &request.tool_use_id) {
            self.tools.correct_action(id, &approval.action);
        }
        effects.observe(Observation::InputAsked(Box::new(Asked {
            key: request_id.clone(),
            ask,
            blocking: true,
            task: request.agent_id.map(TaskId),
            auto_resolution_ms: None,
            circumstances: self.tools.folders.cwd.display().to_string(),
        })));
        self.requests.insert(request_id, AskedCall { tool: request.tool_name, input });
    }

    fn note_working_directory(&mut self, hook: &RequestBody) {
        let input = hook.input.as_ref().and_then(|input| json::parse(input.get().as_bytes()).ok());
        if let Some(HookInput { cwd, agent_id: None }) = input {
            self.tools.folders.cwd = cwd;
        }
    }

    pub(super) fn answered(&mut self, Response { request_id, error, response }: Response, effects: &mut Effects) {
        // Our own replies are echoed too, under Claude's ids.
        let is_ours = request_id.parse().is_ok_and(|id| self.pending_requests.take(id).is_some());
        match (request_id.as_str(), error) {
            (INITIALIZE, Some(error)) => {
                effects.observe(Observation::Failed(Fault::new(
                    ErrorCode::Startup,
                    format!("claude did not start: {error}"),
                )));
            }
            (INITIALIZE, None) => {
                let ResponseBody { account, current_permission_mode, .. } = response.unwrap_or_default();
                let is_in_use = |source: &&str| account["tokenSource"] == *source || account["apiKeySource"] == *source;
                self.key_is_static |= STATIC_SOURCES.iter().any(is_in_use);
                self.is_ready = true;
                self.schedule.report(effects);
                // A managed policy can overrule the mode that was asked for.
                if let Some(mode) = current_permission_mode {
                    effects.observe(permissions_in(&mode));
                }
                effects.observe(Observation::Ready {
                    session_id: self.session_id.clone(),
                    project_trusted: self.project_trusted,
                });
            }
            (LISTING, _) => self.hooks.listed(&response.unwrap_or_default().hooks),
            (_, Some(error)) if is_ours => {
                effects.observe(Observation::Error(Fault::new(
                    ErrorCode::Unsupported,
                    format!("claude refused: {error}"),
                )));
            }
            _ => {}
        }
    }
}
