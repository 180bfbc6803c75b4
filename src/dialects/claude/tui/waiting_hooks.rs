//! The questions and approvals that wait in Claude's hooks.

use std::{
    collections::HashSet,
    path::{Component, Path},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    hooks::{Hook, HookEvent},
    transcript::Transcript,
};
use crate::{
    dialects::{
        CallId, Effect, Effects,
        claude::{
            requests::{self, DISMISSAL, TALKING_TOOLS, WaitingCall},
            tools::Folders,
        },
    },
    messages::{Asked, Decision, Observation, Resolution, TaskId, ToolUse, json},
};

/// Hooks outrun the transcript, so a request waits for the call that led to it, but no longer than this.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// How long it waits once a call of its tool has been read whose input differs, as when a hook has rewritten it.
const HOLD_FOR_A_BETTER_MATCH: Duration = Duration::from_millis(200);

/// The hooks that wait for a decision.
#[derive(Debug, Default)]
pub(super) struct WaitingHooks {
    waiting: Vec<WaitingHook>,
    /// The approvals that we have decided, until Claude's record of each is read.
    decided: Vec<Operation>,
    /// The ids of this turn's calls that are tied to an approval.
    tied_calls: HashSet<String>,
    /// The ids of the open calls that a request has named.
    named_calls: HashSet<String>,
    /// When one last ended, and its dialog began to close.
    pub(super) last_ended: Option<Instant>,
}

/// What an approval is about. Its hook does not give the id of the call.
#[derive(Debug)]
struct Operation {
    agent: Option<String>,
    tool: String,
    input: Value,
}

impl Operation {
    fn is_call(&self, agent: Option<&str>, tool: &str, input: &Value) -> bool {
        self.agent.as_deref() == agent && self.tool == tool && is_same_input(&self.input, input)
    }
}

/// Whether an approval's input is a call's. Claude fills in defaults and makes paths absolute before it asks.
fn is_same_input(asked: &Value, called: &Value) -> bool {
    let Some(fields) = asked.as_object() else {
        return asked == called;
    };
    fields.iter().all(|(name, asked)| match (asked, &called[name]) {
        (Value::Bool(false), Value::Null) => true,
        (Value::String(asked), Value::String(called)) if name.ends_with("path") => is_same_path(asked, called),
        (asked, called) => asked == called,
    })
}

fn is_same_path(absolute: &str, written: &str) -> bool {
    let is_name = |part: &Component<'_>| matches!(part, Component::Normal(name) if *name != "~");
    let names = Path::new(written).components().rev().take_while(is_name);
    let mut ends = Path::new(absolute).components().rev();
    absolute == written || (Path::new(written).is_relative() && names.into_iter().all(|name| ends.next() == Some(name)))
}

#[derive(Debug)]
struct WaitingHook {
    call: CallId,
    key: String,
    hook: Hook,
    input: Value,
    /// Set until the tracker has been told.
    held_until: Option<Instant>,
    is_decided: bool,
}

impl WaitingHooks {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// An approval's dialog is on screen for as long as its hook runs.
    pub(super) fn has_dialog(&self) -> bool {
        self.waiting.iter().any(WaitingHook::is_approval)
    }

    pub(super) fn add(&mut self, call: CallId, hook: Hook, now: Instant, effects: &mut Effects) {
        let key = hook.tool_use_id.clone().unwrap_or_else(|| format!("call-{}", call.0));
        let held_until = Some(now + LONGEST_HOLD);
        let input = requests::read_input(&hook.tool_name, hook.tool_input.as_deref(), effects);
        let mut waiting = WaitingHook { call, key, hook, input: Value::Null, held_until, is_decided: false };
        match input {
            Some(input) => waiting.input = input,
            None => waiting.reply(&Decision::Deny, false, effects),
        }
        self.waiting.push(waiting);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(|waiting| waiting.held_until).min()
    }

