//! Tool calls and their results, in words that are the same for every agent.

use std::{borrow::Cow, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// A tool call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolUse {
    /// The agent's own name for the tool.
    pub tool: String,
    /// Its arguments, as the agent gave them.
    pub input: Value,
    /// Pairs the call with its result.
    pub tool_use_id: String,
    /// What the call does.
    #[serde(default)]
    pub action: ToolAction,
}

impl ToolUse {
    /// A call.
    pub fn new(tool_use_id: impl Into<String>, tool: impl Into<String>, input: Value, action: ToolAction) -> Self {
        Self { tool: tool.into(), input, tool_use_id: tool_use_id.into(), action }
    }
}

/// What a tool call does, whichever agent makes it. Paths are absolute.
///
/// ```
/// use turnwise::{Approval, Reply, ToolAction};
///
/// fn judge(approval: &Approval) -> Reply {
///     match &approval.action {
///         ToolAction::Run { command } if command == "cargo test" => Reply::Allow,
///         ToolAction::Read { .. } | ToolAction::Search { .. } => Reply::Allow,
///         _ => Reply::Deny,
///     }
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolAction {
    /// It runs a shell command.
    Run {
        /// The command as the model wrote it, without the agent's shell wrapper.
        command: String,
    },
    /// It reads files.
    Read {
        /// The files.
        paths: Vec<PathBuf>,
    },
    /// It makes, changes, moves or deletes files.
    Write {
        /// The files.
        paths: Vec<PathBuf>,
    },
    /// It searches files, or the web.
    Search {
        /// Where it looks. A search of the web has none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        paths: Vec<PathBuf>,
    },
    /// It fetches a page.
    Fetch {
        /// The page's address.
        url: String,
    },
    /// It launches a subagent, or gives one more work.
    Subagent,
    /// It calls a tool of an MCP server.
    Mcp,
    /// It calls a tool of the host's.
    Host,
    /// It does anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// A tool's answer.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(from = "WireToolResult<'static>")]
#[schemars(with = "WireToolResult<'static>")]
pub struct ToolResult {
    /// The call that it answers.
    pub tool_use_id: String,
    /// As the agent gave it: a string, blocks or an object.
    pub content: Value,
    /// Whether the tool failed, was refused or was stopped.
    pub is_error: bool,
    /// How the call ended.
    pub status: ToolStatus,
    /// The exit code of a command, where the agent tells.
    pub exit_code: Option<i32>,
    /// The changes that it made to files, as far as the agent tells.
    pub diffs: Vec<FileDiff>,
    /// The call as it really ran, if an edit or a hook changed it after its `tool_use`.
    pub ran: Option<Box<ToolUse>>,
    /// Present where it is not `content` itself. An output can be many megabytes, so it is not held twice.
    other_output: Option<String>,
}

impl ToolResult {
    /// A result whose output is its `content`, if that is a string.
    pub fn new(tool_use_id: impl Into<String>, status: ToolStatus, content: Value) -> Self {
        Self {
            tool_use_id: tool_use_id.into(),
            content,
            is_error: status != ToolStatus::Completed,
            status,
            exit_code: None,
            diffs: Vec::new(),
            ran: None,
            other_output: None,
        }
    }

    /// Gives it another output than its `content`.
    pub fn with_output(mut self, output: String) -> Self {
        self.other_output = Some(output).filter(|output| output != self.content.as_str().unwrap_or_default());
        self
    }

    /// What the tool printed or returned, as plain text.
    pub fn output(&self) -> &str {
        self.other_output.as_deref().or(self.content.as_str()).unwrap_or_default()
    }
}

/// A tool's answer.
#[derive(Serialize, Deserialize, JsonSchema)]
struct WireToolResult<'a> {
    /// The call that it answers.
    tool_use_id: Cow<'a, str>,
    /// As the agent gave it: a string, blocks or an object.
    content: Cow<'a, Value>,
    /// Whether the tool failed, was refused or was stopped.
    is_error: bool,
    /// How the call ended.
    #[serde(default)]
    status: ToolStatus,
    /// What the tool printed or returned, as plain text.
    #[serde(default)]
    output: Cow<'a, str>,
    /// The exit code of a command, where the agent tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    /// The changes that it made to files, as far as the agent tells.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    diffs: Cow<'a, [FileDiff]>,
    /// The call as it really ran, if an edit or a hook changed it after its `tool_use`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ran: Option<Cow<'a, ToolUse>>,
}

