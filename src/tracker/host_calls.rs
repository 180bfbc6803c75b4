//! Open calls to the host's tools, policy and hooks. Each gets one reply, and every way out but an answer fails it.

use std::{collections::BTreeMap, time::Instant};

use super::{Phase, Tracker};
use crate::messages::{
    Ack, Action, Clearance, CommandKind, ErrorCode, EventKind, Fault, Handler, Hook, HookCall, HostAnswer, HostCall,
    HostCallId, HostReply, HostRequest, Notice, NoticeKind, OpenCall, PendingCall, PolicyDecision, Resolution, TaskId,
    ToolCall, ToolOutput, TurnRef,
};

/// What the tracker wants of the host's closures.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostOrder {
    /// Call the closure for this request, and give its answer to [`Tracker::handle_host_answer`].
    Start(HostCallId, Box<HostRequest>),
    /// Drop that call's future.
    Abort(HostCallId),
}

#[derive(Debug, Default)]
pub(super) struct HostCalls {
    last_id: u64,
    open: BTreeMap<HostCallId, Entry>,
    orders: Vec<HostOrder>,
}

#[derive(Debug)]
struct Entry {
    key: String,
    kind: Kind,
    handler: Handler,
    /// Present if the client has been told of the call, which is then counted.
    listed: Option<OpenCall>,
    turn: Option<TurnRef>,
    task: Option<TaskId>,
    /// There is none while a person is asked, since the request has its own.
    deadline: Option<Instant>,
}

#[derive(Debug)]
enum Kind {
    Tool,
    Policy(Box<PendingCall>),
    AfterTool,
    Stop,
}

