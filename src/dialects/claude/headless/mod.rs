//! Claude Code with `--input-format stream-json`: one process, many turns.
//!
//! Results are not one to a message. A task's ending starts a turn of Claude's own, and a message can be folded
//! into a running turn, so turns are tied to prompts by uuid.

mod control;
mod launch;
mod line;
mod prompts;
mod tasks;
mod turn;

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use serde_json::{Value, json};

pub(super) use self::launch::plan;
use self::{
    line::{ControlRequest, ControlResponse, HookOutput, Kind, Line, RateLimitEvent, Retry, Summary, System},
    tasks::Tasks,
    turn::Turn,
};
use super::{
    content::note_continuation,
    launch::startup_failure,
    notification::{Notification, Origin},
    schedule::Schedule,
};
use crate::{
    dialects::{Dialect, Effects, Exit, Input},
    messages::{Action, Content, ErrorCode, Fault, NoticeKind, Observation, Resolution, TaskId, Ticket, json},
};

/// A login or a key helper gets this many tries. Claude would go on for three minutes.
const TRIES_TO_REFRESH: u32 = 3;

#[derive(Debug, Default)]
struct Headless {
    session_id: String,
    cwd: String,
    project_trusted: bool,
    is_literal: bool,
    has_history: bool,
    key_is_static: bool,

    is_ready: bool,
    /// Whether this Claude says when it starts on a message.
    reports_lifecycle: bool,
    /// The message that Claude has not started on, with its uuid.
    prompt: Option<(Ticket, String)>,
    /// The uuids of messages whose turns were ended before Claude started on them.
    withdrawn: HashSet<String>,
    turn: Option<Turn>,
    tasks: Tasks,
    schedule: Schedule,
    /// The tool and its input, by the id of the request.
    requests: HashMap<String, (String, Value)>,
    /// Each turn lists them again, and the client is told once.
    failed_servers: HashSet<String>,
    total_cost: Option<f64>,
    last_request_id: u64,
}

impl Dialect for Headless {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => control::initialize(effects),
            Input::Line(line) => {
                if let Err(error) = json::read(line, |line| self.line(line, effects)) {
                    effects.notice(NoticeKind::UnreadableLine, format!("a line from claude: {error}"));
                }
            }
            Input::Exited(exit) => effects.observe(Observation::Failed(self.exited(exit))),
            _ => {}
        }
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => self.deliver(ticket, prompt, effects),
            Action::Withdraw => self.withdraw(effects),
            Action::Interrupt { .. } => self.interrupt(effects),
            Action::Resolve { key, decision } => self.resolve(key, decision, effects),
            Action::StopTask(TaskId(id)) => self.request(json!({ "subtype": "stop_task", "task_id": id }), effects),
        }
    }
}

