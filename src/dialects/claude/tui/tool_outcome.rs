//! What a tool's result says about background tasks.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    dialects::claude::notification::Notification,
    messages::{Observation, TaskId, TaskKind, TaskRef},
};

/// An entry's `toolUseResult`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolOutcome {
    background_task_id: Option<String>,
    timed_out_after_ms: Option<f64>,
    task_id: Option<String>,
    #[serde(rename = "task_type")]
    task_type: String,
    status: String,
    background: bool,
    agent_id: Option<String>,
    resumed_agent_id: Option<String>,
    #[serde(rename = "task_id", alias = "shell_id")]
    stopped_task_id: Option<String>,
    /// The shell that an older Claude's `BashOutput` looked at.
    shell_id: Option<String>,
    exit_code: Option<i32>,
    /// The task that an older Claude's `TaskOutput` looked at.
    task: Value,
}

impl ToolOutcome {
    pub(super) fn launched(&self, tool: &str) -> Option<TaskRef> {
        let task = |id: &String, kind| TaskRef { id: TaskId(id.clone()), kind };
        let shell = self.background_task_id.as_ref().map(|id| task(id, TaskKind::Shell));
        // A workflow has a task id, and is a team of subagents.
        let goes_on = self.status == "async_launched" || (self.status == "forked" && self.background);
        let launched = self.agent_id.as_ref().or(self.task_id.as_ref()).filter(|_| goes_on);
        let agent = launched.or(self.resumed_agent_id.as_ref()).map(|id| task(id, TaskKind::Agent));
        // Other tools have a `taskId` too: the items of the model's to-do list.
        let monitor = self.task_id.as_ref().filter(|_| tool == "Monitor").map(|id| task(id, TaskKind::Monitor));
        shell.or(agent).or(monitor)
    }

    /// The subagent that the call has launched or sent back to work, in the background or not.
    pub(super) fn subagent(&self) -> Option<TaskId> {
        self.agent_id.as_ref().or(self.resumed_agent_id.as_ref()).map(|id| TaskId(id.clone()))
    }

    /// The subagent whose report this is.
    pub(super) fn finished_subagent(&self) -> Option<TaskId> {
        self.subagent().filter(|_| self.status == "completed" || (self.status == "forked" && !self.background))
    }

    /// Whether a command went to the background only because it outlasted its timeout.
    pub(super) fn has_timed_out(&self) -> bool {
        self.timed_out_after_ms.is_some()
    }

    pub(super) fn stopped(&self, tool: &str) -> Option<TaskId> {
        self.stopped_task_id.clone().filter(|_| matches!(tool, "TaskStop" | "KillShell" | "KillBash")).map(TaskId)
    }

    /// Claude wakes to hear of a subagent that it has stopped, and of no other task.
    pub(super) fn stopped_an_agent(&self) -> bool {
        self.task_type.ends_with("_agent")
    }

    /// The end of a task that the model has polled. An older Claude then sends no notification of it.
    pub(super) fn found_ended(&self, tool: &str) -> Option<Observation> {
        let (id, status) = match tool {
            "BashOutput" => (self.shell_id.as_deref()?, self.status.as_str()),
            "TaskOutput" => (self.task["task_id"].as_str()?, self.task["status"].as_str()?),
            _ => return None,
        };
        let status = Notification::status(status)?;
        Some(Observation::TaskEnded { id: id.into(), status, exit_code: self.exit_code, output: None, wakes: false })
    }
}

/// The task that a slow MCP call has become. Only the words of its result name it.
pub(super) fn backgrounded_call(result: &Value) -> Option<TaskRef> {
    let text = result[0]["text"].as_str()?.strip_prefix("MCP tool \"")?;
    let id = text.split_once("It was moved to the background as task ")?.1.split(' ').next()?;
    Some(TaskRef { id: id.into(), kind: TaskKind::Unknown })
}
