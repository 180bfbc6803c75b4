//! How Claude tells its model about a background task, and how such a message is told from a person's.

use std::path::PathBuf;

use serde::Deserialize;

use super::content::exit_code_in;
use crate::messages::{Observation, TaskId, TaskOutput, TaskStatus};

/// Who wrote a user message.
#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum Origin {
    Human,
    TaskNotification,
    #[serde(other)]
    Other,
}

/// A `<task-notification>`. Only call [`Notification::parse`] on text that Claude itself is known to have written.
#[derive(Debug)]
pub(super) struct Notification {
    pub(super) task: TaskId,
    pub(super) status: Option<TaskStatus>,
    pub(super) exit_code: Option<i32>,
    pub(super) output_file: Option<PathBuf>,
}

impl Notification {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // From the summary on, the text is the task's own, and could spell any tag.
        let body = text.trim_start().strip_prefix("<task-notification>")?;
        let (header, rest) = body.split_once("<summary>").unwrap_or((body, ""));
        let field = |name| Some(header.split_once(&format!("<{name}>"))?.1.split_once("</")?.0);
        let summary = rest.split("</summary>").next().unwrap_or_default();
        let status = match field("status") {
            // A subagent that has only paused says "completed" too, and reports again when it is done.
            Some("completed") if summary.rsplit('"').next().is_some_and(|end| end.starts_with(" is waiting on")) => {
                None
            }
            word => word.and_then(Self::status),
        };
        let output_file = field("output-file").map(PathBuf::from);
        Some(Self { task: field("task-id")?.into(), status, exit_code: exit_code_in(summary), output_file })
    }

    pub(super) fn status(word: &str) -> Option<TaskStatus> {
        match word {
            "completed" => Some(TaskStatus::Completed),
            "failed" => Some(TaskStatus::Failed),
            "killed" => Some(TaskStatus::Killed),
            "stopped" => Some(TaskStatus::Stopped),
            _ => None,
        }
    }

    /// `None` for news that ends nothing, such as a monitor's event.
    pub(super) fn ending(&self, wakes: bool) -> Option<Observation> {
        let output = self.output_file.clone().map(TaskOutput::File);
        Some(Observation::TaskEnded {
            id: self.task.clone(),
            status: self.status?,
            exit_code: self.exit_code,
            output,
            wakes,
        })
    }
}