    /// Tells the tracker of the requests whose calls have been read, or that have waited long enough.
    pub(super) fn release(&mut self, transcript: &mut Transcript, now: Instant, effects: &mut Effects) {
        match &mut transcript.turn {
            Some(turn) => {
                turn.running_calls.retain(|call| !self.tie(call, effects));
                turn.decided_calls.retain(|call| !self.tie(call, effects));
            }
            None => {
                self.decided.retain(|operation| operation.agent.is_some());
                self.tied_calls.clear();
                if self.decided.is_empty() && self.waiting.is_empty() && transcript.subagents.is_empty() {
                    self.named_calls.clear();
                }
            }
        }
        for waiting in &mut self.waiting {
            let Some(until) = waiting.held_until else {
                continue;
            };
            let open_calls = match &waiting.hook.agent_id {
                Some(id) => transcript.subagents.open_calls(id),
                None => transcript.turn.as_ref().map_or(&[][..], |turn| &turn.open_calls),
            };
            let is_candidate =
                |call: &&ToolUse| call.tool == waiting.hook.tool_name && !self.named_calls.contains(&call.tool_use_id);
            let candidates = Vec::from_iter(open_calls.iter().filter(is_candidate));
            let call = match (candidates.iter().find(|call| waiting.is_about(call)), candidates.as_slice()) {
                (Some(call), _) => Some(call),
                (None, [only]) if until <= now => Some(only),
                (None, _) if until <= now => None,
                (None, []) => continue,
                (None, _) => {
                    waiting.held_until = Some(until.min(now + HOLD_FOR_A_BETTER_MATCH));
                    continue;
                }
            };
            let tool_use_id = call.map(|call| call.tool_use_id.clone());
            if waiting.is_approval() {
                self.named_calls.extend(tool_use_id.clone());
            }
            waiting.announce(tool_use_id, &transcript.tools.folders.home, effects);
        }
    }

    pub(super) fn resolve(&mut self, key: &str, decision: &Decision, effects: &mut Effects) {
        if let Some(waiting) = self.waiting.iter_mut().find(|waiting| waiting.key == key && !waiting.is_decided) {
            waiting.reply(decision, false, effects);
            // Nothing tells of a subagent's call that did not run.
            if waiting.is_approval() && (waiting.is_the_turns() || *decision == Decision::Allow) {
                self.decided.push(waiting.operation());
            }
        }
    }

    /// Returns whether this call of the turn's, which is past its approval, is one that was asked about.
    fn tie(&mut self, call: &ToolUse, effects: &mut Effects) -> bool {
        if !self.tied_calls.contains(&call.tool_use_id) && self.account_for(None, &call.tool, &call.input, effects) {
            self.tied_calls.insert(call.tool_use_id.clone());
        }
        self.tied_calls.contains(&call.tool_use_id)
    }

    /// Takes a hook's word that a subagent's call has run.
    pub(super) fn subagent_ran(&mut self, hook: &Hook, effects: &mut Effects) {
        if let Some(input) = hook.tool_input.as_ref().and_then(|input| json::parse(input.get().as_bytes()).ok()) {
            self.account_for(hook.agent_id.as_deref(), &hook.tool_name, &input, effects);
        }
    }

    /// A hook of the user's can decide on a call before or while ours asks, and Claude does not tell ours.
    /// Closes the request for this call if it is still open, and returns whether there was one.
    fn account_for(&mut self, agent: Option<&str>, tool: &str, input: &Value, effects: &mut Effects) -> bool {
        if let Some(place) = self.decided.iter().position(|operation| operation.is_call(agent, tool, input)) {
            self.decided.remove(place);
            return true;
        }
        let mut open = self.waiting.iter_mut().filter(|waiting| waiting.is_approval() && !waiting.is_decided);
        let Some(waiting) = open.find(|waiting| waiting.operation().is_call(agent, tool, input)) else {
            return false;
        };
        waiting.is_decided = true;
        waiting.held_until = None;
        effects.request(Effect::Reply(waiting.call, Some(String::new())));
        effects.observe(Observation::InputClosed { key: waiting.key.clone(), reason: Resolution::BackendClosed });
        true
    }

