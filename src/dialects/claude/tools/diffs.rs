//! The changes that a call has made to files.

use std::{fmt::Write, path::PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Evidence, OpenCall, read_report};
use crate::messages::{FileChange, FileDiff, ToolAction, json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hunk {
    old_start: usize,
    old_lines: usize,
    new_start: usize,
    new_lines: usize,
    /// Each begins with its sign.
    lines: Vec<String>,
}

/// The report of a tool that edits one file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EditReport<'a> {
    r#type: String,
    structured_patch: Vec<Hunk>,
    /// The whole file, which is read only if it is new.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    /// The change is held for a review, and the file is as it was.
    staged: bool,
}

/// The report of an edit to one cell of a notebook.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CellReport {
    old_source: String,
    new_source: String,
    edit_mode: String,
}

/// The files that a command has changed. Claude compares them only where its `bashEditDiffEnabled` holds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ShellEdits {
    files: Vec<ShellEdit>,
    /// It also names the files that were too many or too large for a diff.
    changed_files: Vec<PathBuf>,
    created_files: Vec<PathBuf>,
    deleted_files: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ShellEdit {
    file_path: PathBuf,
    hunks: Vec<Hunk>,
    created: bool,
    deleted: bool,
}

impl ShellEdits {
    pub(super) fn into_diffs(self) -> Vec<FileDiff> {
        let mut diffs = Vec::new();
        for file in self.files {
            diffs.push(FileDiff::new(file.file_path, change(file.created, file.deleted), unified(&file.hunks)));
        }
        let with_hunks = diffs.len();
        for path in self.changed_files {
            if !diffs[..with_hunks].iter().any(|diff| diff.path == path) {
                let change = change(self.created_files.contains(&path), self.deleted_files.contains(&path));
                diffs.push(FileDiff::new(path, change, ""));
            }
        }
        diffs
    }
}

fn change(is_created: bool, is_deleted: bool) -> FileChange {
    if is_created {
        FileChange::Added
    } else if is_deleted {
        FileChange::Deleted
    } else {
        FileChange::Modified
    }
}

/// The change that a call of an edit tool has made, given that it succeeded.
pub(super) fn of_edit(call: &OpenCall, evidence: &Evidence<'_>) -> Option<FileDiff> {
    let ToolAction::Write { paths } = &call.action else {
        return None;
    };
    let path = paths.first()?;
    let without_hunks = || Some(FileDiff::new(path, change(evidence.has_created_file, false), ""));
    let Some(report) = evidence.report else {
        return without_hunks();
    };
    if call.tool == "NotebookEdit" {
        let cell: CellReport = read_report(Some(report)).unwrap_or_default();
        let new_source = if cell.edit_mode == "delete" { "" } else { &cell.new_source };
        return Some(FileDiff::replaced(path, &cell.old_source, new_source));
    }
    let diff = json::read(report.get().as_bytes(), |json| {
        let report: EditReport<'_> = serde_json::from_slice(json)?;
        Ok(match report.r#type.as_str() {
            _ if report.staged => None,
            "create" => {
                let content: String = read_report(report.content).unwrap_or_default();
                Some(FileDiff::added(path, &content))
            }
            _ => {
                let change = change(evidence.has_created_file, false);
                Some(FileDiff::new(path, change, unified(&report.structured_patch)))
            }
        })
    });
    diff.unwrap_or_else(|_| without_hunks())
}

fn unified(hunks: &[Hunk]) -> String {
    let mut diff = String::new();
    for hunk in hunks {
        write_header(&mut diff, hunk);
        for line in &hunk.lines {
            diff.push_str(line);
            diff.push('\n');
        }
    }
    diff
}

fn write_header(diff: &mut String, hunk: &Hunk) {
    // The unified format numbers an empty range by the line before it, and Claude by the line after it.
    let range = |start: usize, lines: usize| format!("{},{lines}", start.saturating_sub(usize::from(lines == 0)));
    _ = writeln!(diff, "@@ -{} +{} @@", range(hunk.old_start, hunk.old_lines), range(hunk.new_start, hunk.new_lines));
}
