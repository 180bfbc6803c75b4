//! The host's policy, as a hook before every tool. A call's `tool_use` is held until its input is final.
//!
//! Claude runs the user's hooks beside ours, and the last to answer sets the input. So a call is judged once theirs have
//! answered, with the input that they gave it, and our reply states that input again.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Headless,
    callbacks::{SCHEMA_TOOL, hook_output},
    control::reply,
    control_lines::HookInput,
    line::HookLine,
    messages::Subagent,
    values::CallbackEvent,
};
use crate::{
    dialects::{
        Effects,
        claude::{
            requests::{QUESTION_TOOL, TALKING_TOOLS},
            rewrite::rewritten_input,
        },
    },
    messages::{
        Clearance, ErrorCode, Fault, Handler, HostCall, HostRequest, Observation, PendingCall, ToolResult, ToolUse,
    },
};

#[derive(Debug, Default)]
pub(super) struct Policy {
    /// The calls whose `tool_use` has not been reported, oldest first.
    held: Vec<HeldCall>,
    /// By the id of Claude's request.
    judgements: HashMap<String, Judgement>,
    /// The calls that have been judged and have not returned, by their ids.
    judged: HashMap<String, JudgedCall>,
}

#[derive(Debug)]
struct HeldCall {
    call: ToolUse,
    subagent: Option<Subagent>,
}

/// A call that waits in our hook.
#[derive(Debug)]
struct Judgement {
    event: CallbackEvent,
    call: PendingCall,
    /// The ids of the user's hooks that have yet to answer. The policy is asked when there are none.
    awaited_hooks: Vec<String>,
    /// Whether any hook of the user's ran, and may have changed the input.
    has_other_hooks: bool,
}

#[derive(Debug)]
struct JudgedCall {
    input: Value,
    by_person: bool,
}

impl Policy {
    /// The input with which a person has approved this call.
    pub(super) fn approved_input(&self, tool_use_id: &str) -> Option<&Value> {
        self.judged.get(tool_use_id).filter(|call| call.by_person).map(|call| &call.input)
    }

    /// Nothing is running, and some calls never show a result.
    pub(super) fn forget_judged_calls(&mut self) {
        self.judged.clear();
    }

    fn take_held(&mut self, tool_use_id: &str) -> Option<HeldCall> {
        let place = self.held.iter().position(|held| held.call.tool_use_id == tool_use_id)?;
        Some(self.held.remove(place))
    }
}

impl Headless {
    fn is_judged(&self, tool: &str) -> bool {
        match self.host.policy {
            None => false,
            // A person need not approve of being asked a question.
            Some(Handler::Client) if tool == QUESTION_TOOL => false,
            Some(_) => tool != SCHEMA_TOOL,
        }
    }

    /// Takes a call that the model has written.
    pub(super) fn call_written(&mut self, mut call: ToolUse, subagent: Option<Subagent>, effects: &mut Effects) {
        if let Some(judged) = self.policy.judged.get(&call.tool_use_id) {
            call.input = judged.input.clone();
        } else if self.is_judged(&call.tool) {
            return self.policy.held.push(HeldCall { call, subagent });
        }
        self.report_call(call, subagent, effects);
    }

    /// Reports the call of this result, if it is still held. Claude refuses a malformed call before any hook.
    pub(super) fn call_returned(&mut self, result: &ToolResult, effects: &mut Effects) {
        self.policy.judged.remove(&result.tool_use_id);
        let Some(HeldCall { call, subagent }) = self.policy.take_held(&result.tool_use_id) else {
            return;
        };
        // A subagent's lines can repeat calls from the conversation that it has inherited.
        let has_evaded = !result.is_error && subagent.is_none();
        let tool = call.tool.clone();
        self.report_call(call, subagent, effects);
        if has_evaded {
            let message = format!("claude ran {tool} without asking the policy, so the session cannot go on");
            effects.observe(Observation::Failed(Fault::new(ErrorCode::Internal, message)));
        }
    }

    /// The turn is ending, and its calls that are still held will never run.
    pub(super) fn report_held_calls(&mut self, effects: &mut Effects) {
        for held in Vec::from_iter(self.policy.held.extract_if(.., |held| held.subagent.is_none())) {
            self.report_call(held.call, None, effects);
        }
    }

