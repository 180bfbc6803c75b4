//! Folds a session's events into `tracing` spans, which are named by OpenTelemetry's GenAI conventions.
//!
//! A span holds ids, names and counts. It holds nothing that the client, the model or a tool has said.

use std::{collections::HashMap, path::PathBuf};

use serde::Serialize;
use tracing::{Span, field::Empty, info_span};

use crate::messages::{
    CommandKind, Event, EventKind, Hook, HostRequest, TaskContent, TaskEvent, TaskId, ToolAction, ToolResult,
    ToolStatus, ToolUse, TurnEnd, TurnId,
};

/// What names a session in its spans.
pub(crate) struct SessionLabels {
    pub(crate) key: String,
    pub(crate) agent: String,
    pub(crate) cwd: PathBuf,
}

/// The open spans of one session. Dropping a span ends it.
pub(crate) struct Spans {
    labels: SessionLabels,
    /// The span in which the session was asked for.
    caller: Span,
    session: Span,
    conversation: Option<String>,
    /// The spans in which prompts were submitted, until their `ack`.
    submitters: HashMap<TurnId, Span>,
    turns: HashMap<TurnId, Span>,
    running_turn: Option<TurnId>,
    /// By `tool_use_id`.
    tools: HashMap<String, OpenTool>,
}

struct OpenTool {
    span: Span,
    owner: Owner,
}

/// Whose end also ends a call that has had no result.
#[derive(PartialEq)]
enum Owner {
    Turn(TurnId),
    Task(TaskId),
    Session,
}

impl Spans {
    pub(crate) fn new(labels: SessionLabels, caller: Span) -> Self {
        Self {
            session: session_span(&labels, &caller),
            labels,
            caller,
            conversation: None,
            submitters: HashMap::new(),
            turns: HashMap::new(),
            running_turn: None,
            tools: HashMap::new(),
        }
    }

    pub(crate) fn session(&self) -> &Span {
        &self.session
    }

    /// A span's parent cannot change, so an adopted spare gets a new span.
    pub(crate) fn move_under(&mut self, caller: Span) {
        let session = session_span(&self.labels, &caller);
        session.follows_from(&self.session);
        session.record("gen_ai.conversation.id", self.conversation.as_deref());
        self.session = session;
        self.caller = caller;
    }

    /// A prompt that was submitted in another span than the session's caller has its turn under that span.
    pub(crate) fn note_submitter(&mut self, turn: TurnId, submitter: Span) {
        if !self.session.is_disabled() && !submitter.is_disabled() && submitter.id() != self.caller.id() {
            self.submitters.insert(turn, submitter);
        }
    }

    /// The span for a closure of the host's: its tool's if that is open, or else the running turn's.
    pub(crate) fn for_host(&self, request: &HostRequest) -> Span {
        let tool_use_id = match request {
            HostRequest::Tool { tool_use_id, .. } => tool_use_id.as_ref(),
            HostRequest::Policy(call) => Some(&call.tool_use_id),
            HostRequest::Hook(Hook::AfterTool(finished)) => Some(&finished.call.tool_use_id),
            HostRequest::Hook(Hook::Stop(_)) => None,
        };
        self.innermost(tool_use_id, self.running_turn).clone()
    }

    pub(crate) fn note(&mut self, events: &[Event]) {
        if self.session.is_disabled() {
            return;
        }
        for event in events.iter().filter(|event| !event.kind.is_delta()) {
            let kind: &str = (&event.kind).into();
            tracing::debug!(parent: &self.session, event.seq, kind, turn = event.turn.map(|turn| turn.id.0));
            self.fold(event);
        }
    }

    fn fold(&mut self, event: &Event) {
        let turn = event.turn.map(|turn| turn.id);
        match (&event.kind, turn) {
            (EventKind::Ready(ready), _) => self.set_conversation(&ready.session_id),
            (EventKind::Session { session_id }, _) => self.set_conversation(session_id),
            (EventKind::Ack(ack), Some(turn)) if ack.repeated => _ = self.submitters.remove(&turn),
            (EventKind::Ack(ack), Some(turn)) if ack.command == CommandKind::Submit => self.begin_turn(turn),
            (EventKind::TurnStart { .. }, Some(turn)) => {
                self.begin_turn(turn);
                self.running_turn = Some(turn);
            }
            (EventKind::TurnEnd(end), Some(turn)) => self.end_turn(turn, end),
            (EventKind::ToolUse(call), _) => {
                let parent = self.innermost(None, turn).clone();
                self.begin_tool(call, &parent, turn.map_or(Owner::Session, Owner::Turn));
            }
            (EventKind::ToolResult(result), _) => self.end_tool(result),
            (EventKind::TaskEvent(event), _) => self.fold_subagent(event, turn),
            (EventKind::TaskEnd(end), _) => self.end_tools_of(&Owner::Task(end.task.id.clone())),
            (EventKind::Error(fault), _) if fault.fatal => record_error(&self.session, fault.code),
            _ => {}
        }
    }

