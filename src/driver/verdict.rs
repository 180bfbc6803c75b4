//! How a run ends: a verdict, good or bad, or an error when there is none.

use std::{error::Error, fmt};

use serde_json::Value;

use crate::messages::{ErrorCode, Failure, Fault, Process, Source, TaskStart, Usage};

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
    /// Reads the structured answer as a `T`. One that does not fit makes the verdict a failure.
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
            failure = Some(Failure::SchemaUnmet);
            error = Some(format!("the answer does not fit its type: {misfit}"));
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
///
/// ```no_run
/// use turnwise::{Driver, RunError, RunErrorKind, Verdict};
///
/// async fn resume_or_begin(driver: &Driver, id: &str) -> Result<Verdict, RunError> {
///     match driver.run("Go on.").resume(id).await {
///         Err(error) if error.kind == RunErrorKind::UnknownConversation => driver.run("Begin.").await,
///         result => result,
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunError {
    /// What kind of cause it had.
    pub kind: RunErrorKind,
    /// The cause more exactly, as the wire would state it.
    pub code: ErrorCode,
    /// The cause, and the cure where there is one.
    pub message: String,
    /// The id to resume by, if the agent got that far.
    pub session_id: Option<String>,
    /// What had been used by then.
    pub usage: Box<Usage>,
    source: Source,
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for RunError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.get()
    }
}

/// Why a run has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunErrorKind {
    /// The request is malformed, or this provider cannot honour it. Nothing was spawned.
    Refused,
    /// The agent's program is missing or cannot be run.
    NotInstalled,
    /// Its pool had no room for it, or another session writes to its conversation.
    Busy,
    /// The agent has no conversation with the id to resume.
    UnknownConversation,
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
    fn from(Fault { message, code, source, .. }: Fault) -> Self {
        let kind = match code {
            ErrorCode::BadOptions | ErrorCode::BadPrompt | ErrorCode::TooLarge | ErrorCode::Unsupported => {
                RunErrorKind::Refused
            }
            ErrorCode::NotInstalled => RunErrorKind::NotInstalled,
            ErrorCode::Startup | ErrorCode::Dialog => RunErrorKind::Startup,
            ErrorCode::Busy => RunErrorKind::Busy,
            ErrorCode::UnknownConversation => RunErrorKind::UnknownConversation,
            ErrorCode::Timeout => RunErrorKind::Timeout,
            ErrorCode::Closed => RunErrorKind::Cancelled,
            _ => RunErrorKind::Session,
        };
        Self { kind, code, message, session_id: None, usage: Box::default(), source }
    }
}

/// Keeps the code, the message and the source.
impl From<RunError> for Fault {
    fn from(error: RunError) -> Self {
        let mut fault = Self::new(error.code, error.message);
        fault.source = error.source;
        fault
    }
}
