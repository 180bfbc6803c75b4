//! The control channel: our requests to Claude, and its requests to us.

use serde_json::{Value, json};

use super::{
    Headless,
    control_lines::{ControlRequest, RequestHead, Response},
    handshake::{INITIALIZE, Proof},
    hooks::LISTING,
};
use crate::{
    dialects::{Effect, Effects},
    messages::{ErrorCode, Fault, HostReply, Observation, Resolution},
};

/// Why we have sent a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Only a refusal matters.
    Order,
    Prove(Proof),
    Configure,
    Catalog,
}

pub(super) fn send(message: &Value, effects: &mut Effects) {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    effects.write(line);
}

pub(super) fn reply(request_id: &str, response: Value, effects: &mut Effects) {
    let mut message =
        json!({ "type": "control_response", "response": { "subtype": "success", "request_id": request_id } });
    // The macro would copy it, and a tool's output can be large.
    message["response"]["response"] = response;
    send(&message, effects);
}

pub(super) fn refuse(request_id: &str, reason: &str, effects: &mut Effects) {
    let refusal = json!({ "subtype": "error", "request_id": request_id, "error": reason });
    send(&json!({ "type": "control_response", "response": refusal }), effects);
}

impl Headless {
    pub(super) fn request(&mut self, purpose: Purpose, request: Value, effects: &mut Effects) {
        let id = self.pending_requests.add(purpose).to_string();
        send(&json!({ "type": "control_request", "request_id": id, "request": request }), effects);
    }

    pub(super) fn interrupt(&mut self, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
            self.take_back_steers(effects);
            self.request(Purpose::Order, json!({ "subtype": "interrupt" }), effects);
            effects.request(Effect::AwaitEnding);
        }
    }

    pub(super) fn asked(&mut self, ControlRequest { request_id, request }: ControlRequest<'_>, effects: &mut Effects) {
        let request = request.map_or("{}", |request| request.get());
        let head = serde_json::from_str::<RequestHead<'_>>(request).unwrap_or_default();
        let outcome = match head.subtype {
            "hook_callback" => self.hook_called(&request_id, &head, effects),
            "mcp_message" => self.mcp_message(&request_id, &head, effects),
            "can_use_tool" => self.permission_asked(&request_id, request, effects),
            _ => return refuse(&request_id, "this host does not support that", effects),
        };
        if let Err(error) = outcome {
            refuse(&request_id, &format!("this host cannot read that: {error}"), effects);
        }
    }

    /// Claude no longer waits for our reply to this request.
    pub(super) fn request_cancelled(&mut self, key: String, effects: &mut Effects) {
        let was_a_tool_call = self.host_tool_calls.remove(&key).is_some();
        let was_a_callback = self.callbacks.remove(&key).is_some();
        if self.judgement_cancelled(&key, effects) || was_a_tool_call || was_a_callback {
            return effects.observe(Observation::HostCallWithdrawn(key));
        }
        self.requests.remove(&key);
        effects.observe(Observation::InputClosed { key, reason: Resolution::BackendClosed });
    }

    pub(super) fn host_replied(&mut self, key: &str, reply: HostReply, effects: &mut Effects) {
        match reply {
            HostReply::Tool(output) => self.host_tool_replied(key, output, effects),
            HostReply::Policy(clearance) => self.policy_replied(key, clearance, effects),
            HostReply::Hook(text) => self.hook_replied(key, text, effects),
        }
    }

    pub(super) fn answered(&mut self, Response { request_id, error, response }: Response, effects: &mut Effects) {
        // Our own replies are echoed too, under Claude's ids.
        let purpose = request_id.parse().ok().and_then(|id| self.pending_requests.take(id));
        let answer = match error {
            Some(error) => Err(error),
            None => Ok(response.unwrap_or_default()),
        };
        match (purpose, answer) {
            (None, answer) if request_id == INITIALIZE => self.initialized(answer, effects),
            (None, answer) if request_id == LISTING => self.hooks.listed(&answer.unwrap_or_default().hooks),
            (Some(Purpose::Prove(proof)), answer) => self.proof_answered(&proof, answer, effects),
            (Some(Purpose::Configure), answer) => self.step_answered(answer, effects),
            (Some(Purpose::Catalog), answer) => {
                if let Some(listings) = &mut self.listings {
                    listings.settings_read(answer.unwrap_or_default().applied, effects);
                }
            }
            (Some(Purpose::Order), Err(error)) => {
                let fault = Fault::new(ErrorCode::Unsupported, format!("claude refused: {error}"));
                effects.observe(Observation::Error(fault));
            }
            (Some(Purpose::Order), Ok(_)) | (None, _) => {}
        }
    }
}
