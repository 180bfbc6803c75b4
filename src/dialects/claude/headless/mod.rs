//! Claude Code with `--input-format stream-json`: one process, many turns.
//!
//! Results are not one to a message. A task's ending starts a turn of Claude's own, and a message can be folded
//! into a running turn, so turns are tied to prompts by uuid.

mod approvals;
mod callbacks;
mod catalog;
mod configure;
mod control;
mod control_lines;
mod goal;
mod handshake;
mod hooks;
mod host_tools;
mod launch;
mod line;
mod messages;
mod policy;
mod prompts;
mod result_line;
mod results;
mod rewrites;
#[cfg(all(test, feature = "testkit"))]
mod sdk_types_tests;
mod steers;
mod subfolders;
mod system;
mod tasks;
mod turn;
mod turn_schema;
mod values;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    time::Instant,
};

use serde_json::{Value, json};

use self::{
    approvals::AskedCall,
    catalog::Listings,
    configure::Change,
    control::Purpose,
    control_lines::{ControlRequest, ControlResponse},
    goal::Goal,
    hooks::Hooks,
    line::{Kind, Line, RateLimitEvent},
    policy::Policy,
    prompts::SentPrompt,
    results::HeldLines,
    rewrites::Rewrites,
    steers::SentSteer,
    subfolders::Subfolders,
    tasks::Tasks,
    turn::HeadlessTurn,
    values::{CallbackEvent, LimitStatus},
};
pub(super) use self::{
    host_tools::{HOST_SERVER, name_is_taken},
    launch::plan,
};
use super::{launch::startup_failure, schedule::Schedule, tools::Tools};
use crate::{
    dialects::{Dialect, Effects, Exit, Input, pending_requests::PendingRequests},
    messages::{Action, Content, ErrorCode, Fault, HostOptions, NoticeKind, Observation, Prompt, TaskId, Ticket, json},
};

#[derive(Debug, Default)]
struct Headless {
    session_id: String,
    /// The folder that holds the conversation's transcript.
    transcripts: PathBuf,
    project_trusted: bool,
    is_literal: bool,
    has_history: bool,
    key_is_static: bool,
    has_session_schema: bool,
    began_in_auto_mode: bool,
    host: HostOptions,

    is_ready: bool,
    missing_proofs: Vec<handshake::Proof>,
    /// The first prompt, while it waits for the handshake's proofs.
    held_prompt: Option<(Ticket, Prompt)>,
    /// Whether this Claude says when it starts on a message.
    reports_lifecycle: bool,
    prompt: Option<SentPrompt>,
    /// The uuids of messages whose turns were ended before Claude started on them.
    withdrawn: HashSet<String>,
    steers: Vec<SentSteer>,
    turn: Option<HeadlessTurn>,
    tools: Tools,
    tasks: Tasks,
    hooks: Hooks,
    goal: Goal,
    held: Option<HeldLines>,
    /// Whether Claude's last word on its state is that it is running.
    is_running: bool,
    /// What the tracker was last told.
    is_busy: bool,
    schedule: Schedule,
    /// The calls that wait for a person, by the id of the request.
    requests: HashMap<String, AskedCall>,
    /// The JSON-RPC ids of the calls that wait for the host's tools, by the id of the request.
    host_tool_calls: HashMap<String, Value>,
    /// Our hooks that wait for the host's, by the id of the request.
    callbacks: HashMap<String, CallbackEvent>,
    /// The tasks of the subagents' open calls, by the calls' ids. An MCP message does not say who calls.
    subagent_calls: HashMap<String, TaskId>,
    policy: Policy,
    subfolders: Option<Subfolders>,
    rewrites: Rewrites,
    /// Whether our hook at the stop is declared, which a turn's schema needs.
    has_stop_hook: bool,
    change: Option<Change>,
    /// Present if the client wants a catalog.
    listings: Option<Listings>,
    /// Each turn lists them again, and the client is told once.
    failed_servers: HashSet<String>,
    total_cost: Option<f64>,
    /// Our control requests that Claude has yet to answer.
    pending_requests: PendingRequests<Purpose>,
}

