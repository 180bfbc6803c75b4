//! What a call does, from its tool's name and its input.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::dialects::paths::normalised;
use crate::messages::ToolAction;

/// The tools whose result is a subagent's launch or its report.
pub(in crate::dialects::claude) const LAUNCHING_TOOLS: [&str; 2] = ["Agent", "Task"];
/// The tools that run a command to its end. A monitor's command outlives its call.
pub(super) const SHELL_TOOLS: [&str; 2] = ["Bash", "PowerShell"];

/// The folders against which Claude resolves a path that the model has written.
#[derive(Clone, Debug, Default)]
pub(in crate::dialects::claude) struct Folders {
    /// It follows the shell's `cd`.
    pub(in crate::dialects::claude) cwd: PathBuf,
    pub(in crate::dialects::claude) home: PathBuf,
}

impl Folders {
    /// A call that lacks the argument that says what it does is [`ToolAction::Other`], so no policy allows it by mistake.
    pub(in crate::dialects::claude) fn action(&self, tool: &str, input: &Value) -> ToolAction {
        let text = |name: &str| input[name].as_str().map(str::to_owned);
        let paths = |name: &str| input[name].as_str().map(|path| vec![self.absolute(path)]);
        let run = || text("command").map(|command| ToolAction::Run { command });
        let action = match tool {
            "Monitor" => run().or_else(|| input["ws"]["url"].as_str().map(|url| ToolAction::Fetch { url: url.into() })),
            "Read" => paths("file_path").map(|paths| ToolAction::Read { paths }),
            "NotebookRead" => paths("notebook_path").map(|paths| ToolAction::Read { paths }),
            "LSP" => paths("filePath").map(|paths| ToolAction::Read { paths }),
            "Write" | "Edit" | "MultiEdit" => paths("file_path").map(|paths| ToolAction::Write { paths }),
            "NotebookEdit" => paths("notebook_path").map(|paths| ToolAction::Write { paths }),
            "Grep" | "LS" => Some(ToolAction::Search { paths: vec![self.search_root(input)] }),
            "Glob" => Some(ToolAction::Search { paths: vec![self.glob_root(input)] }),
            "WebSearch" => Some(ToolAction::Search { paths: Vec::new() }),
            "WebFetch" => text("url").map(|url| ToolAction::Fetch { url }),
            "Workflow" | "SendMessage" => Some(ToolAction::Subagent),
            "ListMcpResourcesTool" | "ReadMcpResourceTool" | "ReadMcpResourceDirTool" => Some(ToolAction::Mcp),
            _ if SHELL_TOOLS.contains(&tool) => run(),
            _ if LAUNCHING_TOOLS.contains(&tool) => Some(ToolAction::Subagent),
            _ if tool.starts_with("mcp__") => Some(ToolAction::Mcp),
            _ => None,
        };
        action.unwrap_or_default()
    }

    /// Resolves a path by its text alone, as Claude does.
    fn absolute(&self, written: &str) -> PathBuf {
        let written = Path::new(written.trim());
        match written.strip_prefix("~") {
            Ok(below_home) => normalised(&self.home.join(below_home)),
            Err(_) => normalised(&self.cwd.join(written)),
        }
    }

    fn search_root(&self, input: &Value) -> PathBuf {
        self.absolute(input["path"].as_str().unwrap_or_default())
    }

    /// An absolute pattern takes the search out of its folder, to the part of the pattern that has no wildcard.
    fn glob_root(&self, input: &Value) -> PathBuf {
        let pattern = Path::new(input["pattern"].as_str().unwrap_or_default());
        if pattern.is_relative() {
            return self.search_root(input);
        }
        let is_literal = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        normalised(&pattern.components().take_while(is_literal).collect::<PathBuf>())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn action(tool: &str, input: Value) -> Value {
        json!(Folders { cwd: "/work/app".into(), home: "/home/me".into() }.action(tool, &input))
    }

    #[test]
    fn paths_are_absolute_and_normal() {
        for (written, absolute) in [
            ("./a/../b", "/work/app/b"),
            (" ~/x ", "/home/me/x"),
            ("~x", "/work/app/~x"),
            ("../../../etc//passwd", "/etc/passwd"),
        ] {
            assert_eq!(action("Read", json!({"file_path": written})), json!({"kind": "read", "paths": [absolute]}));
        }
    }

    #[test]
    fn a_search_names_where_it_really_looks() {
        assert_eq!(action("Grep", json!({"pattern": "/etc"}))["paths"], json!(["/work/app"]));
        assert_eq!(action("Glob", json!({"pattern": "*.rs", "path": "src"}))["paths"], json!(["/work/app/src"]));
        assert_eq!(action("Glob", json!({"pattern": "/etc/*/x", "path": "src"}))["paths"], json!(["/etc"]));
    }

    #[test]
    fn a_call_without_its_argument_is_of_no_known_kind() {
        for tool in ["Bash", "PowerShell", "Monitor", "Read", "Write", "WebFetch"] {
            assert_eq!(action(tool, json!({})), json!({"kind": "other"}));
        }
    }
}
