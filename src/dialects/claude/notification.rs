//! How Claude tells its model about a background task, and how such a message is told from a person's.

use std::path::PathBuf;

use serde::Deserialize;

use super::content::exit_code_in;
use crate::messages::{Observation, TaskId, TaskOutput, TaskStatus};

/// The statuses of a task that has not ended.
const GOES_ON: [&str; 4] = ["pending", "running", "paused", "blocked"];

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
        let (header, rest) = split(text)?;
        let field = |name| field(header, name);
        let summary = rest.split("</summary>").next().unwrap_or_default();
        let status = match field("status") {
            // A subagent that has only paused says "completed" too, and reports again when it is done.
            Some("completed") if summary.rsplit('"').next().is_some_and(|end| end.starts_with(" is waiting on")) => {
                None
            }
            Some(word) if GOES_ON.contains(&word) => None,
            word => word.map(|word| Self::status(word).unwrap_or(TaskStatus::Failed)),
        };
        let output_file = field("output-file").map(PathBuf::from);
        Some(Self { task: field("task-id")?.into(), status, exit_code: exit_code_in(summary), output_file })
    }

    pub(super) fn status(word: &str) -> Option<TaskStatus> {
        match word {
            "completed" => Some(TaskStatus::Completed),
            "failed" => Some(TaskStatus::Failed),
            "killed" => Some(TaskStatus::Killed),
            "stopped" | "cancelled" => Some(TaskStatus::Stopped),
            _ => None,
        }
    }

    /// The word for the status in this notification, if it is none that we know. Such a task counts as failed.
    pub(super) fn unknown_status(text: &str) -> Option<&str> {
        let (header, _) = split(text)?;
        field(header, "status").filter(|word| Self::status(word).is_none() && !GOES_ON.contains(word))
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

/// A notification's header, and what follows. From the summary on, the text is the task's own, and could spell any tag.
fn split(text: &str) -> Option<(&str, &str)> {
    let body = text.trim_start().strip_prefix("<task-notification>")?;
    Some(body.split_once("<summary>").unwrap_or((body, "")))
}

fn field<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("<{name}>"))?.1.split_once("</")?.0)
}
