//! Claude Code with `--input-format stream-json`: one process, many turns.
//!
//! Results are not one to a message. A task's ending starts a turn of Claude's own, and a message can be folded
//! into a running turn, so turns are tied to prompts by uuid.

mod launch;
mod line;
mod tasks;
mod turn;

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use serde_json::{Value, json};

pub(super) use self::launch::plan;
use self::{
    line::{
        Asking, ControlRequest, ControlResponse, HookOutput, Kind, Lifecycle, Line, RateLimitEvent, Response, Retry,
        Summary, System,
    },
    tasks::Tasks,
    turn::Turn,
};
use super::{
    launch::startup_failure,
    notification::{Notification, Origin},
    requests::{self, DISMISSAL, QUESTION_TOOL},
    schedule::{Schedule, WakeSource},
};
use crate::{
    dialects::{Dialect, Effects, Exit, Input},
    messages::{
        Action, Asked, Basis, Content, Decision, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Prompt,
        Resolution, TaskId, Ticket, json,
    },
};

const INITIALIZE: &str = "initialize";
/// Where a credential comes from when it cannot be refreshed.
const STATIC_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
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

fn send(message: &Value, effects: &mut Effects) {
    effects.write(format!("{message}\n"));
}

fn reply(request_id: &str, response: Value, effects: &mut Effects) {
    let response = json!({ "subtype": "success", "request_id": request_id, "response": response });
    send(&json!({ "type": "control_response", "response": response }), effects);
}

impl Dialect for Headless {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => {
                send(
                    &json!({ "type": "control_request", "request_id": INITIALIZE, "request": { "subtype": INITIALIZE } }),
                    effects,
                );
            }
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
    fn deliver(&mut self, ticket: Ticket, Prompt { text, images, .. }: Prompt, effects: &mut Effects) {
        let source = |image: &crate::Image| json!({ "type": "base64", "media_type": image.media_type(), "data": image.base64() });
        let mut blocks = Vec::from_iter(images.iter().map(|image| json!({ "type": "image", "source": source(image) })));
        let content = if blocks.is_empty() {
            Value::String(text)
        } else {
            blocks.push(json!({ "type": "text", "text": text }));
            Value::Array(blocks)
        };
        let uuid = uuid::Uuid::new_v4().to_string();
        // `client_composed` turns off `/command` and `@file`.
        let mut message =
            json!({ "type": "user", "uuid": uuid, "client_composed": self.is_literal, "message": { "role": "user" } });
        message["message"]["content"] = content;
        send(&message, effects);
        self.prompt = Some((ticket, uuid));
    }

    fn withdraw(&mut self, effects: &mut Effects) {
        match self.prompt.take() {
            Some((_, uuid)) => {
                // Under an id that is not a number, so that a Claude that does not know the request is no error.
                let request = json!({ "subtype": "cancel_async_message", "message_uuid": uuid });
                send(&json!({ "type": "control_request", "request_id": uuid, "request": request }), effects);
                self.withdrawn.insert(uuid);
            }
            // Its acceptance was on the way to the tracker.
            None if self.turn.as_ref().is_some_and(|turn| turn.uuid.is_some()) => self.interrupt(effects),
            None => {}
        }
    }

    /// Claude has started on this message, which is too late to take back if it was withdrawn.
    fn stop_if_withdrawn(&mut self, uuid: &str, effects: &mut Effects) {
        if self.withdrawn.remove(uuid) {
            self.turn.get_or_insert_default();
            effects.observe(Observation::TurnOpened { caused_by: None });
            self.interrupt(effects);
        }
    }

    fn request(&mut self, request: Value, effects: &mut Effects) {
        self.last_request_id += 1;
        send(
            &json!({ "type": "control_request", "request_id": self.last_request_id.to_string(), "request": request }),
            effects,
        );
    }