    pub(super) fn before_tool(
        &mut self,
        key: &str,
        event: CallbackEvent,
        hook: &HookInput<'_>,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let other_hooks = self.rewrites.take_hooks_before(&hook.tool_name);
        if !self.is_judged(&hook.tool_name) {
            reply(key, json!({}), effects);
            return Ok(());
        }
        let mut judgement = Judgement {
            event,
            call: self.pending_call(hook)?,
            has_other_hooks: other_hooks.started > 0,
            awaited_hooks: other_hooks.running,
        };
        if let Some(input) = other_hooks.rewrite {
            self.set_input(&mut judgement.call, input);
        }
        ask_policy_if_due(key, &judgement, effects);
        self.policy.judgements.insert(key.to_owned(), judgement);
        Ok(())
    }

    /// Takes the answer of a hook of the user's. Returns whether a judgement waited for it.
    pub(super) fn awaited_hook_ended(&mut self, line: &HookLine, effects: &mut Effects) -> bool {
        let awaits_it = |_: &String, judgement: &mut Judgement| judgement.awaited_hooks.contains(&line.hook_id);
        let Some((key, mut judgement)) = self.policy.judgements.extract_if(awaits_it).next() else {
            return false;
        };
        judgement.awaited_hooks.retain(|id| *id != line.hook_id);
        if let Some(input) = rewritten_input(&line.hook_event, &line.stdout) {
            self.set_input(&mut judgement.call, input);
        }
        ask_policy_if_due(&key, &judgement, effects);
        self.policy.judgements.insert(key, judgement);
        true
    }

    fn set_input(&self, call: &mut PendingCall, input: Value) {
        call.action = self.tools.action_in(&call.cwd, &call.tool, &input);
        call.input = input;
    }

    pub(super) fn policy_replied(&mut self, key: &str, clearance: Clearance, effects: &mut Effects) {
        let Some(Judgement { event, mut call, has_other_hooks, .. }) = self.policy.judgements.remove(key) else {
            return;
        };
        let by_person = matches!(clearance, Clearance::Allow { by_person: true, .. });
        // Claude runs a skill's command as it is written, or not at all.
        let mut states_input = has_other_hooks && event == CallbackEvent::PreToolUse;
        let mut fields = json!({});
        match clearance {
            Clearance::Deny(reason) => {
                fields = json!({ "permissionDecision": "deny", "permissionDecisionReason": reason });
                states_input = false;
            }
            Clearance::Allow { input, .. } => {
                // Claude would take an allowance with an input for the person's answer.
                if !TALKING_TOOLS.contains(&call.tool.as_str()) {
                    fields["permissionDecision"] = json!("allow");
                }
                if let Some(input) = input.filter(|input| *input != call.input) {
                    call.input = input;
                    states_input = true;
                }
            }
            Clearance::Defer => {}
        }
        if states_input {
            fields["updatedInput"] = call.input.clone();
        }
        reply(key, hook_output(event, fields), effects);
        if let Some(held) = self.policy.take_held(&call.tool_use_id) {
            self.report_call(ToolUse { input: call.input.clone(), ..held.call }, held.subagent, effects);
        }
        self.policy.judged.insert(call.tool_use_id, JudgedCall { input: call.input, by_person });
    }

    /// Returns whether this request of Claude's was for the policy.
    pub(super) fn judgement_cancelled(&mut self, key: &str, effects: &mut Effects) -> bool {
        let Some(judgement) = self.policy.judgements.remove(key) else {
            return false;
        };
        if let Some(held) = self.policy.take_held(&judgement.call.tool_use_id) {
            self.report_call(held.call, held.subagent, effects);
        }
        true
    }
}

fn ask_policy_if_due(key: &str, judgement: &Judgement, effects: &mut Effects) {
    if judgement.awaited_hooks.is_empty() {
        let request = HostRequest::Policy(judgement.call.clone());
        let call = HostCall { task: judgement.call.task.clone(), ..HostCall::new(key, request) };
        effects.observe(Observation::HostCalled(Box::new(call)));
    }
}