    /// Closes every open dialog through its hook, so that no key lands on one. Returns whether that interrupts the turn.
    pub(super) fn refuse_approvals(&mut self, effects: &mut Effects) -> bool {
        let mut interrupts = false;
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.is_approval() && !waiting.is_decided) {
            let is_the_turns = waiting.is_the_turns();
            interrupts |= is_the_turns;
            waiting.reply(&Decision::Deny, is_the_turns, effects);
            effects.observe(Observation::InputClosed { key: waiting.key.clone(), reason: Resolution::Cancelled });
        }
        interrupts
    }

    pub(super) fn call_ended(&mut self, call: CallId, delivered: bool, now: Instant, effects: &mut Effects) {
        for WaitingHook { key, hook, .. } in self.waiting.extract_if(.., |waiting| waiting.call == call) {
            self.last_ended = Some(now);
            match (delivered, hook.hook_event_name) {
                // The transcript confirms a question's answer.
                (true, HookEvent::PreToolUse) => {}
                (true, _) => effects.observe(Observation::InputClosed { key, reason: Resolution::Answered }),
                (false, _) => effects.observe(Observation::InputClosed { key, reason: Resolution::BackendClosed }),
            }
        }
    }
}

impl WaitingHook {
    fn is_approval(&self) -> bool {
        self.hook.hook_event_name == HookEvent::PermissionRequest
    }

    fn is_about(&self, call: &ToolUse) -> bool {
        match &self.hook.tool_use_id {
            Some(id) => *id == call.tool_use_id,
            None => is_same_input(&self.input, &call.input),
        }
    }

    /// Tells the tracker of it. Claude gives its reason for asking only on the screen.
    fn announce(&mut self, tool_use_id: Option<String>, home: &Path, effects: &mut Effects) {
        self.held_until = None;
        let call = WaitingCall { tool: &self.hook.tool_name, input: &self.input, tool_use_id, reason: None };
        let folders = Folders { cwd: self.hook.cwd.clone(), home: home.to_owned() };
        effects.observe(Observation::InputAsked(Box::new(Asked {
            circumstances: requests::circumstances(&self.hook.cwd, &self.input, ""),
            key: self.key.clone(),
            ask: requests::ask(call, &folders),
            blocking: true,
            task: self.hook.agent_id.clone().map(TaskId),
            auto_resolution_ms: None,
        })));
    }

    fn operation(&self) -> Operation {
        Operation { agent: self.hook.agent_id.clone(), tool: self.hook.tool_name.clone(), input: self.input.clone() }
    }

    fn is_the_turns(&self) -> bool {
        self.hook.agent_id.is_none()
    }

    fn reply(&mut self, decision: &Decision, interrupt: bool, effects: &mut Effects) {
        let answered = |answers| requests::with_answers(&self.input, answers);
        let output = match (self.hook.hook_event_name, decision) {
            (HookEvent::PreToolUse, Decision::Answers(answers)) => {
                json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": answered(answers) })
            }
            (HookEvent::PreToolUse, _) => {
                json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": DISMISSAL })
            }
            (_, decision) => {
                // Without an input, these keep their dialogs open.
                let talks = TALKING_TOOLS.contains(&self.hook.tool_name.as_str());
                let mut decision = match decision {
                    // With an input, Claude asks again wherever a rule or a protected path made it ask.
                    Decision::Allow if !talks => json!({ "behavior": "allow" }),
                    decision => requests::verdict(&self.input, decision),
                };
                if interrupt {
                    decision["interrupt"] = json!(true);
                }
                json!({ "hookEventName": "PermissionRequest", "decision": decision })
            }
        };
        self.is_decided = true;
        self.held_until = None;
        effects.request(Effect::Reply(self.call, Some(json!({ "hookSpecificOutput": output }).to_string())));
    }
}