impl HostCalls {
    pub(super) fn counting_from(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Takes in a call of an agent that is gone, so that it can be ended.
    pub(super) fn restore(&mut self, listed: OpenCall) {
        let id = listed.id();
        let entry = Entry {
            key: String::new(),
            kind: Kind::Tool,
            handler: Handler::Client,
            listed: Some(listed),
            turn: None,
            task: None,
            deadline: None,
        };
        self.open.insert(id, entry);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &OpenCall> {
        self.open.values().filter_map(|entry| entry.listed.as_ref())
    }

    pub(super) fn next_due(&self) -> Option<(Instant, HostCallId)> {
        self.open.iter().filter_map(|(id, entry)| Some((entry.deadline?, *id))).min()
    }

    fn matching(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<HostCallId> {
        self.open.iter().filter(|(_, entry)| wanted(entry)).map(|(id, _)| *id).collect()
    }
}

impl Tracker {
    /// The orders for the host's closures since the last call.
    pub fn take_host_orders(&mut self) -> Vec<HostOrder> {
        std::mem::take(&mut self.calls.orders)
    }

    /// Applies a closure's answer. One for a call that has ended is ignored.
    pub fn handle_host_answer(&mut self, id: HostCallId, answer: HostAnswer, now: Instant) {
        self.now = now;
        let is_awaited = self.calls.open.get(&id).is_some_and(|entry| entry.handler == Handler::Closure);
        if is_awaited && matches!(self.phase, Phase::Open | Phase::Finishing) {
            let reason = if matches!(answer, HostAnswer::Failed(_)) { Resolution::Error } else { Resolution::Answered };
            self.answer_call(id, answer, reason);
        }
        self.settle();
    }

    pub(super) fn host_called(&mut self, HostCall { key, mut request, task }: HostCall) {
        if self.calls.open.values().any(|entry| entry.key == key) {
            return;
        }
        let task = task.filter(|task| self.tasks.get(task).is_some());
        let running = self.turns.running.as_ref().filter(|_| task.is_none());
        if let (HostRequest::Hook(Hook::Stop(stopping)), Some(running)) = (&mut request, running) {
            stopping.continuations = running.continuations;
        }
        let turn = running.map(|running| running.turn);
        let is_cancelled = running.is_some_and(|running| running.interrupted);

        self.calls.last_id += 1;
        let id = HostCallId(self.calls.last_id);
        let timeouts = &self.config.timeouts;
        let (kind, limit) = match &request {
            HostRequest::Tool { .. } => (Kind::Tool, timeouts.tool),
            HostRequest::Policy(call) => (Kind::Policy(Box::new(call.clone())), timeouts.policy),
            HostRequest::Hook(Hook::AfterTool(_)) => (Kind::AfterTool, timeouts.hook),
            HostRequest::Hook(Hook::Stop(_)) => (Kind::Stop, timeouts.hook),
        };
        let deadline = self.now.checked_add(limit);
        let entry = Entry { key, kind, handler: Handler::Client, listed: None, turn, task, deadline };
        self.calls.open.insert(id, entry);
        match self.handler_of(&request) {
            _ if is_cancelled => self.fail_call(id, "was cancelled", Resolution::Cancelled),
            Ok(handler) => self.pass_call_on(id, request, handler),
            Err(why) => self.fail_call(id, &why, Resolution::Error),
        }
    }

    /// Who answers the request, or why nobody is shown it.
    fn handler_of(&self, request: &HostRequest) -> Result<Handler, String> {
        let host = &self.config.host;
        let handler = match request {
            HostRequest::Tool { name, input, .. } => {
                let tool = host.tool(name).ok_or_else(|| format!("'{name}' does not exist"))?;
                tool.input_schema.read(input).map_err(|misfit| format!("was not called, since its input {misfit}"))?;
                Some(tool.handler)
            }
            HostRequest::Policy(_) => host.policy,
            HostRequest::Hook(Hook::AfterTool(_)) => host.after_tool,
            HostRequest::Hook(Hook::Stop(_)) => host.at_stop,
        };
        handler.ok_or_else(|| "does not exist".to_owned())
    }

    fn pass_call_on(&mut self, id: HostCallId, request: HostRequest, handler: Handler) {
        let Some(entry) = self.calls.open.get_mut(&id) else {
            return;
        };
        entry.handler = handler;
        entry.listed = match &request {
            HostRequest::Tool { name, input, tool_use_id } => {
                let tool_use_id = tool_use_id.clone();
                Some(OpenCall::Tool(ToolCall { id, name: name.clone(), input: input.clone(), tool_use_id, handler }))
            }
            HostRequest::Hook(hook) if handler == Handler::Client => {
                Some(OpenCall::Hook(HookCall { id, hook: hook.clone() }))
            }
            _ => None,
        };
        if let Some(listed) = entry.listed.clone() {
            let task = entry.task.as_ref().and_then(|task| self.tasks.get(task).cloned());
            self.out.emit(entry.turn, listed.announce(task));
        }
        match (handler, &request) {
            (Handler::Closure, _) => self.calls.orders.push(HostOrder::Start(id, Box::new(request))),
            (Handler::Client, HostRequest::Policy(_)) => self.ask_about_call(id),
            (Handler::Client, _) if !self.has_client => self.fail_calls_to_client(),
            (Handler::Client, _) => {}
        }
    }

    pub(super) fn reply_to_call(&mut self, id: HostCallId, answer: HostAnswer) -> Result<(), Fault> {
        let Some((entry, listed)) = self.calls.open.get(&id).and_then(|entry| Some((entry, entry.listed.as_ref()?)))
        else {
            return Err(Fault::new(ErrorCode::NotOpen, format!("no call '{id}' is open")));
        };
        let refusal = |why: &str| Err(Fault::new(ErrorCode::BadAnswer, format!("{id} {why}")));
        let command = match (listed, &answer) {
            _ if entry.handler == Handler::Closure => return refusal("is answered by the host's own closure"),
            (OpenCall::Tool(_), HostAnswer::Tool(_)) => CommandKind::ToolReply,
            (OpenCall::Hook(_), HostAnswer::Hook(_)) => CommandKind::HookReply,
            (OpenCall::Tool(_), _) => return refusal("needs a tool_reply"),
            (OpenCall::Hook(_), _) => return refusal("needs a hook_reply"),
        };
        self.out.emit(self.if_running(entry.turn), Ack { call: Some(id), ..Ack::of(command) }.into());
        self.answer_call(id, answer, Resolution::Answered);
        Ok(())
    }

    pub(super) fn call_expired(&mut self, id: HostCallId) {
        self.fail_call(id, "did not answer within its time limit", Resolution::Expired);
    }

    pub(super) fn call_withdrawn(&mut self, key: &str) {
        for id in self.calls.matching(|entry| entry.key == key) {
            self.end_call(id, None, Resolution::BackendClosed);
        }
    }

    pub(super) fn cancel_calls_of_turn(&mut self, turn: TurnRef) {
        self.cancel_calls(|entry| entry.turn == Some(turn));
    }

    pub(super) fn cancel_calls_of_task(&mut self, task: &TaskId) {
        self.cancel_calls(|entry| entry.task.as_ref() == Some(task));
    }

    /// The client will send nothing more.
    pub(super) fn fail_calls_to_client(&mut self) {
        for id in self.calls.matching(|entry| entry.handler == Handler::Client && entry.listed.is_some()) {
            self.fail_call(id, "cannot answer, since the client has finished", Resolution::Dismissed);
        }
    }

    /// The closures are stopped at once, though the calls end only with the closing sequence.
    pub(super) fn abort_closures(&mut self) {
        let running = self.calls.matching(|entry| entry.handler == Handler::Closure);
        self.calls.orders.extend(running.into_iter().map(HostOrder::Abort));
    }

    pub(super) fn end_all_calls(&mut self) {
        for id in self.calls.matching(|_| true) {
            self.end_call(id, None, Resolution::Error);
        }
    }

    /// The person whom the policy has asked has decided.
    pub(super) fn clear_call(&mut self, id: HostCallId, clearance: Clearance) {
        self.end_call(id, Some(HostReply::Policy(clearance)), Resolution::Answered);
    }

    fn cancel_calls(&mut self, wanted: impl Fn(&Entry) -> bool) {
        for id in self.calls.matching(wanted) {
            self.fail_call(id, "was cancelled", Resolution::Cancelled);
        }
    }

    fn fail_call(&mut self, id: HostCallId, why: &str, reason: Resolution) {
        self.answer_call(id, HostAnswer::Failed(why.to_owned()), reason);
    }

    fn answer_call(&mut self, id: HostCallId, answer: HostAnswer, reason: Resolution) {
        let Some(entry) = self.calls.open.get(&id) else {
            return;
        };
        let turn = self.if_running(entry.turn);
        let failure = match &answer {
            HostAnswer::Failed(why) => why.clone(),
            _ => "gave an answer of the wrong kind".to_owned(),
        };
        let reply = match (&entry.kind, answer) {
            (Kind::Tool, HostAnswer::Tool(output)) => HostReply::Tool(output),
            (Kind::Tool, _) => HostReply::Tool(ToolOutput::error(format!("The tool {failure}."))),
            (Kind::Policy(_), HostAnswer::Policy(decision)) => match clearance_for(decision) {
                Some(clearance) => HostReply::Policy(clearance),
                None => return self.ask_about_call(id),
            },
            (Kind::Policy(call), _) => {
                self.warn_of_failure(format!("{} was denied, since the policy {failure}", call.tool), turn, reason);
                HostReply::Policy(Clearance::Deny(format!("The call was not run, since the host's policy {failure}.")))
            }
            (Kind::AfterTool, HostAnswer::Hook(text)) => HostReply::Hook(text.filter(|text| !text.trim().is_empty())),
            (Kind::AfterTool, _) => {
                self.warn_of_failure(format!("the hook after a tool {failure}"), turn, reason);
                HostReply::Hook(None)
            }
            (Kind::Stop, HostAnswer::Hook(text)) => HostReply::Hook(self.judge_stop(turn, Ok(text))),
            (Kind::Stop, _) => HostReply::Hook(self.judge_stop(turn, Err(failure))),
        };
        self.end_call(id, Some(reply), reason);
    }

    fn warn_of_failure(&mut self, text: String, turn: Option<TurnRef>, reason: Resolution) {
        if reason != Resolution::Cancelled {
            self.out.emit(turn, EventKind::Notice(Notice::new(NoticeKind::Warning, text)));
        }
    }

    /// Gives the reason to go on. A turn that stops without the hook's leave is no success.
    fn judge_stop(&mut self, turn: Option<TurnRef>, said: Result<Option<String>, String>) -> Option<String> {
        let limit = self.config.host.max_continuations;
        let running = self.turns.running.as_mut().filter(|running| Some(running.turn) == turn)?;
        running.unfinished = match said {
            Ok(None) => None,
            Ok(Some(reason)) if running.continuations < limit => {
                running.continuations += 1;
                // It stays so if the agent ignores the hook, as one with a bound of its own does.
                running.unfinished = Some(format!("the agent stopped though the hook told it to go on: {reason}"));
                return Some(if reason.trim().is_empty() { "Go on.".to_owned() } else { reason });
            }
            Ok(Some(reason)) => Some(format!("the hook still objects after {limit} continuations: {reason}")),
            Err(failure) => Some(format!("the hook at the stop {failure}")),
        };
        None
    }

    fn ask_about_call(&mut self, id: HostCallId) {
        let Some(Entry { kind: Kind::Policy(call), handler, deadline, task, .. }) = self.calls.open.get_mut(&id) else {
            return;
        };
        *handler = Handler::Client;
        *deadline = None;
        let call = PendingCall { task: task.clone(), ..*call.clone() };
        self.ask_for_policy(id, call);
    }

    fn end_call(&mut self, id: HostCallId, reply: Option<HostReply>, reason: Resolution) {
        let Some(entry) = self.calls.open.remove(&id) else {
            return;
        };
        if entry.handler == Handler::Closure && reason != Resolution::Answered {
            self.calls.orders.push(HostOrder::Abort(id));
        }
        if let Kind::Policy(call) = entry.kind {
            if reason != Resolution::Answered {
                self.close_request_of_call(id, reason);
            }
            if matches!(reply, Some(HostReply::Policy(Clearance::Deny(_)))) && reason != Resolution::Cancelled {
                self.turns.with_running(|running| running.deny(call.tool));
            }
        }
        if let Some(reply) = reply {
            self.out.actions.push(Action::Reply { key: entry.key, reply });
        }
        // The wait for the host was no silence of the agent's.
        self.excuse_silence(self.now);
        if entry.listed.is_some() {
            self.out.emit(self.if_running(entry.turn), EventKind::CallEnd { call: id, reason });
        }
    }

    /// A call can outlive its turn, which no event may then name.
    fn if_running(&self, turn: Option<TurnRef>) -> Option<TurnRef> {
        turn.filter(|turn| self.turns.running_ref() == Some(*turn))
    }
}

/// There is none yet if a person is to decide.
fn clearance_for(decision: PolicyDecision) -> Option<Clearance> {
    Some(match decision {
        PolicyDecision::Allow => Clearance::Allow { input: None, by_person: false },
        PolicyDecision::Rewrite(input) if input.is_object() => {
            Clearance::Allow { input: Some(input), by_person: false }
        }
        PolicyDecision::Rewrite(_) => {
            Clearance::Deny("The call was not run, since the host's policy gave it an input that is no object.".into())
        }
        PolicyDecision::Deny(reason) if reason.trim().is_empty() => {
            Clearance::Deny("The host's policy does not allow this.".into())
        }
        PolicyDecision::Deny(reason) => Clearance::Deny(reason),
        PolicyDecision::Defer => Clearance::Defer,
        PolicyDecision::Ask => return None,
    })
}
