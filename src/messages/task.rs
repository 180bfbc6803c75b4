//! Work that goes on beside the turns: the agent's background tasks, and processes that lost their parent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TaskId, ToolAction};

/// Names a task on an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(clippy::exhaustive_structs, reason = "it only names a task")]
pub struct TaskRef {
    /// The task.
    pub id: TaskId,
    /// What it is.
    pub kind: TaskKind,
}

/// What a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskKind {
    /// A command in the background.
    Shell,
    /// A command whose output wakes the agent.
    Monitor,
    /// A subagent.
    Agent,
    /// Its launch was not seen, or it is of a kind that a later version has added.
    #[serde(other)]
    Unknown,
}

/// A task began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskStart {
    /// The task.
    pub task: TaskRef,
    /// The agent's description of it.
    pub summary: Option<String>,
    /// The command that it runs, as the agent reports it.
    pub command: Option<String>,
    /// The same command as a `run` action, without the agent's shell wrapper.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<ToolAction>,
}

impl TaskStart {
    /// The start of this task, with nothing else known of it.
    pub fn new(task: TaskRef) -> Self {
        Self { task, summary: None, command: None, action: None }
    }

    /// Adds the command, for an agent that reports it as the model wrote it.
    pub fn with_command(self, command: Option<String>) -> Self {
        let action = command.clone().map(|command| ToolAction::Run { command });
        Self { command, action, ..self }
    }
}

/// A live task, as `state` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OpenTask {
    /// The task.
    #[serde(flatten)]
    pub task: TaskRef,
    /// The agent's description of it.
    pub summary: Option<String>,
    /// The command that it runs, as the agent reports it.
    pub command: Option<String>,
    /// The same command as a `run` action, without the agent's shell wrapper.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<ToolAction>,
}

impl From<TaskStart> for OpenTask {
    fn from(TaskStart { task, summary, command, action }: TaskStart) -> Self {
        Self { task, summary, command, action }
    }
}

impl From<OpenTask> for TaskStart {
    fn from(OpenTask { task, summary, command, action }: OpenTask) -> Self {
        Self { task, summary, command, action }
    }
}

/// A task ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskEnd {
    /// The task.
    pub task: TaskRef,
    /// How it ended.
    pub status: TaskStatus,
    /// Its command's exit code.
    pub exit_code: Option<i32>,
    /// The last 256 characters of its output.
    pub output: Option<String>,
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It ran to its end.
    Completed,
    /// It failed, or the session ended first.
    Failed,
    /// It was killed.
    Killed,
    /// The agent or the client stopped it.
    Stopped,
    /// The agent does not tell, or it ended in a way that a later version has added.
    #[serde(other)]
    Unknown,
}

/// A process of the agent's tree whose parent has exited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Process {
    /// Its process id.
    pub pid: u32,
    /// The first 256 characters of its command line, unless it was dead when first seen.
    pub command: Option<String>,
}

impl Process {
    /// A process whose command is not known.
    pub fn new(pid: u32) -> Self {
        Self { pid, command: None }
    }
}

/// An orphan ended, or was left behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OrphanEnd {
    /// The orphan.
    pub process: Process,
    /// How it ended.
    pub status: OrphanStatus,
    /// Set when it exited.
    pub exit_code: Option<i32>,
    /// Set when it was killed.
    pub signal: Option<i32>,
}

impl OrphanEnd {
    /// An end whose exit code and signal are not known.
    pub fn new(process: Process, status: OrphanStatus) -> Self {
        Self { process, status, exit_code: None, signal: None }
    }

    /// The end of an orphan that is no longer watched.
    pub fn abandoned(process: Process) -> Self {
        Self::new(process, OrphanStatus::Abandoned)
    }
}

/// How an orphan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OrphanStatus {
    /// It exited.
    Exited,
    /// A signal ended it.
    Killed,
    /// It was still alive when the session ended.
    Abandoned,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
