//! Codex's calls to the host: its tools come as requests of the server's, and its policy and hooks through the helper.

mod payload;
pub(in crate::dialects::codex) mod tools;
mod wiring;

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

pub(super) use self::wiring::{OUR_MARK, Wiring};
use self::{
    payload::{NO_OPINION, Payload},
    tools::ToolCallParams,
};
use super::{
    incoming::RpcMessage,
    outgoing::{ClientRequest, Purpose, Rpc},
    requests::{self, RequestMethod},
    threads::{Consent, Threads},
};
use crate::{
    dialects::{Call, CallId, Effect, Effects, Options, codex::declared_hooks::Event},
    messages::{
        Clearance, FinishedCall, Hook, HostCall, HostOptions, HostReply, HostRequest, NoticeKind, Observation,
        PendingCall, Stopping, ToolAction, ToolOutput, ToolUse,
    },
};

const CANNOT_REWRITE: &str = "The call was not run, since Codex would have ignored the host's change to it.";
const SHELL_PRINTS: &str = "That happens when the shell prints something as it starts, as from .zshenv or BASH_ENV.";

#[derive(Default)]
pub(super) struct HostCalls {
    host: HostOptions,
    cwd: PathBuf,
    /// The calls that the tracker has been told of, by key.
    open: BTreeMap<String, OpenHostCall>,
    /// Hooks that have overtaken the line which announces their turn.
    early: Vec<(CallId, Payload)>,
}

struct OpenHostCall {
    thread: String,
    caller: Caller,
    /// A reply would overtake an interrupt and give the model one more step, so it waits for the turn's end.
    held_reply: Option<HostReply>,
}

enum Caller {
    Server(Box<ServerCall>),
    Hook(CallId, Box<Payload>),
}

/// A call of one of the host's tools.
struct ServerCall {
    /// The id of the server's request.
    request: Value,
    call: ToolUse,
    /// The tool's error, while the hook after a tool is asked about it. Codex runs no hook after a tool that fails.
    failure: Option<ToolOutput>,
}

fn key_of_hook(CallId(id): CallId) -> String {
    format!("hook {id}")
}

fn answer_hook(id: CallId, reply: impl Into<String>, effects: &mut Effects) {
    effects.request(Effect::Reply(id, Some(reply.into())));
}

/// Lets a hook after a tool go on, whose text has been put into the conversation in place of a reply.
pub(super) fn text_added(id: CallId, response: &RpcMessage<'_>, effects: &mut Effects) {
    if let Some(error) = &response.error {
        let text = format!("codex did not take the text of the hook after a tool: {}", error.message);
        effects.notice(NoticeKind::Warning, format!("{text}. {SHELL_PRINTS}"));
    }
    answer_hook(id, NO_OPINION, effects);
}

