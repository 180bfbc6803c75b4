//! Our own hooks, which Claude calls over the control channel: which are declared, and those after a tool and at the stop.

use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Headless,
    control::reply,
    control_lines::{HookInput, RequestHead},
    handshake::LONGEST_WAIT_SECONDS,
    subfolders,
    values::CallbackEvent,
};
use crate::{
    dialects::{
        Effects,
        claude::{
            tools::{error_text, response_text},
            untrusted::FILE_TOOLS,
        },
    },
    messages::{FinishedCall, Hook, HostCall, HostRequest, Observation, PendingCall, Stopping, TaskId, ToolUse, json},
};

/// The tools that can change the working directory, which only the input of a hook then tells.
const MOVING_TOOLS: &str = "Bash|PowerShell|EnterWorktree|ExitWorktree";

/// The tool that carries the answer of a session with a schema. To the host its call is the stop, and no tool call.
pub(super) const SCHEMA_TOOL: &str = "StructuredOutput";

fn text_of(field: Option<&RawValue>) -> String {
    field.and_then(|text| json::parse(text.get().as_bytes()).ok()).unwrap_or_default()
}

impl Headless {
    /// Each hook costs a round trip, so only those that are needed are declared.
    pub(super) fn declared_hooks(&self) -> Map<String, Value> {
        use CallbackEvent::*;
        let mut hooks = Map::new();
        let mut declare = |event: CallbackEvent, mut hook: Value| {
            hook["hookCallbackIds"] = json!([event.as_ref()]);
            hooks.insert(event.as_ref().to_owned(), json!([hook]));
        };
        let patient = json!({ "timeout": LONGEST_WAIT_SECONDS });
        if self.host.policy.is_some() {
            let guard = json!({ "timeout": LONGEST_WAIT_SECONDS, "onFailure": "block" });
            declare(PreToolUse, guard.clone());
            declare(PreSkillShellCommand, guard);
        } else if self.host.at_stop.is_some() {
            declare(PreToolUse, json!({ "matcher": SCHEMA_TOOL, "timeout": LONGEST_WAIT_SECONDS }));
        }
        if self.host.after_tool.is_some() {
            declare(PostToolUse, patient.clone());
            declare(PostToolUseFailure, patient.clone());
        } else if self.host.policy.is_none() {
            declare(PostToolUse, json!({ "matcher": MOVING_TOOLS }));
        }
        if self.has_stop_hook {
            declare(Stop, patient);
        }
        if self.subfolders.is_some()
            && let Value::Array(after_tool) = hooks.entry(PostToolUse.as_ref()).or_insert(json!([]))
        {
            after_tool
                .push(json!({ "matcher": format!("{FILE_TOOLS}|Bash"), "hookCallbackIds": [subfolders::CALLBACK] }));
        }
        hooks
    }

    pub(super) fn hook_called(
        &mut self,
        key: &str,
        head: &RequestHead<'_>,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let input = head.input.map_or("{}", RawValue::get);
        if let Some(subfolders) = self.subfolders.as_ref().filter(|_| head.callback_id == subfolders::CALLBACK) {
            return subfolders.touched(key, input, effects);
        }
        let hook: HookInput<'_> = serde_json::from_str(input)?;
        if hook.agent_id.is_none() {
            self.tools.folders.cwd.clone_from(&hook.cwd);
        }
        let is_the_answer = hook.tool_name == SCHEMA_TOOL && hook.agent_id.is_none();
        match hook.hook_event_name.parse() {
            Ok(CallbackEvent::PreToolUse) if is_the_answer && self.host.at_stop.is_some() => {
                self.before_answer(key, &hook, effects);
            }
            Ok(event @ (CallbackEvent::PreToolUse | CallbackEvent::PreSkillShellCommand)) => {
                self.before_tool(key, event, &hook, effects)?;
            }
            Ok(event @ (CallbackEvent::PostToolUse | CallbackEvent::PostToolUseFailure))
                if self.host.after_tool.is_some() && hook.tool_name != SCHEMA_TOOL =>
            {
                self.after_tool(key, event, &hook, effects)?;
            }
            Ok(CallbackEvent::Stop) if hook.agent_id.is_none() => self.at_stop(key, &hook, effects),
            _ => reply(key, json!({}), effects),
        }
        Ok(())
    }

