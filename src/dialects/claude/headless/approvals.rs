//! The calls for which Claude asks a person's leave, and its questions.

use serde_json::{Value, json};

use super::{Headless, control::reply, control_lines::PermissionRequest};
use crate::{
    dialects::{
        Effects,
        claude::requests::{self, DISMISSAL, QUESTION_TOOL, WaitingCall},
    },
    messages::{Ask, Asked, Decision, Observation, Resolution, TaskId},
};

/// A call that Claude has asked about.
#[derive(Debug)]
pub(super) struct AskedCall {
    tool: String,
    tool_use_id: Option<String>,
    input: Value,
}

impl Headless {
    pub(super) fn permission_asked(
        &mut self,
        key: &str,
        request: &str,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let request: PermissionRequest = serde_json::from_str(request)?;
        match requests::read_input(&request.tool_name, request.input.as_deref(), effects) {
            None => reply(key, requests::verdict(&Value::Null, &Decision::Deny), effects),
            Some(input) if self.was_approved(&request, &input) => {
                reply(key, requests::verdict(&input, &Decision::Allow), effects);
            }
            Some(input) => self.ask_client(key, request, input, effects),
        }
        Ok(())
    }

    /// Whether the policy has had a person approve this very call, and Claude has nothing more to tell that person.
    fn was_approved(&self, request: &PermissionRequest, input: &Value) -> bool {
        let approved = request.tool_use_id.as_ref().and_then(|id| self.policy.approved_input(id));
        approved == Some(input)
            && request.tool_name != QUESTION_TOOL
            && !request.has_warning()
            && !requests::leaves_sandbox(input)
    }

    fn ask_client(&mut self, key: &str, request: PermissionRequest, input: Value, effects: &mut Effects) {
        let call = WaitingCall {
            tool: &request.tool_name,
            input: &input,
            tool_use_id: request.tool_use_id.clone(),
            reason: request.reason(),
        };
        let mut ask = requests::ask(call, &self.tools.folders);
        if let Ask::Approval(approval) = &mut ask {
            approval.action = self.tools.action(&request.tool_name, &input);
            // A request for the sandbox's network names no call, and has nothing to edit.
            if let Some(id) = request.tool_use_id.as_ref().filter(|id| self.tools.is_open(id)) {
                self.tools.correct_action(id, &approval.action);
                approval.input = Some(input.clone());
            }
        }
        let circumstances = requests::circumstances(&self.tools.folders.cwd, &input, request.kind_of_reason());
        let task = request.agent_id.map(TaskId);
        effects.observe(Observation::InputAsked(Box::new(Asked { task, circumstances, ..Asked::new(key, ask) })));
        let call = AskedCall { tool: request.tool_name, tool_use_id: request.tool_use_id, input };
        self.requests.insert(key.to_owned(), call);
    }

    pub(super) fn resolve(&mut self, key: String, decision: Decision, effects: &mut Effects) {
        let Some(AskedCall { tool, tool_use_id, input }) = self.requests.remove(&key) else {
            return;
        };
        let mut response = requests::verdict(&input, &decision);
        if tool == QUESTION_TOOL && decision == Decision::Deny {
            response["message"] = json!(DISMISSAL);
        }
        if let (Decision::AllowEdited(edited), Some(id)) = (decision, tool_use_id)
            && let Some(ran) = self.tools.change_input(&id, edited)
        {
            self.tasks.called(ran);
        }
        reply(&key, response, effects);
        // The pipe is the delivery. If Claude dies before it reads it, the session ends.
        effects.observe(Observation::InputClosed { key, reason: Resolution::Answered });
    }
}