impl Serialize for ToolResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let wire = WireToolResult {
            tool_use_id: Cow::Borrowed(&self.tool_use_id),
            content: Cow::Borrowed(&self.content),
            is_error: self.is_error,
            status: self.status,
            output: Cow::Borrowed(self.output()),
            exit_code: self.exit_code,
            diffs: Cow::Borrowed(&self.diffs),
            ran: self.ran.as_deref().map(Cow::Borrowed),
        };
        wire.serialize(serializer)
    }
}

impl From<WireToolResult<'_>> for ToolResult {
    fn from(wire: WireToolResult<'_>) -> Self {
        let result = Self::new(wire.tool_use_id, wire.status, wire.content.into_owned());
        let result = result.with_output(wire.output.into_owned());
        let ran = wire.ran.map(|call| Box::new(call.into_owned()));
        Self { ran, is_error: wire.is_error, exit_code: wire.exit_code, diffs: wire.diffs.into_owned(), ..result }
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It ran to its end, or went on in the background.
    Completed,
    /// It ran and failed, or its arguments were wrong.
    Failed,
    /// A person, a rule or a hook refused it, so it did not run.
    Denied,
    /// It was stopped before its end.
    Cancelled,
    /// One that a later version has added, or that an earlier one did not name.
    #[default]
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// The change to one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileDiff {
    /// The file's absolute path.
    pub path: PathBuf,
    /// What happened to it.
    pub change: FileChange,
    /// Its path before, if it was moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_path: Option<PathBuf>,
    /// The hunks of a unified diff, each from its `@@` line on. It is empty where the agent does not tell.
    pub diff: String,
}

impl FileDiff {
    /// The change to a file that stays where it is.
    pub fn new(path: impl Into<PathBuf>, change: FileChange, diff: impl Into<String>) -> Self {
        Self { path: path.into(), change, old_path: None, diff: diff.into() }
    }

    /// A new file with this text.
    pub fn added(path: impl Into<PathBuf>, text: &str) -> Self {
        Self::new(path, FileChange::Added, whole_file_hunk("", text))
    }

    /// The removal of a file that had this text.
    pub fn deleted(path: impl Into<PathBuf>, text: &str) -> Self {
        Self::new(path, FileChange::Deleted, whole_file_hunk(text, ""))
    }

    /// A change that replaces all of one text with another.
    pub(crate) fn replaced(path: impl Into<PathBuf>, old: &str, new: &str) -> Self {
        Self::new(path, FileChange::Modified, whole_file_hunk(old, new))
    }
}

/// The hunk that removes every line of `old` and adds every line of `new`. Equal texts have no hunk.
fn whole_file_hunk(old: &str, new: &str) -> String {
    if old == new {
        return String::new();
    }
    // The unified format numbers an empty range by the line before it.
    let range = |text: &str| format!("{},{}", usize::from(!text.is_empty()), text.lines().count());
    let mut hunk = format!("@@ -{} +{} @@\n", range(old), range(new));
    for (sign, text) in [('-', old), ('+', new)] {
        for line in text.split_inclusive('\n') {
            hunk.push(sign);
            hunk.push_str(line);
        }
        if !hunk.ends_with('\n') {
            hunk.push_str("\n\\ No newline at end of file\n");
        }
    }
    hunk
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileChange {
    /// It was made.
    Added,
    /// It was removed.
    Deleted,
    /// It was changed or moved.
    #[serde(other)]
    Modified,
}