    fn interrupt(&mut self, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
            self.request(json!({ "subtype": "interrupt" }), effects);
        }
    }

    fn resolve(&mut self, key: String, decision: Decision, effects: &mut Effects) {
        let Some((tool, input)) = self.requests.remove(&key) else {
            return;
        };
        let mut response = requests::verdict(&input, &decision);
        if tool == QUESTION_TOOL && decision == Decision::Deny {
            response["message"] = json!(DISMISSAL);
        }
        reply(&key, response, effects);
        // The pipe is the delivery. If Claude dies before it reads it, the session ends.
        effects.observe(Observation::InputClosed { key, reason: Resolution::Answered });
    }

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

    fn accept(&mut self, effects: &mut Effects) {
        if let Some((ticket, uuid)) = self.prompt.take() {
            self.turn = Some(Turn::of(uuid, self.turn.take()));
            effects.observe(Observation::PromptAccepted(ticket));
            effects.end_moment();
        }
    }

    fn lifecycle(&mut self, news: &Lifecycle<'_>, effects: &mut Effects) {
        self.reports_lifecycle = true;
        match news.state.as_ref() {
            "queued" => {}
            "started" => self.started(news, effects),
            _ => _ = self.withdrawn.remove(news.command_uuid.as_ref()),
        }
        match (&self.prompt, news.state.as_ref()) {
            (Some((_, uuid)), _) if *uuid != news.command_uuid => {}
            (Some(_), "started") => self.accept(effects),
            (Some((ticket, _)), state @ ("cancelled" | "discarded" | "refused")) => {
                let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, format!("Claude {state} the prompt"));
                effects.observe(Observation::PromptRefused(*ticket, ending));
                self.prompt = None;
            }
            _ => {}
        }
    }

    fn started(&mut self, news: &Lifecycle<'_>, effects: &mut Effects) {
        self.stop_if_withdrawn(&news.command_uuid, effects);
        if news.wakeup_source == Some(WakeSource::Schedule)
            && let Some(time) = news.written_at.as_ref().and_then(|time| time.parse().ok())
        {
            self.open_turn(effects);
            self.schedule.fired(time, effects);
        }
    }

    /// Claude is working, and has not said on which message.
    fn open_turn(&mut self, effects: &mut Effects) {
        let could_be_its_own = self.reports_lifecycle || self.has_history || !self.tasks.is_empty();
        match (&self.turn, &self.prompt) {
            (Some(_), _) => {}
            (None, Some(_)) if !could_be_its_own => self.accept(effects),
            (None, _) => {
                let caused_by = self.tasks.take_cause(effects);
                self.turn = Some(Turn::default());
                effects.observe(Observation::TurnOpened { caused_by });
            }
        }
    }

    fn message(&mut self, line: Line<'_>, effects: &mut Effects) {
        let (message, is_subagents) = (line.message.unwrap_or_default(), line.parent_tool_use_id.is_some());
        if matches!(line.origin, Some(Origin::TaskNotification)) {
            let heard = Notification::parse(message.content.first_text());
            return heard.into_iter().for_each(|notification| self.tasks.heard(&notification.task, effects));
        }
        if line.kind == Kind::Assistant && !is_subagents {
            self.open_turn(effects);
            match &mut self.turn {
                // Claude's own words for the error, which the result repeats.
                Some(turn) if line.is_api_error_message => {
                    turn.error_kind = line.error.and_then(|kind| serde_json::from_str(kind.get()).ok());
                    return;
                }
                Some(turn) if line.local_command_outcome.is_some_and(|outcome| outcome.kind == "failed") => {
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
                effects.notice(NoticeKind::ModelFallback, format!("{from} is not available, so {to} is tried"));
            }
            System::CompactBoundary { compact_metadata } if compact_metadata["trigger"] != "manual" => {
                effects.notice(NoticeKind::Compacted, "Claude compacted the conversation");
            }
            System::Informational { content, prevent_continuation: true } => {
                self.turn.iter_mut().for_each(|turn| turn.blocked = Some(content.first_text().to_owned()));
            }
            System::Status { compact_error: error @ Some(_) } => {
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
            System::TaskNotification(news) => self.tasks.ended(news, effects),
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

    fn asked(&mut self, ControlRequest { request_id, request }: ControlRequest, effects: &mut Effects) {
        let request = request.and_then(|request| serde_json::from_str::<Asking>(request.get()).ok());
        let Some(request) = request.filter(|request| request.subtype == "can_use_tool") else {
            let refusal =
                json!({ "subtype": "error", "request_id": request_id, "error": "this host does not support that" });
            return send(&json!({ "type": "control_response", "response": refusal }), effects);
        };
        let Some(input) = requests::read_input(&request.tool_name, request.input.as_deref(), effects) else {
            return reply(&request_id, requests::verdict(&Value::Null, &Decision::Deny), effects);
        };
        effects.observe(Observation::InputAsked(Box::new(Asked {
            key: request_id.clone(),
            ask: requests::ask(&request.tool_name, &input, &self.cwd),
            blocking: true,
            task: request.agent_id.map(TaskId),
            auto_resolution_ms: None,
        })));
        self.requests.insert(request_id, (request.tool_name, input));
    }

    fn answered(&mut self, Response { request_id, error, response }: Response, effects: &mut Effects) {
        match (request_id.as_str(), error) {
            (INITIALIZE, Some(error)) => {
                effects.observe(Observation::Failed(Fault::new(
                    ErrorCode::Startup,
                    format!("claude did not start: {error}"),
                )));
            }
            (INITIALIZE, None) => {
                let account = response.unwrap_or_default().account;
                let is_in_use = |source: &&str| account["tokenSource"] == *source || account["apiKeySource"] == *source;
                self.key_is_static |= STATIC_SOURCES.iter().any(is_in_use);
                self.is_ready = true;
                self.schedule.report(effects);
                effects.observe(Observation::Ready {
                    session_id: self.session_id.clone(),
                    project_trusted: self.project_trusted,
                });
            }
            // Our own replies are echoed too, under Claude's ids.
            (ours, Some(error)) if ours.parse::<u64>().is_ok() => {
                effects.observe(Observation::Error(Fault::new(
                    ErrorCode::Unsupported,
                    format!("claude refused: {error}"),
                )));
            }
            _ => {}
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
