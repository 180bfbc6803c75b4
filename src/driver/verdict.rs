//! How a run ends: a verdict, good or bad, or an error when there is none.

use serde_json::Value;

use crate::messages::{ErrorCode, Failure, Fault, Process, TaskStart, Usage};

/// The agent's own account of a run. A failure that the agent stated is a verdict too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verdict<T = Value> {
    /// The final answer. After a failure, whatever the agent said last.
    pub text: String,
    /// The structured answer, when a schema was asked for and met.
    pub structured: Option<T>,
    /// Why it failed, if it did.
    pub failure: Option<Failure>,
    /// The same, in words.
    pub error: Option<String>,
    /// When an exhausted limit resets, in seconds since the Unix epoch.
    pub resets_at: Option<u64>,
    /// The id to resume by.
    pub session_id: String,
    /// The model that answered.
    pub model: Option<String>,
    /// The total over every turn of the run, with its cost and its number of model turns.
    pub usage: Usage,
    /// The tools that were refused. A run can succeed without them.
    pub denied: Vec<String>,
    /// The background tasks that were still running, and were stopped with the run.
    pub stopped_tasks: Vec<TaskStart>,
    /// The same for processes that the agent's commands had left behind.
    pub stopped_processes: Vec<Process>,
}

impl<T> Verdict<T> {
    /// Whether the agent finished, and met the schema if there was one.
    pub fn is_success(&self) -> bool {
        self.failure.is_none()
    }

    /// Whether the credential is the problem, so that another provider might do the job.
    pub fn is_blocked(&self) -> bool {
        matches!(self.failure, Some(Failure::Exhausted | Failure::Rejected))
    }
}

impl Verdict {
    pub(super) fn read<T>(self, read: fn(&Value) -> serde_json::Result<T>) -> Verdict<T> {
        let Self {
            text,
            structured,
            mut failure,
            mut error,
            resets_at,
            session_id,
            model,
            usage,
            denied,
            stopped_tasks,
            stopped_processes,
        } = self;
        let structured = structured.as_ref().map(read).transpose().unwrap_or_else(|misfit| {
            (failure, error) =
                (Some(Failure::SchemaUnmet), Some(format!("the answer does not fit its type: {misfit}")));
            None
        });
        Verdict {
            text,
            structured,
            failure,
            error,
            resets_at,
            session_id,
            model,
            usage,
            denied,
            stopped_tasks,
            stopped_processes,
        }
    }
}

/// A run that has no verdict: it was refused, cancelled, or met an outage.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct RunError {
    /// What kind of cause it had.
    pub kind: RunErrorKind,
    /// The cause, and the cure where there is one.
    pub message: String,
    /// The id to resume by, if the agent got that far.
    pub session_id: Option<String>,
    /// What had been used by then.
    pub usage: Box<Usage>,
}

/// Why a run has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunErrorKind {
    /// The request is malformed, or this provider cannot honour it. Nothing was spawned.
    Refused,
    /// The agent's program is missing or cannot be run.
    NotInstalled,
    /// Its pool had no room for it.
    Busy,
    /// The agent did not become ready.
    Startup,
    /// The prompt did not reach the model.
    Undelivered,
    /// The agent went silent.
    Stalled,
    /// The time limit passed.
    Timeout,
    /// The caller cancelled it.
    Cancelled,
    /// The agent died, or the session failed.
    Session,
}

impl From<Fault> for RunError {
    fn from(Fault { message, code, .. }: Fault) -> Self {
        let kind = match code {
            ErrorCode::BadOptions | ErrorCode::BadPrompt | ErrorCode::TooLarge | ErrorCode::Unsupported => {
                RunErrorKind::Refused
            }
            ErrorCode::NotInstalled => RunErrorKind::NotInstalled,
            ErrorCode::Startup | ErrorCode::Dialog => RunErrorKind::Startup,
            ErrorCode::Busy => RunErrorKind::Busy,
            ErrorCode::Timeout => RunErrorKind::Timeout,
            ErrorCode::Closed => RunErrorKind::Cancelled,
            _ => RunErrorKind::Session,
        };
        Self { kind, message, session_id: None, usage: Box::default() }
    }
}
