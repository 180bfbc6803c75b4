//! The files of a `fileChange` item. `codex exec` gives only each path and the kind of its change.

use std::path::PathBuf;

use serde_json::Value;

use crate::messages::{FileChange, FileDiff};

fn changes(item: &Value) -> &[Value] {
    item["changes"].as_array().map_or(&[], Vec::as_slice)
}

fn destination(change: &Value) -> Option<&str> {
    change["kind"]["move_path"].as_str()
}

/// Every path that the item touches. A move has two.
pub(super) fn paths(item: &Value) -> Vec<PathBuf> {
    let named = changes(item).iter().flat_map(|change| [change["path"].as_str(), destination(change)]);
    named.flatten().map(PathBuf::from).collect()
}

pub(in crate::dialects::codex) fn diffs(item: &Value) -> Vec<FileDiff> {
    changes(item).iter().filter_map(diff).collect()
}

fn diff(change: &Value) -> Option<FileDiff> {
    let path = change["path"].as_str()?;
    let kind = change["kind"]["type"].as_str().or(change["kind"].as_str());
    // For a file that is added or deleted, this is the file's text and no diff.
    let text = change["diff"].as_str().unwrap_or_default();
    Some(match (kind, destination(change)) {
        (Some("add"), _) => FileDiff::added(path, text),
        (Some("delete"), _) => FileDiff::deleted(path, text),
        (_, None) => FileDiff::new(path, FileChange::Modified, text),
        (_, Some(destination)) => {
            let hunks = text.strip_suffix(&format!("\n\nMoved to: {destination}")).unwrap_or(text);
            let mut moved = FileDiff::new(destination, FileChange::Modified, hunks);
            moved.old_path = Some(path.into());
            moved
        }
    })
}