    fn fold_subagent(&mut self, event: &TaskEvent, turn: Option<TurnId>) {
        match &event.event {
            TaskContent::ToolUse(call) => {
                let parent = self.innermost(event.tool_use_id.as_ref(), turn).clone();
                self.begin_tool(call, &parent, turn.map_or_else(|| Owner::Task(event.task.id.clone()), Owner::Turn));
            }
            TaskContent::ToolResult(result) => self.end_tool(result),
            _ => {}
        }
    }

    fn innermost(&self, tool_use_id: Option<&String>, turn: Option<TurnId>) -> &Span {
        let tool = tool_use_id.and_then(|id| self.tools.get(id)).map(|tool| &tool.span);
        tool.or_else(|| self.turns.get(&turn?)).unwrap_or(&self.session)
    }

    fn set_conversation(&mut self, id: &str) {
        self.session.record("gen_ai.conversation.id", id);
        self.conversation = Some(id.to_owned());
    }

    fn begin_turn(&mut self, turn: TurnId) {
        if self.turns.contains_key(&turn) {
            return;
        }
        let submitter = self.submitters.remove(&turn);
        let span = info_span!(
            parent: submitter.as_ref().unwrap_or(&self.session),
            "invoke_agent",
            otel.name = format!("invoke_agent {}", self.labels.agent),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = self.labels.agent,
            gen_ai.conversation.id = self.conversation,
            gen_ai.response.model = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            "error.type" = Empty,
            turnwise.session.key = self.labels.key,
            turnwise.turn.id = %turn,
            turnwise.turn.outcome = Empty,
        );
        if submitter.is_some() {
            span.follows_from(&self.session);
        }
        self.turns.insert(turn, span);
    }

    fn end_turn(&mut self, turn: TurnId, end: &TurnEnd) {
        self.end_tools_of(&Owner::Turn(turn));
        self.running_turn.take_if(|running| *running == turn);
        let Some(span) = self.turns.remove(&turn) else {
            return;
        };
        let usage = &end.usage;
        // The conventions count cached tokens as input too.
        let input = usage.input_tokens.saturating_add(usage.cache_read_tokens).saturating_add(usage.cache_write_tokens);
        span.record("gen_ai.usage.input_tokens", reported(input));
        span.record("gen_ai.usage.output_tokens", reported(usage.output_tokens));
        span.record("gen_ai.usage.cache_read.input_tokens", reported(usage.cache_read_tokens));
        span.record("gen_ai.usage.cache_creation.input_tokens", reported(usage.cache_write_tokens));
        span.record("gen_ai.response.model", end.model.as_deref());
        span.record("turnwise.turn.outcome", wire_name(end.outcome));
        if let Some(failure) = end.failure {
            record_error(&span, failure);
        }
    }

    fn begin_tool(&mut self, call: &ToolUse, parent: &Span, owner: Owner) {
        let span = info_span!(
            parent: parent,
            "execute_tool",
            otel.name = format!("execute_tool {}", call.tool),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.conversation.id = self.conversation,
            gen_ai.tool.name = call.tool,
            gen_ai.tool.call.id = call.tool_use_id,
            "gen_ai.tool.type" = if call.action == ToolAction::Host { "function" } else { "extension" },
            "error.type" = Empty,
            turnwise.tool.status = Empty,
        );
        self.tools.insert(call.tool_use_id.clone(), OpenTool { span, owner });
    }

    fn end_tool(&mut self, result: &ToolResult) {
        let Some(OpenTool { span, .. }) = self.tools.remove(&result.tool_use_id) else {
            return;
        };
        span.record("turnwise.tool.status", wire_name(result.status));
        if matches!(result.status, ToolStatus::Failed | ToolStatus::Denied) {
            record_error(&span, result.status);
        }
    }

    fn end_tools_of(&mut self, owner: &Owner) {
        self.tools.retain(|_, tool| tool.owner != *owner);
    }
}

fn session_span(labels: &SessionLabels, caller: &Span) -> Span {
    info_span!(
        parent: caller,
        "session",
        key = labels.key,
        agent = labels.agent,
        cwd = %labels.cwd.display(),
        otel.status_code = Empty,
        gen_ai.conversation.id = Empty,
        "error.type" = Empty,
    )
}

/// An error's message may quote the conversation, so only its kind is recorded.
fn record_error(span: &Span, kind: impl Serialize) {
    span.record("error.type", wire_name(kind));
    span.record("otel.status_code", "ERROR");
}

fn wire_name(variant: impl Serialize) -> Option<String> {
    Some(serde_json::to_value(variant).ok()?.as_str()?.to_owned())
}

/// Zero means unreported. OpenTelemetry's integers are signed.
fn reported(tokens: u64) -> Option<i64> {
    i64::try_from(tokens).ok().filter(|tokens| *tokens > 0)
}
