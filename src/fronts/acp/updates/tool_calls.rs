//! Tool calls from their start to their end. A background task, and a request that is about no call, is shown as one too.

use serde_json::json;

use super::{Updates, content};
use crate::{
    dialects::acp::protocol::{SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus, ToolKind},
    messages::{
        Approval, Question, TaskContent, TaskEnd, TaskEvent, TaskId, TaskKind, TaskStart, TaskStatus, ToolAction,
        ToolResult, ToolStatus, ToolUse,
    },
};

/// What a call cannot outlast.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Owner {
    Turn,
    Task(TaskId),
    /// The call stands only for a request to the person.
    Request,
}

pub(super) struct OpenCall {
    owner: Owner,
    display: Display,
}

/// How a call's output is shown.
#[derive(Clone, Copy, PartialEq)]
enum Display {
    Terminal,
    Prose,
    Verbatim,
}

fn id_of_task(task: &TaskId) -> String {
    format!("task-{}", task.0)
}

fn new_id() -> String {
    format!("request-{}", uuid::Uuid::new_v4())
}

fn with_status(id: String, status: ToolCallStatus) -> ToolCall {
    ToolCall { tool_call_id: id, status: Some(status), ..ToolCall::default() }
}

fn status_of(has_succeeded: bool) -> ToolCallStatus {
    if has_succeeded { ToolCallStatus::Completed } else { ToolCallStatus::Failed }
}

impl Updates {
    fn announce(&mut self, call: ToolCall, owner: Owner, display: Display) {
        self.open_calls.insert(call.tool_call_id.clone(), OpenCall { owner, display });
        self.begin_answer();
        self.send(SessionUpdate::ToolCall(Box::new(call)));
    }

    fn amend(&mut self, call: ToolCall) {
        self.send(SessionUpdate::ToolCallUpdate(Box::new(call)));
    }

    pub(super) fn call_began(&mut self, call: ToolUse, owner: Owner) {
        let mut shown = content::described(call.tool_use_id, &call.tool, &call.action);
        shown.status = Some(ToolCallStatus::InProgress);
        shown.raw_input = Some(content::raw_input(call.input, &call.action));
        let display = match call.action {
            ToolAction::Run { .. } if self.editor.has_terminals => Display::Terminal,
            ToolAction::Subagent => Display::Prose,
            _ => Display::Verbatim,
        };
        if display == Display::Terminal {
            shown.content = Some(vec![ToolCallContent::Terminal { terminal_id: shown.tool_call_id.clone() }]);
            shown.meta = Some(json!({ "terminal_info": { "terminal_id": shown.tool_call_id } }));
        }
        self.announce(shown, owner, display);
    }

    pub(super) fn call_ended(&mut self, result: &ToolResult) {
        let id = result.tool_use_id.clone();
        let display = self.open_calls.remove(&id).map_or(Display::Verbatim, |call| call.display);
        let mut shown = ToolCall { tool_call_id: id.clone(), ..ToolCall::default() };
        if let Some(ran) = &result.ran {
            shown = content::described(id.clone(), &ran.tool, &ran.action);
            shown.raw_input = Some(content::raw_input(ran.input.clone(), &ran.action));
        }
        shown.status = Some(status_of(result.status == ToolStatus::Completed));
        shown.raw_output = Some(json!({ "status": result.status, "exitCode": result.exit_code }));

        let output = result.output();
        let mut parts = Vec::new();
        match display {
            Display::Terminal => {
                parts.push(ToolCallContent::Terminal { terminal_id: id.clone() });
                let exit_code = result.exit_code.or((result.status == ToolStatus::Completed).then_some(0));
                shown.meta = Some(json!({
                    "terminal_output": { "terminal_id": id, "data": output },
                    "terminal_exit": { "terminal_id": id, "exit_code": exit_code, "signal": null },
                }));
            }
            _ if output.is_empty() => {}
            Display::Prose => parts.push(content::prose(output)),
            Display::Verbatim => parts.push(content::verbatim(output)),
        }
        if !result.diffs.is_empty() {
            parts.extend(content::diffs(&result.diffs));
            shown.locations = Some(content::changed_places(&result.diffs));
        }
        shown.content = Some(parts);
        self.amend(shown);
    }

    pub(super) fn fail_calls_of(&mut self, owner: &Owner) {
        let ids = Vec::from_iter(self.open_calls.extract_if(|_, call| call.owner == *owner).map(|(id, _)| id));
        for id in ids {
            self.amend(with_status(id, ToolCallStatus::Failed));
        }
    }