    /// The call that a hook is about.
    pub(super) fn pending_call(&self, hook: &HookInput<'_>) -> serde_json::Result<PendingCall> {
        let input = hook.tool_input.map_or_else(|| Ok(json!({})), json::whole)?;
        let action = self.tools.action_in(&hook.cwd, &hook.tool_name, &input);
        let call = ToolUse::new(&hook.tool_use_id, &hook.tool_name, input, action);
        let task = hook.agent_id.clone().map(|id| self.tasks.task_of(Some(id), ""));
        Ok(PendingCall { task, ..PendingCall::new(call, hook.cwd.clone()) })
    }

    fn after_tool(
        &mut self,
        key: &str,
        event: CallbackEvent,
        hook: &HookInput<'_>,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let call = self.pending_call(hook)?;
        let output = match hook.tool_response {
            Some(response) => response_text(json::parse(response.get().as_bytes())?),
            None => error_text(&call.tool, text_of(hook.error)),
        };
        let task = call.task.clone();
        self.call_host(key, event, Hook::AfterTool(Box::new(FinishedCall::new(call, output))), task, effects);
        Ok(())
    }

    /// Once Claude has a structured answer it stops whatever a hook says, so the host is asked before that.
    fn before_answer(&mut self, key: &str, hook: &HookInput<'_>, effects: &mut Effects) {
        let answer = hook.tool_input.map_or("{}", RawValue::get).to_owned();
        self.call_host(key, CallbackEvent::PreToolUse, Hook::Stop(Stopping::new(answer)), None, effects);
    }

    fn at_stop(&mut self, key: &str, hook: &HookInput<'_>, effects: &mut Effects) {
        if self.turn.as_mut().is_some_and(|turn| std::mem::take(&mut turn.is_stop_judged)) {
            return reply(key, json!({}), effects);
        }
        let answer = text_of(hook.last_assistant_message);
        let owed = self.turn.as_mut().and_then(|turn| turn.owed_answer.as_mut());
        if let Some(objection) = owed.and_then(|owed| owed.objection_to(&answer)) {
            return reply(key, go_on(&objection), effects);
        }
        match self.host.at_stop {
            Some(_) => self.call_host(key, CallbackEvent::Stop, Hook::Stop(Stopping::new(answer)), None, effects),
            None => reply(key, json!({}), effects),
        }
    }

    fn call_host(&mut self, key: &str, event: CallbackEvent, hook: Hook, task: Option<TaskId>, effects: &mut Effects) {
        self.callbacks.insert(key.to_owned(), event);
        let call = HostCall { task, ..HostCall::new(key, HostRequest::Hook(hook)) };
        effects.observe(Observation::HostCalled(Box::new(call)));
    }

    pub(super) fn hook_replied(&mut self, key: &str, text: Option<String>, effects: &mut Effects) {
        let Some(event) = self.callbacks.remove(key) else {
            return;
        };
        if let (CallbackEvent::PreToolUse, Some(turn)) = (event, &mut self.turn) {
            turn.is_stop_judged = text.is_none();
        }
        let output = match (event, text) {
            (_, None) => json!({}),
            (CallbackEvent::PreToolUse, Some(reason)) => {
                hook_output(event, json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
            }
            (CallbackEvent::Stop, Some(reason)) => go_on(&reason),
            (event, Some(context)) => hook_output(event, json!({ "additionalContext": context })),
        };
        reply(key, output, effects);
    }
}

/// What a hook at the stop says to make the turn go on.
fn go_on(reason: &str) -> Value {
    json!({ "decision": "block", "reason": reason })
}

pub(super) fn hook_output(event: CallbackEvent, mut fields: Value) -> Value {
    fields["hookEventName"] = json!(event.as_ref());
    json!({ "hookSpecificOutput": fields })
}