impl Headless {
    fn line(&mut self, bytes: &[u8], effects: &mut Effects) -> serde_json::Result<()> {
        let line = Line::parse(bytes)?;
        if self.prompt.as_ref().is_some_and(|(_, uuid)| line.user_message_uuids.contains(uuid)) {
            self.accept(effects);
        }
        line.user_message_uuids.iter().for_each(|uuid| self.stop_if_withdrawn(uuid, effects));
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
                let ControlRequest { request_id: key, .. } = serde_json::from_slice(bytes)?;
                self.requests.remove(&key);
                effects.observe(Observation::InputClosed { key, reason: Resolution::BackendClosed });
            }
            Kind::RateLimitEvent => {
                let RateLimitEvent { rate_limit_info } = serde_json::from_slice(bytes)?;
                if let Some(turn) = self.turn.as_mut().filter(|_| rate_limit_info.status == "rejected") {
                    turn.resets_at = rate_limit_info.resets_at;
                }
            }
            Kind::Other => {}
        }
        Ok(())
    }

    fn message(&mut self, line: Line<'_>, effects: &mut Effects) {
        let (message, is_subagents) = (line.message.unwrap_or_default(), line.parent_tool_use_id.is_some());
        if matches!(line.origin, Some(Origin::TaskNotification)) {
            let heard = Notification::parse(message.content.first_text());
            return heard.into_iter().for_each(|notification| self.tasks.heard(&notification.task, effects));
        }
        if line.is_synthetic && !is_subagents {
            note_continuation(message.content.first_text(), effects);
        }
        if line.kind == Kind::Assistant && !is_subagents {
            self.open_turn(effects);
            match &mut self.turn {
                // Claude's own words for the error, which the result repeats.
                Some(turn) if line.is_api_error_message => {
                    turn.error_kind = line.error.and_then(|kind| serde_json::from_str(kind.get()).ok());
                    return;
                }
                Some(turn) if line.local_command_outcome.is_some_and(|outcome| outcome.is_failure()) => {
                    turn.command_error = Some(message.content.first_text().to_owned());
                }
                Some(turn) if !message.is_synthetic() => {
                    turn.count(&message, effects);
                    message.model.clone().into_iter().for_each(|model| effects.observe(Observation::Model(model)));
                }
                _ => {}
            }
        }
        for content in message.content.into_content() {
            match &content {
                Content::ToolUse(call) => self.tasks.called(call),
                Content::ToolResult(result) => {
                    let tool = self.tasks.returned(&result.tool_use_id).unwrap_or_default();
                    self.schedule.tool_returned(&tool, result, line.tool_use_result, effects);
                }
                _ if line.kind == Kind::User => continue,
                _ => {}
            }
            effects.observe(if is_subagents { Observation::Activity } else { Observation::Content(content) });
        }
    }

    fn system(&mut self, news: System, effects: &mut Effects) {
        match news {
            System::Init { session_id, mcp_servers } => {
                self.open_turn(effects);
                for server in mcp_servers.into_iter().filter(|server| server.status == "failed") {
                    if self.failed_servers.insert(server.name.clone()) {
                        effects
                            .notice(NoticeKind::Warning, format!("the MCP server '{}' failed to start", server.name));
                    }
                }
                if let Some(id) = session_id.filter(|id| *id != self.session_id) {
                    self.session_id.clone_from(&id);
                    effects.observe(Observation::SessionChanged(id));
                }
            }
            System::ApiRetry(retry) => self.retry(&retry, effects),
            System::ModelFallback { original_model, fallback_model } => {
                let [from, to] = [original_model, fallback_model].map(Option::unwrap_or_default);
                effects.notice(NoticeKind::ModelFallback, format!("{from} gave no answer, so {to} is tried"));
            }
            System::CompactBoundary { compact_metadata } if compact_metadata["trigger"] != "manual" => {
                effects.notice(NoticeKind::Compacted, "Claude compacted the conversation");
            }
            System::Informational { content, prevent_continuation: true, .. } => {
                self.turn.iter_mut().for_each(|turn| turn.blocked = Some(content.first_text().to_owned()));
            }
            System::Informational { content, level: Some(level), .. } if level == "warning" => {
                effects.notice(NoticeKind::Warning, content.first_text());
            }
            System::Status { permission_mode: Some(mode), .. } => effects.observe(Observation::PermissionMode(mode)),
            System::Status { compact_error: error @ Some(_), .. } => {
                self.turn.iter_mut().for_each(|turn| turn.command_error.clone_from(&error));
            }
            System::HookResponse { stdout } => {
                if let Some(turn) = &mut self.turn
                    && let Ok(HookOutput { r#continue: false, stop_reason }) = json::parse(stdout.as_bytes())
                {
                    turn.stop_reason = stop_reason;
                }
                effects.observe(Observation::Activity);
            }
            System::SessionStateChanged { state } if state == "idle" => self.tasks.all_heard(effects),
            System::TaskStarted(news) => self.tasks.started(news, effects),
            System::TaskUpdated(news) if news.patch["is_backgrounded"] == true => {
                self.tasks.backgrounded(&news.task_id, effects)
            }
            System::TaskNotification(news) => {
                self.turn.iter_mut().for_each(|turn| turn.fork_failed |= news.is_failed_fork());
                self.tasks.ended(news, effects);
            }
            System::BackgroundTasksChanged { tasks, waiting_task_ids } => {
                let listed = || tasks.iter().map(|task| &task.task_id).chain(&waiting_task_ids);
                self.tasks.listed(|id| listed().any(|listed| listed == id), effects);
            }
            _ => effects.observe(Observation::Activity),
        }
    }

    fn retry(&mut self, retry: &Retry, effects: &mut Effects) {
        let Retry { attempt, max_retries, error_status, error } = retry;
        let is_hopeless = *error_status == Some(401) && (self.key_is_static || *attempt >= TRIES_TO_REFRESH);
        if let Some(turn) = self.turn.as_mut().filter(|turn| is_hopeless && !turn.is_interrupted) {
            turn.is_rejected = true;
            return self.interrupt(effects);
        }
        let status = error_status.map(|status| format!(" ({status})")).unwrap_or_default();
        effects.notice(NoticeKind::Retry, format!("{error}{status}; retry {attempt} of {max_retries}"));
    }

    fn result(&mut self, line: &Line<'_>, summary: Summary, effects: &mut Effects) {
        let earlier_cost =
            std::mem::replace(&mut self.total_cost, summary.total_cost_usd).or((!self.has_history).then_some(0.0));
        // A start-up failure has a result too, and its exit says the same.
        if !self.is_ready {
            return;
        }
        let is_anonymous = line.origin.is_none() && line.user_message_uuids.is_empty();
        if is_anonymous && !self.reports_lifecycle {
            self.accept(effects);
        }
        let is_anothers = |turn: &Turn| {
            !is_anonymous && turn.uuid.as_ref().is_some_and(|uuid| !line.user_message_uuids.contains(uuid))
        };
        if let Some(turn) = self.turn.take_if(|turn| !is_anothers(turn)) {
            turn.end(summary, earlier_cost, effects);
        }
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