    pub(super) fn task_began(&mut self, start: TaskStart) {
        let (kind, label) = match start.task.kind {
            TaskKind::Agent => (ToolKind::Think, "Subagent"),
            _ => (ToolKind::Other, "In the background"),
        };
        let command = match start.action {
            Some(ToolAction::Run { command }) => Some(command),
            _ => start.command,
        };
        let mut shown = with_status(id_of_task(&start.task.id), ToolCallStatus::InProgress);
        shown.kind = Some(kind);
        shown.title = Some(command.or(start.summary).map_or(label.to_owned(), |what| format!("{label}: {what}")));
        self.announce(shown, Owner::Task(start.task.id), Display::Verbatim);
    }

    /// A subagent's calls are shown as the agent's are. Its text is no part of the answer, so it goes on its own entry.
    pub(super) fn subagent_worked(&mut self, TaskEvent { task, tool_use_id, event }: TaskEvent, is_in_turn: bool) {
        match event {
            TaskContent::ToolUse(call) => {
                self.call_began(*call, if is_in_turn { Owner::Turn } else { Owner::Task(task.id) });
            }
            TaskContent::ToolResult(result) => self.call_ended(&result),
            TaskContent::Text { text } => {
                let mut entries = [id_of_task(&task.id)].into_iter().chain(tool_use_id);
                if let Some(tool_call_id) = entries.find(|id| self.open_calls.contains_key(id)) {
                    self.amend(ToolCall {
                        tool_call_id,
                        content: Some(vec![content::prose(text)]),
                        ..ToolCall::default()
                    });
                }
            }
            TaskContent::Unknown => {}
        }
    }

    pub(super) fn task_ended(&mut self, end: TaskEnd) {
        let id = id_of_task(&end.task.id);
        self.open_calls.remove(&id);
        self.fail_calls_of(&Owner::Task(end.task.id));
        let mut shown = with_status(id, status_of(end.status == TaskStatus::Completed));
        shown.content = end.output.filter(|output| !output.is_empty()).map(|output| vec![content::verbatim(&output)]);
        shown.raw_output = Some(json!({ "status": end.status, "exitCode": end.exit_code }));
        self.amend(shown);
    }

    /// The call of a request for permission, with all that the person needs to judge it.
    pub(in crate::fronts::acp) fn call_to_approve(&mut self, approval: &Approval) -> ToolCall {
        let known_id = approval.tool_use_id.clone().filter(|id| self.open_calls.contains_key(id));
        let mut shown = content::described(known_id.unwrap_or_else(new_id), &approval.tool, &approval.action);
        shown.status = Some(ToolCallStatus::Pending);
        shown.raw_input.clone_from(&approval.input);
        let display = self.open_calls.get(&shown.tool_call_id).map(|call| call.display);

        let mut parts = content::diffs(&approval.diffs);
        if display == Some(Display::Terminal) {
            parts.push(ToolCallContent::Terminal { terminal_id: shown.tool_call_id.clone() });
        }
        if parts.is_empty() {
            let arguments = approval.input.as_ref().and_then(content::arguments);
            parts.push(arguments.unwrap_or_else(|| content::verbatim(&approval.operation)));
        }
        parts.extend(approval.reason.as_deref().map(content::verbatim));
        shown.content = Some(parts);
        if display.is_none() {
            self.announce(shown.clone(), Owner::Request, Display::Verbatim);
        }
        shown
    }

    /// The call that carries a question, for an editor that has no forms.
    pub(in crate::fronts::acp) fn call_to_answer(&mut self, question: &Question) -> ToolCall {
        let choices = question.options.iter().map(|choice| format!("- {}: {}", choice.label, choice.description));
        let mut shown = with_status(new_id(), ToolCallStatus::Pending);
        shown.title = Some(question.question.clone());
        shown.kind = Some(ToolKind::Other);
        shown.content = Some(vec![content::prose(Vec::from_iter(choices).join("\n"))]);
        self.announce(shown.clone(), Owner::Request, Display::Verbatim);
        shown
    }

    /// The person has decided about this call, or no longer can.
    pub(in crate::fronts::acp) fn request_closed(&mut self, call: Option<String>, is_allowed: bool) {
        let Some(id) = call else {
            return;
        };
        match self.open_calls.get(&id).map(|call| &call.owner) {
            Some(Owner::Request) => {
                self.open_calls.remove(&id);
                self.amend(with_status(id, status_of(is_allowed)));
            }
            Some(_) if is_allowed => self.amend(with_status(id, ToolCallStatus::InProgress)),
            // Its result says how it has ended.
            _ => {}
        }
    }
}
