//! The model's to-do list. `TodoWrite` replaces all of it, and `TaskCreate` and `TaskUpdate` change one item.

use std::{fs, path::Path};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Caller, read_report};
use crate::{
    messages::{PlanItem, PlanStatus, ToolUse, json},
    sys::fence,
};

#[derive(Debug, Default)]
pub(in crate::dialects::claude) struct TodoList(Vec<Item>);

#[derive(Debug, Deserialize)]
pub(super) struct Item {
    #[serde(default)]
    id: String,
    #[serde(alias = "content")]
    subject: String,
    status: PlanStatus,
}

/// What a call does to the list, if it succeeds.
#[derive(Debug)]
pub(super) enum TodoChange {
    Replace(Vec<Item>),
    Create {
        subject: String,
    },
    Update(Update),
    /// The call lists the items, which another process may have changed.
    List,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    task_id: String,
    subject: Option<String>,
    status: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    success: Option<bool>,
    tasks: Option<Vec<Item>>,
}

impl TodoChange {
    pub(super) fn of(call: &ToolUse, caller: Caller) -> Option<Self> {
        match call.tool.as_str() {
            // A subagent has a list of its own with this tool, and shares the conversation's with the others.
            "TodoWrite" if caller == Caller::Conversation => {
                Vec::deserialize(&call.input["todos"]).ok().map(Self::Replace)
            }
            "TaskCreate" => Some(Self::Create { subject: call.input["subject"].as_str()?.to_owned() }),
            "TaskUpdate" => Update::deserialize(&call.input).ok().map(Self::Update),
            "TaskList" => Some(Self::List),
            _ => None,
        }
    }
}

impl TodoList {
    /// The list that Claude keeps in this folder, with one file for each item.
    pub(in crate::dialects::claude) fn saved_in(folder: &Path) -> Self {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let item_files = files.filter(|file| file.extension().is_some_and(|it| it == "json") && file.is_file());
        let mut items =
            Vec::from_iter(item_files.filter_map(|file| json::parse::<Item>(&fence::read(&file).ok()?).ok()));
        items.sort_by_key(|item| item.id.parse::<u64>().ok());
        Self(items)
    }

    pub(super) fn items(&self) -> Vec<PlanItem> {
        self.0.iter().map(|item| PlanItem::new(&item.subject, item.status)).collect()
    }

    /// Returns whether the list now reads differently.
    pub(super) fn apply(&mut self, change: TodoChange, output: &str, report: Option<&RawValue>) -> bool {
        let before = self.items();
        let report: Report = read_report(report).unwrap_or_default();
        match change {
            _ if report.success == Some(false) => {}
            TodoChange::Replace(items) => self.0 = items,
            TodoChange::Create { subject } => {
                // The output names the id even where there is no report: "Task #3 created successfully".
                let id = output.strip_prefix("Task #").and_then(|rest| rest.split(' ').next()).unwrap_or_default();
                self.0.push(Item { id: id.to_owned(), subject, status: PlanStatus::Pending });
            }
            TodoChange::Update(update) => self.update(update),
            TodoChange::List => {
                if let Some(items) = report.tasks {
                    self.0 = items;
                }
            }
        }
        self.items() != before
    }

    fn update(&mut self, update: Update) {
        let Some(place) = self.0.iter().position(|item| item.id == update.task_id) else {
            return;
        };
        let item = &mut self.0[place];
        if let Some(subject) = update.subject {
            item.subject = subject;
        }
        match update.status.as_deref() {
            None => {}
            Some("pending") => item.status = PlanStatus::Pending,
            Some("in_progress") => item.status = PlanStatus::InProgress,
            Some("completed") => item.status = PlanStatus::Completed,
            Some("deleted") => _ = self.0.remove(place),
            Some(_) => item.status = PlanStatus::Unknown,
        }
    }
}
