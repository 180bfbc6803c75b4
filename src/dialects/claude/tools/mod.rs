//! Claude's tool calls and their results, put into the words that are the same for every agent.

mod action;
mod diffs;
mod result;
mod todo_list;

use std::{collections::HashMap, path::Path};

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use self::todo_list::TodoChange;
pub(super) use self::{
    action::{Folders, LAUNCHING_TOOLS},
    result::{Evidence, PermissionDecision, error_text, response_text},
    todo_list::TodoList,
};
use super::requests::TALKING_TOOLS;
use crate::{
    dialects::Effects,
    messages::{Observation, ToolAction, ToolResult, ToolUse, json},
};

/// Describes the calls and results of one conversation, its subagents' included.
#[derive(Debug, Default)]
pub(super) struct Tools {
    pub(super) folders: Folders,
    pub(super) todo_list: TodoList,
    /// The full names of the host's tools.
    pub(super) host_tools: Vec<String>,
    /// The calls that have not returned, by their ids.
    open_calls: HashMap<String, OpenCall>,
}

/// What is needed of a call to describe its result.
#[derive(Debug, Default)]
struct OpenCall {
    tool: String,
    action: ToolAction,
    todo_change: Option<TodoChange>,
    /// Present if its input has changed since it was described.
    ran: Option<Box<ToolUse>>,
}

/// Who has made a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caller {
    Conversation,
    Subagent,
}

impl Tools {
    pub(super) fn new(folders: Folders, todo_list: TodoList) -> Self {
        Self { folders, todo_list, ..Self::default() }
    }

    /// What a call of the conversation's does.
    pub(super) fn action(&self, tool: &str, input: &Value) -> ToolAction {
        self.action_in(&self.folders.cwd, tool, input)
    }

    /// What a call does in this working directory. A subagent can have its own.
    pub(super) fn action_in(&self, cwd: &Path, tool: &str, input: &Value) -> ToolAction {
        if self.host_tools.iter().any(|name| name == tool) {
            return ToolAction::Host;
        }
        Folders { cwd: cwd.to_owned(), home: self.folders.home.clone() }.action(tool, input)
    }

    pub(super) fn is_open(&self, tool_use_id: &str) -> bool {
        self.open_calls.contains_key(tool_use_id)
    }

    /// The call will run with this input, which its result then tells. Gives the call as it now is.
    pub(super) fn change_input(&mut self, tool_use_id: &str, input: Value) -> Option<&ToolUse> {
        let action = self.action(&self.open_calls.get(tool_use_id)?.tool, &input);
        let call = self.open_calls.get_mut(tool_use_id)?;
        call.action = action.clone();
        call.ran = Some(Box::new(ToolUse::new(tool_use_id, &call.tool, input, action)));
        call.ran.as_deref()
    }

    /// Changes the call's input to the one that a hook gave its tool. A person's edit comes later than that, and stays.
    pub(super) fn take_hooks_input(&mut self, tool_use_id: &str, input_of: impl FnOnce(&str) -> Option<Value>) {
        if let Some(call) = self.open_calls.get(tool_use_id)
            && let Some(input) = input_of(&call.tool)
            && call.ran.is_none()
        {
            self.change_input(tool_use_id, input);
        }
    }

    /// Takes a rewrite that the TUI has recorded. That of a question is only our own way to answer it.
    pub(super) fn hook_rewrote(&mut self, tool_use_id: &str, input: Value) {
        if self.open_calls.get(tool_use_id).is_some_and(|call| !TALKING_TOOLS.contains(&call.tool.as_str())) {
            self.change_input(tool_use_id, input);
        }
    }

    /// Gives the call its action.
    pub(super) fn describe_call(&mut self, call: &mut ToolUse, caller: Caller) {
        call.action = self.action(&call.tool, &call.input);
        let open = OpenCall {
            tool: call.tool.clone(),
            action: call.action.clone(),
            todo_change: TodoChange::of(call, caller),
            ran: None,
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
        let mut call = self.open_calls.remove(&result.tool_use_id).unwrap_or_default();
        result::describe(result, &call, evidence);
        result.ran = call.ran.take();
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
