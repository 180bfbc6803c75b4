//! Tool calls, from their start to their result, and the commands that outlive their turn as tasks.
//!
//! Items are spelled as the app-server spells them, also when they come from `codex exec`.

mod action;
pub(super) mod diffs;
mod result;

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) use self::{
    action::{action_of, command_action, gives_work},
    result::text_of,
};
use crate::{
    dialects::Effects,
    messages::{
        Content, Observation, TaskId, TaskKind, TaskOutput, TaskRef, TaskStart, TaskStatus, ToolResult, ToolStatus,
        ToolUse,
    },
};

pub(super) const COMMAND: &str = "commandExecution";
pub(super) const FILE_CHANGE: &str = "fileChange";
pub(super) const IMAGE_VIEW: &str = "imageView";
pub(super) const MCP_CALL: &str = "mcpToolCall";
pub(super) const DYNAMIC_CALL: &str = "dynamicToolCall";
pub(super) const SUBAGENT_CALL: &str = "collabAgentToolCall";
pub(super) const EXEC_SUBAGENT_CALL: &str = "collabToolCall";
const IDENTITY_FIELDS: [&str; 2] = ["id", "type"];
const RESULT_FIELDS: [&str; 8] =
    ["status", "aggregatedOutput", "exitCode", "durationMs", "result", "error", "startedAtMs", "completedAtMs"];

/// The calls that have not ended, in all threads, by item id.
#[derive(Default)]
pub(super) struct Tools(BTreeMap<String, OpenCall>);

pub(super) struct OpenCall {
    pub(super) thread: String,
    /// The item as it started.
    pub(super) item: Value,
    /// Whose turn the call is part of. A command that runs outside any turn has none, and is a task.
    author: Option<Author>,
    /// Whether the tracker was asked to approve it, and so knows of a refusal.
    pub(super) was_asked_about: bool,
    /// Whether we have refused its approval.
    pub(super) was_denied: bool,
    /// Whether we have told Codex to stop it.
    pub(super) was_stopped: bool,
}

/// The agent that says or does something.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Author {
    MainAgent,
    Subagent {
        task: TaskId,
        /// The call that launched it, if the client has been shown one.
        launched_by: Option<String>,
    },
}

impl Author {
    /// Reports content as the running turn's, or as the subagent's.
    pub(super) fn report(&self, content: Content, effects: &mut Effects) {
        effects.observe(match self {
            Self::MainAgent => Observation::Content(content),
            Self::Subagent { task, launched_by } => {
                Observation::TaskContent { task: task.clone(), tool_use_id: launched_by.clone(), content }
            }
        });
    }
}

fn without(mut item: Value, fields: &[&str]) -> Value {
    if let Value::Object(members) = &mut item {
        members.retain(|name, _| !fields.contains(&name.as_str()));
    }
    item
}

/// A host's tool goes by its own name and arguments, and any other by its item.
fn tool_use(id: &str, item: &Value) -> ToolUse {
    let kind = item["type"].as_str().unwrap_or_default();
    match item["tool"].as_str().filter(|_| kind == DYNAMIC_CALL) {
        Some(name) => ToolUse::new(id, name, item["arguments"].clone(), action_of(item)),
        None => {
            let input = without(without(item.clone(), &IDENTITY_FIELDS), &RESULT_FIELDS);
            ToolUse::new(id, kind, input, action_of(item))
        }
    }
}

impl OpenCall {
    pub(super) fn tool(&self) -> &str {
        self.item["type"].as_str().unwrap_or_default()
    }

    pub(super) fn is_task(&self) -> bool {
        self.author.is_none()
    }

    fn become_task(&mut self, id: &str, effects: &mut Effects) {
        self.author = None;
        let task = TaskRef { id: TaskId(id.to_owned()), kind: TaskKind::Shell };
        let command = self.item["command"].as_str().map(str::to_owned);
        let action = command.as_deref().map(command_action);
        effects.observe(Observation::TaskStarted(TaskStart { command, action, ..TaskStart::new(task) }));
    }

    fn is_in_turn_of(&self, thread: &str) -> bool {
        self.thread == thread && !self.is_task()
    }
}

impl Tools {
    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut OpenCall> {
        self.0.get_mut(id)
    }

    pub(super) fn find(&mut self, wanted: impl Fn(&OpenCall) -> bool) -> Option<&mut OpenCall> {
        self.0.values_mut().find(|call| wanted(call))
    }

    pub(super) fn any_in_turn_of(&self, thread: &str) -> bool {
        self.0.values().any(|call| call.is_in_turn_of(thread))
    }

    /// Does nothing for a call that is known already.
    pub(super) fn start(
        &mut self,
        id: &str,
        thread: &str,
        item: &Value,
        author: Option<Author>,
        effects: &mut Effects,
    ) {
        if self.0.contains_key(id) {
            return;
        }
        let mut call = OpenCall {
            thread: thread.to_owned(),
            item: item.clone(),
            author,
            was_asked_about: false,
            was_denied: false,
            was_stopped: false,
        };
        match &call.author {
            Some(author) => author.report(tool_use(id, item).into(), effects),
            None if call.tool() == COMMAND => call.become_task(id, effects),
            None => return,
        }
        self.0.insert(id.to_owned(), call);
    }

    pub(super) fn complete(&mut self, id: &str, mut item: Value, effects: &mut Effects) {
        let Some((id, call)) = self.0.remove_entry(id) else {
            return;
        };
        let status = result::status(&call, &item);
        let Some(author) = &call.author else {
            return effects.observe(Observation::TaskEnded {
                id: TaskId(id),
                status: match status {
                    ToolStatus::Completed => TaskStatus::Completed,
                    _ if call.was_stopped => TaskStatus::Stopped,
                    _ => TaskStatus::Failed,
                },
                exit_code: result::exit_code(&item),
                output: result::take_printed(&mut item).map(TaskOutput::Text),
                wakes: false,
            });
        };
        if status == ToolStatus::Denied && !call.was_asked_about && *author == Author::MainAgent {
            effects.observe(Observation::Denied(call.tool().to_owned()));
        }
        author.report(result::tool_result(id, status, item).into(), effects);
    }

    /// Ends the calls of this thread's turn that are no longer running. Codex says no more of them.
    pub(super) fn abort(&mut self, thread: &str, is_running: impl Fn(&OpenCall) -> bool, effects: &mut Effects) {
        for (id, call) in self.0.extract_if(.., |_, call| call.is_in_turn_of(thread) && !is_running(call)) {
            if let Some(author) = call.author {
                let result = ToolResult::new(id, ToolStatus::Cancelled, "The turn ended before this tool did.".into());
                author.report(result.into(), effects);
            }
        }
    }

    /// This thread's turn is over, so its commands go on as tasks.
    pub(super) fn turn_ended(&mut self, thread: &str, effects: &mut Effects) {
        self.abort(thread, |call| call.tool() == COMMAND, effects);
        for (id, call) in self.0.iter_mut().filter(|(_, call)| call.is_in_turn_of(thread)) {
            call.become_task(id, effects);
        }
    }
}
