//! The `assistant` and `user` lines, which hold what the model and its subagents say and do.

use serde_json::Value;

use super::{
    Headless,
    line::{Kind, Line},
};
use crate::{
    dialects::{
        Effects,
        claude::{
            command_output::Output,
            content::Message,
            notification::{Notification, Origin},
            tools::{Caller, Evidence},
        },
    },
    messages::{Content, Observation, TaskId, ToolResult, ToolUse},
};

/// The subagent that has written a line.
#[derive(Clone, Debug)]
pub(super) struct Subagent {
    task: TaskId,
    launching_call: String,
}

impl Headless {
    pub(super) fn message(&mut self, mut line: Line<'_>, effects: &mut Effects) {
        let message = line.message.take().unwrap_or_default();
        let caller = if line.parent_tool_use_id.is_some() { Caller::Subagent } else { Caller::Conversation };
        if let Some(uuid) = line.uuid {
            self.message_taken(uuid, effects);
        }
        if matches!(line.origin, Some(Origin::TaskNotification)) {
            if let Some(notification) = Notification::parse(message.content.first_text()) {
                self.tasks.heard(&notification.task, effects);
            }
            return;
        }
        if caller == Caller::Conversation {
            if line.kind == Kind::Assistant {
                self.note_reply(&line, &message, effects);
            } else if let Some(turn) = self.turn.as_mut().filter(|_| line.is_synthetic) {
                turn.answer.note_request(message.content.first_text(), effects);
            }
        }
        // These are Claude's own words for the error, which the result repeats.
        if line.is_api_error_message {
            return;
        }
        let subagent = line.parent_tool_use_id.as_ref().map(|call| Subagent {
            task: self.tasks.task_of(line.agent_id.clone(), call),
            launching_call: call.clone(),
        });
        for content in message.content.into_content() {
            if line.kind == Kind::User && !matches!(content, Content::ToolResult(_)) {
                continue;
            }
            if let Some(turn) = self.turn.as_mut().filter(|_| subagent.is_none()) {
                turn.answer.note(&content);
            }
            match content {
                Content::ToolUse(call) => self.call_written(*call, subagent.clone(), effects),
                Content::ToolResult(mut result) => {
                    self.call_returned(&result, effects);
                    self.note_result(&mut result, &line, caller, effects);
                    report(Content::ToolResult(result), subagent.clone(), effects);
                }
                content => report(content, subagent.clone(), effects),
            }
        }
    }

    pub(super) fn report_call(&mut self, mut call: ToolUse, subagent: Option<Subagent>, effects: &mut Effects) {
        self.tools.describe_call(&mut call, if subagent.is_some() { Caller::Subagent } else { Caller::Conversation });
        self.tasks.called(&call);
        if let Some(subagent) = &subagent {
            self.subagent_calls.insert(call.tool_use_id.clone(), subagent.task.clone());
        }
        report(call.into(), subagent, effects);
    }

    /// Takes a message of the model's, or one that Claude has written in its place.
    fn note_reply(&mut self, line: &Line<'_>, message: &Message, effects: &mut Effects) {
        self.open_turn(effects);
        let printed = message.content.first_text();
        let command = line.local_command_run.as_deref();
        if command.is_some_and(|run| run["command"] == "goal") {
            self.goal.command_printed(printed);
        }
        let has_failed = line.local_command_outcome.as_ref().is_some_and(|outcome| outcome.is_failure())
            || command.is_some_and(|run| is_complaint(run, printed));
        let Some(turn) = &mut self.turn else {
            return;
        };
        if line.is_api_error_message {
            turn.error_kind = line.error.and_then(|kind| serde_json::from_str(kind.get()).ok());
            // Claude sends a `rate_limit_event` only when the limit changes.
            let params = line.api_error_params.as_ref();
            let resets_at = params.and_then(|params| params["rate_limit_info"]["resetsAt"].as_u64());
            turn.resets_at = resets_at.or(turn.resets_at);
        } else if has_failed {
            turn.command_error = Some(printed.to_owned());
        } else if !message.is_synthetic() {
            turn.count(message, effects);
        }
    }

    fn note_result(&mut self, result: &mut ToolResult, line: &Line<'_>, caller: Caller, effects: &mut Effects) {
        let meta = line.tool_result_meta.iter().find(|meta| meta.id == result.tool_use_id);
        self.subagent_calls.remove(&result.tool_use_id);
        if meta.is_some_and(|meta| meta.input_changed) {
            self.tools.take_hooks_input(&result.tool_use_id, |tool| self.rewrites.take_late(tool));
        }
        let evidence = Evidence {
            report: line.tool_use_result,
            denial_kind: meta.and_then(|meta| meta.non_execution_kind.as_deref()),
            permission: meta.and_then(|meta| meta.permission_decision.as_ref()),
            has_created_file: meta.is_some_and(|meta| meta.write_kind.as_deref() == Some("create")),
            is_interrupted: caller == Caller::Conversation && self.turn.as_ref().is_some_and(|it| it.is_interrupted),
        };
        self.tools.describe_result(result, &evidence, effects);
        let tool = self.tasks.returned(&result.tool_use_id).unwrap_or_default();
        self.schedule.tool_returned(&tool, result, line.tool_use_result, effects);
    }
}

fn report(content: Content, subagent: Option<Subagent>, effects: &mut Effects) {
    effects.observe(match subagent {
        Some(Subagent { task, launching_call }) => {
            Observation::TaskContent { task, tool_use_id: Some(launching_call), content }
        }
        None => Observation::Content(content),
    });
}

/// Takes a message's `local_command_run`, which only a built-in command has, and the message's text.
fn is_complaint(run: &Value, printed: &str) -> bool {
    let field = |name| run[name].as_str().unwrap_or_default();
    Output::of(&format!("{} {}", field("command"), field("args")), printed).is_failure()
}
