//! Claude's tool calls and their results, put into the words that are the same for every agent.

mod action;
mod diffs;
mod result;
mod todo_list;

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use self::todo_list::TodoChange;
pub(super) use self::{
    action::{Folders, LAUNCHING_TOOLS},
    result::{Evidence, PermissionDecision},
    todo_list::TodoList,
};
use crate::{
    dialects::Effects,
    messages::{Observation, ToolAction, ToolResult, ToolUse, json},
};

/// Describes the calls and results of one conversation, its subagents' included.
#[derive(Debug, Default)]
pub(super) struct Tools {
    pub(super) folders: Folders,
    pub(super) todo_list: TodoList,
    /// The calls that have not returned, by their ids.
    open_calls: HashMap<String, OpenCall>,
}

/// What is needed of a call to describe its result.
#[derive(Debug, Default)]
struct OpenCall {
    tool: String,
    action: ToolAction,
    todo_change: Option<TodoChange>,
}

/// Who has made a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caller {
    Conversation,
    Subagent,
}

impl Tools {
    pub(super) fn new(folders: Folders, todo_list: TodoList) -> Self {
        Self { folders, todo_list, open_calls: HashMap::new() }
    }

    /// Gives the call its action.
    pub(super) fn describe_call(&mut self, call: &mut ToolUse, caller: Caller) {
        call.action = self.folders.action(&call.tool, &call.input);
        let open = OpenCall {
            tool: call.tool.clone(),
            action: call.action.clone(),
            todo_change: TodoChange::of(call, caller),
        };
        self.open_calls.insert(call.tool_use_id.clone(), open);
    }

    /// Takes the action of a call from its approval, in which Claude has resolved the paths itself.
    pub(super) fn correct_action(&mut self, tool_use_id: &str, action: &ToolAction) {
        if let Some(call) = self.open_calls.get_mut(tool_use_id) {
            call.action.clone_from(action);
        }
    }

    /// Gives the result its status, output, exit code and diffs, and reports any change to the to-do list.
    pub(super) fn describe_result(&mut self, result: &mut ToolResult, evidence: &Evidence<'_>, effects: &mut Effects) {
        let call = self.open_calls.remove(&result.tool_use_id).unwrap_or_default();
        result::describe(result, &call, evidence);
        if result.is_error {
            return;
        }
        result.diffs.extend(diffs::of_edit(&call, evidence));
        if let Some(change) = call.todo_change
            && self.todo_list.apply(change, result.output(), evidence.report)
        {
            effects.observe(Observation::Plan(self.todo_list.items()));
        }
    }
}

/// Reads the fields of a tool's report that `T` names.
fn read_report<T: DeserializeOwned>(report: Option<&RawValue>) -> Option<T> {
    json::parse(report?.get().as_bytes()).ok()
}
