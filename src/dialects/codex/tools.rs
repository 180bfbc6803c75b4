//! Tool calls, from their start to their result, and the commands that outlive their turn as tasks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::enumerations::{Open, ToolStatus};
use crate::{
    dialects::Effects,
    messages::{Observation, TaskId, TaskKind, TaskOutput, TaskRef, TaskStart, TaskStatus, ToolResult, ToolUse},
};

pub(super) const COMMAND: &str = "commandExecution";
pub(super) const FILE_CHANGE: &str = "fileChange";
pub(super) const MCP_CALL: &str = "mcpToolCall";
const IMAGE_GENERATION: &str = "imageGeneration";
const IDENTITY_FIELDS: [&str; 2] = ["id", "type"];
const RESULT_FIELDS: [&str; 8] =
    ["status", "aggregatedOutput", "exitCode", "durationMs", "result", "error", "startedAtMs", "completedAtMs"];

/// The calls that have not ended, in all threads, by item id.
#[derive(Default)]
pub(super) struct Tools(BTreeMap<String, Call>);

pub(super) struct Call {
    pub(super) thread: String,
    /// As it started.
    pub(super) item: Value,
    pub(super) shown: Shown,
    /// Whether the tracker was asked to approve it, and so knows of a refusal.
    pub(super) asked: bool,
    pub(super) stopped: bool,
}

/// What the client knows a call as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    Tool,
    Task,
    /// It is a subagent's, whose task stands for it.
    Not,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Finish {
    /// Tools that cannot fail have none.
    status: Option<Open<ToolStatus>>,
    exit_code: Option<i32>,
    aggregated_output: Option<String>,
}

fn without(mut item: Value, fields: &[&str]) -> Value {
    item.as_object_mut().into_iter().for_each(|item| item.retain(|name, _| !fields.contains(&name.as_str())));
    item
}

fn result(id: String, content: Value, is_error: bool) -> Observation {
    let status = if is_error { crate::ToolStatus::Failed } else { crate::ToolStatus::Completed };
    Observation::Content(ToolResult::new(id, status, content).into())
}

impl Call {
    pub(super) fn tool(&self) -> &str {
        self.item["type"].as_str().unwrap_or_default()
    }

    fn become_task(&mut self, id: &str, effects: &mut Effects) {
        self.shown = Shown::Task;
        let task = TaskRef { id: TaskId(id.to_owned()), kind: TaskKind::Shell };
        let command = self.item["command"].as_str().map(str::to_owned);
        effects.observe(Observation::TaskStarted(TaskStart { task, summary: None, command }));
    }

    fn is_in_turn_of(&self, thread: &str) -> bool {
        self.thread == thread && self.shown != Shown::Task
    }
}

impl Tools {
    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Call> {
        self.0.get_mut(id)
    }

    pub(super) fn find(&mut self, wanted: impl Fn(&Call) -> bool) -> Option<&mut Call> {
        self.0.values_mut().find(|call| wanted(call))
    }

    pub(super) fn any_in_turn_of(&self, thread: &str) -> bool {
        self.0.values().any(|call| call.is_in_turn_of(thread))
    }

    /// Does nothing for a call that is known already.
    pub(super) fn start(&mut self, id: &str, thread: &str, item: &Value, shown: Shown, effects: &mut Effects) {
        if self.0.contains_key(id) {
            return;
        }
        let mut call = Call { thread: thread.to_owned(), item: item.clone(), shown, asked: false, stopped: false };
        match shown {
            Shown::Tool => {
                let input = without(without(item.clone(), &IDENTITY_FIELDS), &RESULT_FIELDS);
                let tool_use = ToolUse::new(id, call.tool(), input, Default::default());
                effects.observe(Observation::Content(tool_use.into()));
            }
            Shown::Task if call.tool() == COMMAND => call.become_task(id, effects),
            Shown::Task => return,
            Shown::Not => {}
        }
        self.0.insert(id.to_owned(), call);
    }

    pub(super) fn complete(&mut self, id: &str, item: Value, effects: &mut Effects) {
        let Some((id, call)) = self.0.remove_entry(id) else {
            return;
        };
        let Finish { status, exit_code, aggregated_output } = Finish::deserialize(&item).unwrap_or_default();
        let declined = status == Some(Open::Known(ToolStatus::Declined));
        let failed = match status {
            None | Some(Open::Known(ToolStatus::Completed)) => exit_code.is_some_and(|code| code != 0),
            Some(Open::Known(ToolStatus::Failed | ToolStatus::Declined | ToolStatus::Interrupted)) => true,
            // Its status is the service's own word, so the image is the evidence.
            Some(_) if call.tool() == IMAGE_GENERATION => item["result"].as_str().is_none_or(str::is_empty),
            Some(Open::Known(ToolStatus::InProgress) | Open::Unknown(_)) => true,
        };
        match call.shown {
            Shown::Tool => {
                if declined && !call.asked {
                    effects.observe(Observation::Denied(call.tool().to_owned()));
                }
                let content = aggregated_output.map_or_else(|| without(item, &IDENTITY_FIELDS), Value::String);
                effects.observe(result(id, content, failed));
            }
            Shown::Task => effects.observe(Observation::TaskEnded {
                id: TaskId(id),
                status: match (failed, call.stopped) {
                    (false, _) => TaskStatus::Completed,
                    (true, false) => TaskStatus::Failed,
                    (true, true) => TaskStatus::Stopped,
                },
                // Codex gives -1 where there is none.
                exit_code: exit_code.filter(|code| *code >= 0),
                output: aggregated_output.map(TaskOutput::Text),
                wakes: false,
            }),
            Shown::Not => {}
        }
    }

    /// Ends the calls of this thread's turn that are no longer running. Codex says no more of them.
    pub(super) fn abort(&mut self, thread: &str, is_running: impl Fn(&Call) -> bool, effects: &mut Effects) {
        for (id, call) in self.0.extract_if(.., |_, call| call.is_in_turn_of(thread) && !is_running(call)) {
            if call.shown == Shown::Tool {
                effects.observe(result(id, "The turn ended before this tool did.".into(), true));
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
