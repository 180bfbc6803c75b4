//! Claude Code with `--input-format stream-json`: one process, many turns.
//!
//! Results are not one to a message. A task's ending starts a turn of Claude's own, and a message can be folded
//! into a running turn, so turns are tied to prompts by uuid.

mod control;
mod goal;
mod hooks;
mod launch;
mod line;
mod prompts;
mod results;
#[cfg(all(test, feature = "testkit"))]
mod sdk_types;
mod tasks;
mod turn;
mod values;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    time::Instant,
};

use serde_json::{Value, json};

pub(super) use self::launch::plan;
use self::{
    goal::Goal,
    hooks::Hooks,
    line::{ControlRequest, ControlResponse, HookOutput, Kind, Line, RateLimitEvent, Retry, System},
    results::HeldLines,
    tasks::Tasks,
    turn::Turn,
    values::{LimitStatus, SessionState},
};
use super::{
    api_error::ApiError,
    command_output::Output,
    content::note_continuation,
    launch::startup_failure,
    notification::{Notification, Origin},
    schedule::Schedule,
};
use crate::{
    dialects::{Dialect, Effects, Exit, Input},
    messages::{
        Action, Basis, Content, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Resolution, TaskId, Ticket,
        json,
    },
};

/// A login or a key helper gets this many tries. Claude would go on for three minutes.
const TRIES_TO_REFRESH: u32 = 3;

#[derive(Debug, Default)]
struct Headless {
    session_id: String,
    cwd: String,
    /// The folder that holds the conversation's transcript.
    transcripts: PathBuf,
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
    hooks: Hooks,
    goal: Goal,
    held: Option<HeldLines>,
    /// Whether Claude's last word on its state is that it is running.
    is_running: bool,
    /// What the tracker was last told.
    is_busy: bool,
    schedule: Schedule,
    /// The tool and its input, by the id of the request.
    requests: HashMap<String, (String, Value)>,
    /// Each turn lists them again, and the client is told once.
    failed_servers: HashSet<String>,
    total_cost: Option<f64>,
    last_request_id: u64,
}

impl Dialect for Headless {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => control::initialize(effects),
            Input::Line(line) => self.read(line, now, effects),
            Input::Snapshot(transcript) => self.goal.read(transcript),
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
            Action::StopTask(TaskId(id)) => {
                self.tasks.stop_requested(&id);
                self.request(json!({ "subtype": "stop_task", "task_id": id }), effects);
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
            let printed = message.content.first_text();
            let command = line.local_command_run.as_deref();
            if command.is_some_and(|run| run["command"] == "goal") {
                self.goal.command_printed(printed);
            }
            let has_failed = line.local_command_outcome.is_some_and(|outcome| outcome.is_failure())
                || command.is_some_and(|run| is_complaint(run, printed));
            match &mut self.turn {
                // Claude's own words for the error, which the result repeats.
                Some(turn) if line.is_api_error_message => {
                    turn.error_kind = line.error.and_then(|kind| serde_json::from_str(kind.get()).ok());
                    // Claude sends a `rate_limit_event` only when the limit changes.
                    let resets_at =
                        line.api_error_params.and_then(|params| params["rate_limit_info"]["resetsAt"].as_u64());
                    turn.resets_at = resets_at.or(turn.resets_at);
                    return;
                }
                Some(turn) if has_failed => turn.command_error = Some(printed.to_owned()),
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
                    self.goal = Goal::None;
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
            // A hook's message for the user comes as "PostToolUse:Read says: …".
            System::Informational { content, .. } if content.first_text().contains(" says: ") => {
                effects.notice(NoticeKind::Warning, content.first_text());
            }
            System::Status { permission_mode: Some(mode), .. } => effects.observe(Observation::PermissionMode(mode)),
            System::Status { compact_error: error @ Some(_), .. } => {
                self.turn.iter_mut().for_each(|turn| turn.command_error.clone_from(&error));
            }
            System::HookStarted(news) => {
                // It runs before any other sign of a turn that Claude begins by itself, and may take long.
                if news.hook_event == "UserPromptSubmit" {
                    self.open_turn(effects);
                }
                self.hooks.started(news);
                effects.observe(Observation::Activity);
            }
            System::HookResponse(news) => {
                if let Some(turn) = &mut self.turn
                    && let Ok(HookOutput { r#continue: false, stop_reason }) = json::parse(news.stdout.as_bytes())
                {
                    turn.stop_reason = stop_reason;
                }
                self.hooks.ended(&news, &mut self.tasks, effects);
                effects.observe(Observation::Activity);
            }
            System::SessionStateChanged { state } => self.state_changed(&state, effects),
            System::TaskStarted(news) => self.tasks.started(news, effects),
            System::TaskUpdated(news) => self.tasks.updated(&news, effects),
            System::TaskNotification(news) => {
                self.turn.iter_mut().for_each(|turn| turn.fork_failed |= news.is_failed_fork());
                self.tasks.ended(news, effects);
            }
            System::BackgroundTasksChanged { tasks, waiting_task_ids } => {
                self.tasks.listed(&tasks, &waiting_task_ids, effects)
            }
            _ => effects.observe(Observation::Activity),
        }
    }

    fn state_changed(&mut self, state: &str, effects: &mut Effects) {
        match state.parse() {
            Ok(SessionState::Running | SessionState::RequiresAction) => self.is_running = true,
            Ok(SessionState::Idle) => {
                self.is_running = false;
                self.tasks.all_heard(effects);
                if let Some(turn) = self.turn.take() {
                    let ending = match turn.is_interrupted {
                        true => Ending::cancelled(Basis::INTERRUPTED),
                        false => Ending::failed(
                            Basis("fallback:idle"),
                            Failure::Stalled,
                            "Claude went idle without a result",
                        ),
                    };
                    effects.observe(Observation::TurnEnded(ending));
                }
            }
            Err(_) => {}
        }
        effects.observe(Observation::Activity);
    }

    fn retry(&mut self, retry: &Retry, effects: &mut Effects) {
        let Retry { attempt, max_retries, error_status, error, .. } = retry;
        if let Some(ending) = self.account_block(retry)
            && let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_interrupted)
        {
            turn.account_block = Some(ending);
            return self.interrupt(effects);
        }
        let status = error_status.map(|status| format!(" ({status})")).unwrap_or_default();
        effects.notice(NoticeKind::Retry, format!("{error}{status}; retry {attempt} of {max_retries}"));
    }

    /// The ending for a retry that is not worth waiting for, since the account is blocked.
    fn account_block(&self, retry: &Retry) -> Option<Ending> {
        let error = ApiError { status: retry.error_status, kind: Some(&retry.error), ..ApiError::default() };
        if let Some(limit) = &retry.usage_limit {
            // Claude would wait for the reset, in silence and for hours.
            let text = "the account's usage limit has been reached";
            return Some(
                ApiError { cause: Some("usage_limit_reached"), text, resets_at: limit.resets_at, ..error }.ending(),
            );
        }
        let is_hopeless = retry.error_status == Some(401) && (self.key_is_static || retry.attempt >= TRIES_TO_REFRESH);
        let text = "the model's API refused the credential (401); check the key, or sign in again";
        is_hopeless.then(|| ApiError { text, ..error }.ending())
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

/// Takes a message's `local_command_run`, which only a built-in command has, and the message's text.
fn is_complaint(run: &Value, printed: &str) -> bool {
    let field = |name| run[name].as_str().unwrap_or_default();
    Output::of(&format!("{} {}", field("command"), field("args")), printed).is_failure()
}
