//! The dialect: the client's side of the protocol, as a state machine.

mod approvals;
mod call;
mod endings;
mod host_tools;
mod opening;
mod tasks;
#[cfg(test)]
mod tests;
mod tools;
mod turn;
mod updates;
mod usage;

use std::{collections::HashMap, time::Instant};

use serde_json::{Value, value::RawValue};

pub(super) use self::opening::{HostedModels, Setup};
use self::{
    approvals::OpenRequest,
    opening::Opening,
    tasks::{LIST_REQUEST, Tasks},
    turn::Turn,
    usage::Totals,
};
use super::{
    profile::{Profile, WokenTurns},
    protocol::{Message, RpcError, error_line, payload, request_line},
    task_list::TaskSource,
};
use crate::{
    dialects::{CallId, Dialect, Effects, Exit, Input, pending_requests::PendingRequests},
    messages::{Action, ErrorCode, Fault, NoticeKind, Observation, Prompt, Ticket, json},
};

pub(super) struct Client {
    profile: &'static Profile,
    setup: Setup,
    requests: PendingRequests<Purpose>,
    opening: Opening,
    /// It is empty until the agent has named the conversation.
    session_id: String,
    is_ready: bool,
    /// A prompt that the agent cannot take yet.
    held: Option<(Ticket, Prompt)>,
    turn: Option<Turn>,
    /// What the agent has said since its turn ended, while that ending waits for a look at the tasks.
    held_lines: Vec<Vec<u8>>,
    tasks: Tasks,
    /// Whether an update outside a turn can be the start of one. It cannot before a prompt, nor after a cancel.
    may_wake: bool,
    /// The calls that the last turn left open. The agent may still report on them.
    ended_calls: Vec<String>,
    /// The agent's requests that wait for a person, by the text of their ids.
    open_requests: HashMap<String, OpenRequest>,
    /// The JSON-RPC id of each open call of one of the host's tools.
    host_calls: HashMap<CallId, Value>,
    totals: Totals,
    /// The names of the agent's slash commands.
    commands: Vec<String>,
}

/// What a request of ours is for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Purpose {
    Initialize,
    Open,
    /// It changes the setting that the text describes.
    Set(String),
    Prompt,
}

/// The response to a request of ours.
type Response<'a> = Result<Option<&'a RawValue>, RpcError>;

impl Client {
    pub(super) fn new(profile: &'static Profile, setup: Setup) -> Self {
        Self {
            profile,
            totals: Totals::new(setup.resumed.is_none()),
            setup,
            requests: PendingRequests::default(),
            opening: Opening::default(),
            session_id: String::new(),
            is_ready: false,
            held: None,
            turn: None,
            held_lines: Vec::new(),
            tasks: Tasks::default(),
            may_wake: false,
            ended_calls: Vec::new(),
            commands: Vec::new(),
            open_requests: HashMap::new(),
            host_calls: HashMap::new(),
        }
    }

    fn request(&mut self, purpose: Purpose, method: &str, params: &Value, effects: &mut Effects) {
        effects.write(request_line(self.requests.add(purpose), method, params));
    }

    fn line(&mut self, line: &[u8], now: Instant, effects: &mut Effects) {
        if line.trim_ascii().is_empty() {
            return;
        }
        if let Err(error) = json::read(line, |line| self.message(line, now, effects)) {
            let text = format!("a line from {} could not be read: {error}", self.profile.name);
            effects.notice(NoticeKind::UnreadableLine, text);
        }
    }

    fn message(&mut self, line: &[u8], now: Instant, effects: &mut Effects) -> serde_json::Result<()> {
        let Message { id, method, params, result, error } = serde_json::from_slice(line)?;
        let Some(method) = method else {
            if let TaskSource::Method { read, .. } = self.profile.tasks
                && id == Some(LIST_REQUEST.into())
            {
                self.list_answered(result.and_then(|list| read(list.get().as_bytes())), now, effects);
                return Ok(());
            }
            let response = error.map_or(Ok(result), Err);
            match id.and_then(|id| self.requests.take(id.as_u64()?)) {
                Some(Purpose::Prompt) => self.prompt_answered(response, effects),
                Some(purpose) => self.opening_answered(purpose, response, effects),
                None => {}
            }
            return Ok(());
        };
        if self.turn.as_ref().is_some_and(|turn| turn.ending.is_some()) {
            self.held_lines.push(line.to_vec());
            return Ok(());
        }
        match (method.as_str(), id, self.profile.woken_turns) {
            ("session/update", None, _) => self.update(payload(params)?, now, effects),
            ("session/request_permission", Some(id), _) => self.permission_requested(id, params, now, effects),
            ("$/cancel_request", None, _) => self.request_withdrawn(&payload::<Value>(params)?["requestId"], effects),
            (method, id, WokenTurns::Bracketed { start, .. }) if method == start => {
                self.wake_announced(id, &payload(params).unwrap_or_default(), now, effects)
            }
            (method, None, WokenTurns::Bracketed { end, .. }) if method == end => self.wake_ended(params, effects),
            (_, Some(id), _) => {
                effects.write(error_line(&id, &RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found")));
            }
            (_, None, _) => {}
        }
        Ok(())
    }

    fn exited(&mut self, exit: &Exit, effects: &mut Effects) {
        // The turn has ended, whatever became of the look.
        if let Some(ending) = self.turn.as_mut().and_then(|turn| turn.ending.take()) {
            self.report_ending(ending, effects);
        }
        self.close_output(effects);
        let code = if self.is_ready { ErrorCode::AgentExited } else { ErrorCode::Startup };
        let mut message = format!("{} exited ({})", self.profile.name, exit.status);
        if !exit.stderr.trim().is_empty() {
            message = format!("{message}: {}", exit.stderr.trim());
        }
        effects.observe(Observation::Failed(Fault::new(code, message)));
    }
}

impl Dialect for Client {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => self.initialize(effects),
            Input::Line(line) => self.line(line, now, effects),
            Input::Snapshot(log) => self.log_read(log, now, effects),
            Input::Processes(shells) => self.shells_found(shells, now, effects),
            Input::Call(id, call) => self.relayed(id, call, effects),
            Input::CallEnded { id, .. } => self.relay_ended(id, effects),
            Input::Timeout => self.timeout(now, effects),
            Input::Exited(exit) => return self.exited(exit, effects),
            Input::Terminal(_) | Input::Found(_) => {}
        }
        self.send_held_prompt(now, effects);
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => self.held = Some((ticket, prompt)),
            Action::Withdraw => self.held = None,
            Action::Interrupt { .. } => self.interrupt(now, effects),
            Action::Resolve { key, decision } => self.resolve(&key, decision, effects),
            Action::Reply { key, reply } => self.host_replied(&key, reply, effects),
            // The provider lists no feature that leads to these.
            Action::StopTask(_) | Action::Steer { .. } | Action::Configure(_) => {}
        }
        self.send_held_prompt(now, effects);
    }

    fn deadline(&self) -> Option<Instant> {
        self.turn.as_ref().and_then(Turn::deadline).into_iter().chain(self.tasks.next_look).min()
    }
}

/// An error in words. Some agents give the reason only in its `data`.
fn describe(error: &RpcError) -> String {
    let details = error.data["details"].as_str().or(error.data["message"].as_str()).or(error.data.as_str());
    match details.filter(|details| !error.message.contains(details)) {
        Some(details) => format!("{}: {details}", error.message),
        None => error.message.clone(),
    }
}
