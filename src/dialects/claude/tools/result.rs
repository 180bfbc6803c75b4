//! How a call ended, and what it printed.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    OpenCall,
    action::{LAUNCHING_TOOLS, SHELL_TOOLS},
    diffs::ShellEdits,
    read_report,
};
use crate::messages::{ToolResult, ToolStatus};

/// The tags that Claude puts around a whole result, for the model.
const WRAPPERS: [(&str, &str); 3] = [
    ("<tool_use_error>", "</tool_use_error>"),
    ("<persisted-output>", "</persisted-output>"),
    ("<system-reminder>", "</system-reminder>"),
];

/// What Claude records beside a result, and the model does not see.
#[derive(Debug, Default)]
pub(in crate::dialects::claude) struct Evidence<'a> {
    /// The tool's own typed result. The headless stream leaves it out for a subagent.
    pub(in crate::dialects::claude) report: Option<&'a RawValue>,
    /// Why the call did not run to its end.
    pub(in crate::dialects::claude) denial_kind: Option<&'a str>,
    pub(in crate::dialects::claude) permission: Option<&'a PermissionDecision>,
    /// Whether the call has made a new file.
    pub(in crate::dialects::claude) has_created_file: bool,
    /// Whether we have interrupted the call's turn.
    pub(in crate::dialects::claude) is_interrupted: bool,
}

/// The outcome of a call's permission check.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(in crate::dialects::claude) struct PermissionDecision {
    decision: String,
}

impl Evidence<'_> {
    fn status_of_error(&self) -> ToolStatus {
        let was_rejected = self.permission.is_some_and(|permission| permission.decision == "reject");
        match self.denial_kind {
            None if was_rejected => ToolStatus::Denied,
            None => ToolStatus::Failed,
            // A cancel refuses the approval that is open.
            Some(_) if self.is_interrupted => ToolStatus::Cancelled,
            Some("cancelled" | "interrupted") => ToolStatus::Cancelled,
            // Claude also calls it a rejection when a running tool is interrupted.
            Some("user-rejected") if !was_rejected => ToolStatus::Cancelled,
            Some(_) => ToolStatus::Denied,
        }
    }
}

/// The report of a command that did not fail.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ShellReport {
    stdout: String,
    stderr: String,
    interrupted: bool,
    is_image: bool,
    background_task_id: Option<String>,
    /// Claude explains an exit code of 1 that is no error, such as that of a `grep` that finds nothing.
    return_code_interpretation: Option<String>,
    /// The output was too long, and the result says where it is.
    persisted_output_path: Option<String>,
    bash_edit_diff: ShellEdits,
}

/// The report of a subagent that its caller has waited for.
#[derive(Deserialize)]
struct SubagentReport {
    content: Value,
}

pub(super) fn describe(result: &mut ToolResult, call: &OpenCall, evidence: &Evidence<'_>) {
    if result.is_error {
        result.status = evidence.status_of_error();
    }
    let tool = call.tool.as_str();
    let typed_output = match result.is_error {
        true if SHELL_TOOLS.contains(&tool) => read_shell_failure(result),
        false if SHELL_TOOLS.contains(&tool) => read_shell_report(result, evidence),
        false if LAUNCHING_TOOLS.contains(&tool) => {
            read_report::<SubagentReport>(evidence.report).and_then(|report| plain_text(&report.content))
        }
        _ => None,
    };
    if let Some(output) = typed_output.or_else(|| plain_text(&result.content)) {
        let placeholder = ToolResult::new("", result.status, Value::Null);
        *result = std::mem::replace(result, placeholder).with_output(output);
    }
}

/// A failed command's error. Its first line is Claude's own, and the only place that has the exit code.
struct ShellFailure<'a> {
    exit_code: i32,
    output: &'a str,
}

impl<'a> ShellFailure<'a> {
    fn read(error: &'a str) -> Option<Self> {
        let text = error.strip_prefix("Exit code ")?;
        let (code, output) = text.split_once('\n').unwrap_or((text, ""));
        Some(Self { exit_code: code.parse().ok()?, output })
    }
}

/// Sets the exit code, and returns what the command printed.
fn read_shell_failure(result: &mut ToolResult) -> Option<String> {
    let failure = ShellFailure::read(result.content.as_str()?)?;
    result.exit_code = Some(failure.exit_code);
    Some(failure.output.to_owned())
}

/// The plain text in a tool's error, as a hook is given it.
pub(in crate::dialects::claude) fn error_text(tool: &str, error: String) -> String {
    match ShellFailure::read(&error) {
        Some(failure) if SHELL_TOOLS.contains(&tool) => failure.output.to_owned(),
        _ => error,
    }
}

/// Returns what the command printed, without the notes that Claude adds for the model.
fn read_shell_report(result: &mut ToolResult, evidence: &Evidence<'_>) -> Option<String> {
    let report: ShellReport = read_report(evidence.report)?;
    result.diffs = report.bash_edit_diff.into_diffs();
    if report.background_task_id.is_some() {
        return None;
    }
    if report.interrupted {
        result.status = ToolStatus::Cancelled;
    } else {
        result.exit_code = Some(i32::from(report.return_code_interpretation.is_some()));
    }
    if report.is_image || report.persisted_output_path.is_some() {
        return None;
    }
    Some(both_streams(report.stdout, &report.stderr))
}

fn both_streams(mut stdout: String, stderr: &str) -> String {
    if !stdout.is_empty() && !stderr.is_empty() {
        stdout.push('\n');
    }
    stdout + stderr
}

/// The plain text in a tool's report, as a hook is given it. A report that has none is given as JSON.
pub(in crate::dialects::claude) fn response_text(mut report: Value) -> String {
    for pointer in ["", "/stdout", "/file/content", "/content"] {
        let text = match report.pointer_mut(pointer) {
            Some(Value::String(text)) if pointer != "/content" => Some(std::mem::take(text)),
            Some(blocks @ Value::Array(_)) => plain_text(blocks),
            _ => None,
        };
        if let Some(text) = text {
            return both_streams(text, report["stderr"].as_str().unwrap_or_default());
        }
    }
    report.to_string()
}

/// The text of a result's content, or `None` where that is the content itself.
fn plain_text(content: &Value) -> Option<String> {
    match content {
        Value::String(text) => unwrapped(text).map(str::to_owned),
        Value::Array(blocks) => {
            let texts = blocks.iter().filter_map(|block| block["text"].as_str());
            Some(Vec::from_iter(texts.map(|text| unwrapped(text).unwrap_or(text))).join("\n"))
        }
        _ => None,
    }
}

fn unwrapped(text: &str) -> Option<&str> {
    let inside = |(opening, closing): &(&str, &str)| text.strip_prefix(opening)?.trim_end().strip_suffix(closing);
    WRAPPERS.iter().find_map(inside).map(|text| text.trim_matches('\n'))
}
