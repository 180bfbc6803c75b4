//! Where an agent's background tasks can be found, and what is found there.

use crate::messages::{TaskStart, TaskStatus};

#[derive(Clone, Copy)]
pub(super) enum TaskSource {
    /// The agent has no background tasks, or nobody knows of them.
    Untold,
    /// The agent lists them in its answer to a method of its own.
    Method { name: &'static str, read: fn(&[u8]) -> Option<TaskList> },
    /// The agent writes them to its log. A task's id is the model's id of the call that started it.
    Log { read: fn(&[u8]) -> TaskList },
    /// The agent tells nothing, but runs each such command in a shell whose arguments hold this text.
    Processes { mark: &'static str },
}

#[derive(Default)]
pub(super) struct TaskList {
    pub(super) tasks: Vec<TaskReport>,
    /// Whether a task that it lacks has ended.
    pub(super) is_complete: bool,
    /// Whether the agent is in a turn that a task has woken.
    pub(super) is_awake: bool,
    /// Whether it is from before the end of the last prompt's turn, and so may lack that turn's tasks.
    pub(super) is_behind: bool,
}

pub(super) struct TaskReport {
    pub(super) start: TaskStart,
    /// The call that started it. It is given for a task that may be from an earlier process of the agent's.
    pub(super) call_id: Option<String>,
    /// It is absent while the task runs.
    pub(super) result: Option<TaskResult>,
}

#[derive(Clone, Copy)]
pub(super) struct TaskResult {
    pub(super) status: TaskStatus,
    pub(super) exit_code: Option<i32>,
    /// Whether the agent has yet to react.
    pub(super) wakes: bool,
}

impl TaskResult {
    /// The task is gone, and nothing says how it ended.
    pub(super) const UNTOLD: Self = Self { status: TaskStatus::Unknown, exit_code: None, wakes: false };

    /// Reads the word for a task's state that Qwen or Kimi uses. A task that runs has no result.
    pub(super) fn of(state: &str, exit_code: Option<i32>) -> Option<Self> {
        let status = match state {
            "running" | "stopping" => return None,
            "completed" => TaskStatus::Completed,
            "failed" | "lost" => TaskStatus::Failed,
            "timed_out" => TaskStatus::Killed,
            "cancelled" | "killed" | "paused" => TaskStatus::Stopped,
            _ => TaskStatus::Unknown,
        };
        Some(Self { status, exit_code, wakes: status != TaskStatus::Stopped })
    }
}