impl Dialect for Headless {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => self.initialize(effects),
            Input::Line(line) => self.read(line, now, effects),
            Input::Snapshot(transcript) => self.goal.read(transcript),
            Input::Found(bytes) => subfolders::looked(bytes, effects),
            Input::Timeout => self.stop_waiting(now, effects),
            Input::Exited(exit) => {
                self.stop_waiting(now, effects);
                return effects.observe(Observation::Failed(self.exited(exit)));
            }
            _ => {}
        }
        self.release(now, effects);
        if self.is_ready && self.turn.is_none() {
            self.hooks.count(&mut self.tasks, effects);
        }
        self.report_busy(effects);
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => self.deliver(ticket, prompt, effects),
            Action::Withdraw => self.withdraw(effects),
            Action::Interrupt { .. } => self.interrupt(effects),
            Action::Resolve { key, decision } => self.resolve(key, decision, effects),
            Action::Steer { ticket, text, .. } => self.steer(ticket, text, effects),
            Action::Configure(change) => self.configure(change, effects),
            Action::Reply { key, reply } => self.host_replied(&key, reply, effects),
            Action::StopTask(TaskId(id)) => {
                self.tasks.stop_requested(&id);
                self.request(Purpose::Order, json!({ "subtype": "stop_task", "task_id": id }), effects);
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.held.as_ref().map(|held| held.until)
    }
}

impl Headless {
    fn read(&mut self, line: &[u8], now: Instant, effects: &mut Effects) {
        if let Err(error) = json::read(line, |line| self.line(line, now, effects)) {
            effects.notice(NoticeKind::UnreadableLine, format!("a line from claude: {error}"));
        }
    }

    /// Tells the tracker whether Claude is on its way to being ready, or to a turn.
    fn report_busy(&mut self, effects: &mut Effects) {
        let is_busy = match self.is_ready {
            false => self.hooks.any_running(),
            // Claude is also running while any subagent is.
            true => self.is_running && self.turn.is_none() && !self.tasks.has_subagent(),
        };
        if std::mem::replace(&mut self.is_busy, is_busy) != is_busy {
            effects.observe(Observation::Busy(is_busy));
        }
    }

    fn line(&mut self, bytes: &[u8], now: Instant, effects: &mut Effects) -> serde_json::Result<()> {
        let line = Line::parse(bytes)?;
        if self.hold(line.kind, bytes, now, effects) {
            return Ok(());
        }
        if self.prompt.as_ref().is_some_and(|prompt| line.user_message_uuids.contains(&prompt.uuid)) {
            self.accept(effects);
        }
        for uuid in &line.user_message_uuids {
            self.stop_if_withdrawn(uuid, effects);
            self.message_taken(uuid, effects);
        }
        match line.kind {
            Kind::StreamEvent => {
                let delta = line.event.delta;
                let piece = delta.text.map(Content::TextDelta).or(delta.thinking.map(Content::ThinkingDelta));
                effects.observe(
                    piece
                        .filter(|_| line.parent_tool_use_id.is_none())
                        .map_or(Observation::Activity, Observation::Content),
                );
            }
            Kind::Assistant | Kind::User => self.message(line, effects),
            Kind::System => self.system(serde_json::from_slice(bytes)?, effects),
            Kind::Result => self.result(&line, serde_json::from_slice(bytes)?, effects),
            Kind::CommandLifecycle => self.lifecycle(&serde_json::from_slice(bytes)?, effects),
            Kind::ControlRequest => self.asked(serde_json::from_slice(bytes)?, effects),
            Kind::ControlResponse => self.answered(serde_json::from_slice::<ControlResponse>(bytes)?.response, effects),
            Kind::ControlCancelRequest => {
                let ControlRequest { request_id, .. } = serde_json::from_slice(bytes)?;
                self.request_cancelled(request_id, effects);
            }
            Kind::RateLimitEvent => {
                let RateLimitEvent { rate_limit_info } = serde_json::from_slice(bytes)?;
                if let Some(turn) =
                    self.turn.as_mut().filter(|_| rate_limit_info.status.parse() == Ok(LimitStatus::Rejected))
                {
                    turn.resets_at = rate_limit_info.resets_at;
                }
            }
            Kind::Other => {}
        }
        Ok(())
    }

    fn exited(&self, exit: &Exit) -> Fault {
        match (self.is_ready, exit.stderr.as_str()) {
            (false, said) => startup_failure(exit, said),
            (true, "") => Fault::new(ErrorCode::AgentExited, format!("inner claude exited ({})", exit.status)),
            (true, said) => {
                Fault::new(ErrorCode::AgentExited, format!("inner claude exited ({}): {said}", exit.status))
            }
        }
    }
}
