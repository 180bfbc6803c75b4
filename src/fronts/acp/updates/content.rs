//! What the editor shows of a tool call: its title, its files, its diffs and its output.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    dialects::acp::protocol::{ContentBlock, Location, ToolCall, ToolCallContent, ToolKind},
    messages::{FileChange, FileDiff, ToolAction},
};

/// A call's id, kind, title and files.
pub(super) fn described(id: String, tool: &str, action: &ToolAction) -> ToolCall {
    let with_paths = |verb: &str, paths: &[PathBuf]| {
        format!("{verb} {}", Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", "))
    };
    let (kind, title) = match action {
        ToolAction::Run { command } => (ToolKind::Execute, command.clone()),
        ToolAction::Read { paths } => (ToolKind::Read, with_paths("Read", paths)),
        ToolAction::Write { paths } => (ToolKind::Edit, with_paths("Edit", paths)),
        // A client may allow every search unasked, and this one leaves the machine.
        ToolAction::Search { paths } if paths.is_empty() => (ToolKind::Fetch, "Search the web".to_owned()),
        ToolAction::Search { paths } => (ToolKind::Search, with_paths("Search", paths)),
        ToolAction::Fetch { url } => (ToolKind::Fetch, format!("Fetch {url}")),
        ToolAction::Subagent => (ToolKind::Think, "Subagent".to_owned()),
        ToolAction::Mcp | ToolAction::Host | ToolAction::Other => (ToolKind::Other, tool.to_owned()),
    };
    let locations = match action {
        ToolAction::Read { paths } | ToolAction::Write { paths } => {
            Some(paths.iter().map(|path| location(path, None)).collect())
        }
        _ => None,
    };
    let name = Some(tool.to_owned());
    ToolCall { tool_call_id: id, title: Some(title), name, kind: Some(kind), locations, ..ToolCall::default() }
}

/// Clients read a command from `rawInput`, so it is there without the agent's shell wrapper.
pub(super) fn raw_input(mut input: Value, action: &ToolAction) -> Value {
    if let (Value::Object(arguments), ToolAction::Run { command }) = (&mut input, action) {
        arguments.insert("command".to_owned(), command.as_str().into());
    }
    input
}

fn location(path: &Path, line: Option<u32>) -> Location {
    Location { path: path.to_string_lossy().into_owned(), line }
}

/// Text that the editor reads as Markdown.
pub(super) fn prose(text: impl Into<String>) -> ToolCallContent {
    ToolCallContent::Content { content: ContentBlock::text(text) }
}

/// Text that the editor shows as it is. The fence is longer than any in the text.
pub(super) fn verbatim(text: &str) -> ToolCallContent {
    let runs = text.lines().map(|line| line.trim_start().bytes().take_while(|byte| *byte == b'`').count());
    let fence = "`".repeat(runs.max().unwrap_or(0).max(2) + 1);
    prose(format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n')))
}

/// A call's arguments one by one, so that a long text among them, such as a plan, can be read.
pub(super) fn arguments(input: &Value) -> Option<ToolCallContent> {
    let shown = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    };
    let arguments = input.as_object().filter(|arguments| !arguments.is_empty())?;
    Some(verbatim(&Vec::from_iter(arguments.iter().map(shown)).join("\n")))
}

/// The protocol takes the texts before and after a change, so each hunk becomes such a pair.
pub(super) fn diffs(files: &[FileDiff]) -> Vec<ToolCallContent> {
    let mut content = Vec::new();
    for file in files {
        for hunk in hunks(&file.diff) {
            let old_text = (file.change != FileChange::Added).then_some(hunk.old);
            content.push(ToolCallContent::Diff {
                path: file.path.to_string_lossy().into(),
                old_text,
                new_text: hunk.new,
            });
        }
    }
    content
}

/// Each changed file, at its first hunk.
pub(super) fn changed_places(files: &[FileDiff]) -> Vec<Location> {
    let first_line = |diff: &str| diff.lines().next()?.split_once(" +")?.1.split([',', ' ']).next()?.parse().ok();
    files.iter().map(|file| location(&file.path, first_line(&file.diff))).collect()
}

#[derive(Debug, Default, PartialEq)]
struct Hunk {
    old: String,
    new: String,
}

fn hunks(diff: &str) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = diff.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if line.starts_with("@@") {
            hunks.push(Hunk::default());
        } else if let Some(hunk) = hunks.last_mut()
            && let Some((sign, mut text)) = line.split_at_checked(1)
        {
            if lines.next_if(|next| next.starts_with('\\')).is_some() {
                text = text.strip_suffix('\n').unwrap_or(text);
            }
            if sign != "+" {
                hunk.old.push_str(text);
            }
            if sign != "-" {
                hunk.new.push_str(text);
            }
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hunk_gives_its_two_texts() {
        let diff = "@@ -1,2 +1,2 @@\n same\n-@@ old\n+new\n@@ -9 +9 @@\n-end\n\\ No newline at end of file\n+end\n";
        let hunk = |old: &str, new: &str| Hunk { old: old.to_owned(), new: new.to_owned() };
        assert_eq!(hunks(diff), [hunk("same\n@@ old\n", "same\nnew\n"), hunk("end", "end\n")]);
    }

    #[test]
    fn an_output_cannot_close_its_fence() {
        assert_eq!(verbatim("a\n ```\nb\n"), prose("````\na\n ```\nb\n````"));
    }
}