impl HostCalls {
    pub(super) fn new(options: &Options) -> Self {
        Self { host: options.host.clone(), cwd: options.cwd.clone().unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn tool_called(
        &mut self,
        id: &Value,
        request: &RpcMessage<'_>,
        threads: &Threads,
        effects: &mut Effects,
    ) {
        let params = match request.whole_params().and_then(ToolCallParams::deserialize) {
            Ok(params) => params,
            Err(error) => {
                effects.notice(NoticeKind::UnreadableLine, format!("refused a tool call from codex: {error}"));
                return requests::decline(id, RequestMethod::DynamicTool, effects);
            }
        };
        let ToolCallParams { thread_id, call_id, tool, arguments } = params;
        let call = ToolUse::new(&call_id, &tool, arguments.clone(), ToolAction::Host);
        let caller = Caller::Server(Box::new(ServerCall { request: id.clone(), call, failure: None }));
        let request = HostRequest::Tool { name: tool, input: arguments, tool_use_id: Some(call_id) };
        self.ask(format!("tool {id}"), thread_id, caller, request, threads, effects);
    }

    /// The call is passed on by the next [`advance`](Self::advance).
    pub(super) fn hook_called(&mut self, id: CallId, call: &Call, effects: &mut Effects) {
        let Call::Hook { payload } = call else {
            return effects.request(Effect::Reply(id, None));
        };
        match Payload::parse(payload) {
            Ok(payload) => self.early.push((id, payload)),
            Err(error) => {
                effects.notice(NoticeKind::UnreadableLine, format!("refused a hook's call from codex: {error}"));
                effects.request(Effect::Reply(id, None));
            }
        }
    }

    pub(super) fn hook_ended(&mut self, id: CallId, effects: &mut Effects) {
        self.early.retain(|(early, _)| *early != id);
        let key = key_of_hook(id);
        if self.open.remove(&key).is_some() {
            effects.observe(Observation::HostCallWithdrawn(key));
        }
    }

    /// Codex never takes a tool's request back. It only completes the item.
    pub(super) fn item_completed(&mut self, id: &Value, effects: &mut Effects) {
        let is_its_call =
            |call: &OpenHostCall| matches!(&call.caller, Caller::Server(it) if *id == it.call.tool_use_id);
        for (key, _) in self.open.extract_if(.., |_, call| is_its_call(call)) {
            effects.observe(Observation::HostCallWithdrawn(key));
        }
    }

    pub(super) fn reply(&mut self, key: &str, reply: HostReply) {
        if let Some(call) = self.open.get_mut(key) {
            call.held_reply = Some(reply);
        }
    }

    /// Passes on the calls and the replies that need not wait any more.
    pub(super) fn advance(
        &mut self,
        is_turn_starting: bool,
        threads: &mut Threads,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) {
        for (id, payload) in std::mem::take(&mut self.early) {
            match &payload.agent_id {
                Some(subagent) if !threads.knows_subagent(subagent) => self.early.push((id, payload)),
                None if is_turn_starting => self.early.push((id, payload)),
                _ => self.pass_hook_on(id, payload, threads, effects),
            }
        }
        let is_due = |call: &OpenHostCall| call.held_reply.is_some() && !threads.is_interrupted(&call.thread);
        for (_, call) in Vec::from_iter(self.open.extract_if(.., |_, call| is_due(call))) {
            self.deliver(call, threads, rpc, effects);
        }
    }

    fn pass_hook_on(&mut self, id: CallId, mut payload: Payload, threads: &mut Threads, effects: &mut Effects) {
        if let Some(reply) = payload.users_reply.as_ref().filter(|_| payload.users_rewrite().is_none()) {
            return answer_hook(id, reply.to_string(), effects);
        }
        let thread = payload.agent_id.clone().unwrap_or_else(|| threads.root.clone());
        let mut call = PendingCall::new(payload.call(&self.host), payload.cwd.clone());
        call.task = threads.task_of(&thread);
        let request = match payload.hook_event_name {
            Event::PreToolUse => {
                threads.call_pending(&thread, payload.call(&self.host));
                HostRequest::Policy(call)
            }
            Event::PostToolUse => {
                let output = payload.take_output();
                threads.call_returned(&payload.tool_use_id, &output);
                if self.host.after_tool.is_none() {
                    return answer_hook(id, NO_OPINION, effects);
                }
                HostRequest::Hook(Hook::AfterTool(Box::new(FinishedCall::new(call, output))))
            }
            Event::UserPromptSubmit | Event::SubagentStart => return answer_hook(id, NO_OPINION, effects),
            Event::Stop if call.task.is_some() => return answer_hook(id, NO_OPINION, effects),
            Event::Stop => {
                HostRequest::Hook(Hook::Stop(Stopping::new(payload.last_assistant_message.take().unwrap_or_default())))
            }
        };
        self.ask(key_of_hook(id), thread, Caller::Hook(id, Box::new(payload)), request, threads, effects);
    }

    fn ask(
        &mut self,
        key: String,
        thread: String,
        caller: Caller,
        request: HostRequest,
        threads: &Threads,
        effects: &mut Effects,
    ) {
        let call = HostCall { task: threads.task_of(&thread), ..HostCall::new(&key, request) };
        self.open.insert(key, OpenHostCall { thread, caller, held_reply: None });
        effects.observe(Observation::HostCalled(Box::new(call)));
    }

    fn deliver(&mut self, call: OpenHostCall, threads: &mut Threads, rpc: &mut Rpc, effects: &mut Effects) {
        match (call.caller, call.held_reply) {
            (Caller::Server(server), reply) => self.answer_server(server, reply, call.thread, threads, effects),
            (Caller::Hook(id, payload), Some(HostReply::Policy(clearance))) => {
                let reply = self.clear(&payload, clearance, threads, effects);
                answer_hook(id, reply, effects);
            }
            (Caller::Hook(id, payload), Some(HostReply::Hook(text))) => {
                let reply = match (payload.hook_event_name, text) {
                    (Event::Stop, None) => {
                        threads.stop_allowed();
                        NO_OPINION.to_owned()
                    }
                    (_, None) => NO_OPINION.to_owned(),
                    (Event::Stop, Some(reason)) => payload::objection(&reason),
                    (_, Some(text)) if !threads.reads_hook_replies => {
                        return rpc.send(ClientRequest::instruct(&call.thread, &text), Purpose::HookText(id), effects);
                    }
                    (_, Some(text)) => payload::context(&text),
                };
                answer_hook(id, reply, effects);
            }
            (Caller::Hook(id, _), _) => effects.request(Effect::Reply(id, None)),
        }
    }

    fn answer_server(
        &mut self,
        mut server: Box<ServerCall>,
        reply: Option<HostReply>,
        thread: String,
        threads: &Threads,
        effects: &mut Effects,
    ) {
        match (reply, server.failure.take()) {
            (Some(HostReply::Tool(output)), _) if output.is_error && self.host.after_tool.is_some() => {
                let mut call = PendingCall::new(server.call.clone(), self.cwd.clone());
                call.task = threads.task_of(&thread);
                let request =
                    HostRequest::Hook(Hook::AfterTool(Box::new(FinishedCall::new(call, output.text.clone()))));
                server.failure = Some(output);
                self.ask(
                    format!("after tool {}", server.request),
                    thread,
                    Caller::Server(server),
                    request,
                    threads,
                    effects,
                );
            }
            (Some(HostReply::Hook(Some(context))), Some(mut output)) => {
                output.text += &format!("\n\n{context}");
                requests::reply(&server.request, tools::result(output), effects);
            }
            (Some(HostReply::Tool(output)), _) | (_, Some(output)) => {
                requests::reply(&server.request, tools::result(output), effects);
            }
            (_, None) => requests::decline(&server.request, RequestMethod::DynamicTool, effects),
        }
    }

    /// Records the clearance, and gives the hook's reply.
    fn clear(&self, payload: &Payload, clearance: Clearance, threads: &mut Threads, effects: &mut Effects) -> String {
        let consent = match &clearance {
            Clearance::Deny(reason) => {
                threads.call_denied(payload.call(&self.host), reason, effects);
                return payload::objection(reason);
            }
            Clearance::Allow { input: Some(_), .. } if !threads.reads_hook_replies => {
                let reason = format!("{CANNOT_REWRITE} {SHELL_PRINTS}");
                effects.notice(NoticeKind::Warning, &reason);
                effects.observe(Observation::Denied(payload.call(&self.host).tool));
                return self.clear(payload, Clearance::Deny(reason), threads, effects);
            }
            Clearance::Allow { by_person: true, .. } => Consent::OfPerson,
            Clearance::Allow { by_person: false, .. } => Consent::OfPolicy,
            Clearance::Defer => Consent::None,
        };
        if let Clearance::Allow { input: Some(input), .. } = clearance {
            let reply = payload::rewrite(&input);
            threads.call_cleared(payload.call_with(input, &self.host), consent);
            return reply;
        }
        threads.call_cleared(payload.call(&self.host), consent);
        payload.users_reply.as_ref().map_or_else(|| NO_OPINION.to_owned(), Value::to_string)
    }
}
