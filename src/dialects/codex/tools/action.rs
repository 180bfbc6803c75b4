//! What a tool call does, read from its item.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{COMMAND, DYNAMIC_CALL, EXEC_SUBAGENT_CALL, FILE_CHANGE, IMAGE_VIEW, MCP_CALL, SUBAGENT_CALL, diffs};
use crate::messages::ToolAction;

const SHELLS: [&str; 5] = ["bash", "zsh", "sh", "dash", "ksh"];
/// The model can name the shell. One that lies elsewhere may be any program, so the host must see it.
const SYSTEM_FOLDERS: [&str; 6] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin", "/nix/store"];

pub(in crate::dialects::codex) fn action_of(item: &Value) -> ToolAction {
    match item["type"].as_str().unwrap_or_default() {
        COMMAND => item["command"].as_str().map_or(ToolAction::Other, command_action),
        FILE_CHANGE => match diffs::paths(item) {
            // A host that checks each path would allow an empty list.
            paths if paths.is_empty() => ToolAction::Other,
            paths => ToolAction::Write { paths },
        },
        IMAGE_VIEW => match item["path"].as_str() {
            Some(path) => ToolAction::Read { paths: vec![PathBuf::from(path)] },
            None => ToolAction::Other,
        },
        "webSearch" => match item["action"]["url"].as_str() {
            Some(url) => ToolAction::Fetch { url: url.to_owned() },
            None => ToolAction::Search { paths: Vec::new() },
        },
        MCP_CALL => ToolAction::Mcp,
        DYNAMIC_CALL => ToolAction::Host,
        SUBAGENT_CALL | EXEC_SUBAGENT_CALL if gives_work(item["tool"].as_str().unwrap_or_default()) => {
            ToolAction::Subagent
        }
        _ => ToolAction::Other,
    }
}

/// The action of a command line, which Codex reports with its shell in front.
pub(in crate::dialects::codex) fn command_action(line: &str) -> ToolAction {
    ToolAction::Run { command: script_in(line).unwrap_or_else(|| line.to_owned()) }
}

/// The script of a line such as `/bin/bash -lc 'script'`.
fn script_in(line: &str) -> Option<String> {
    let [shell, flag, script] = <[String; 3]>::try_from(shlex::split(line)?).ok()?;
    let is_wrapper = is_system_shell(Path::new(&shell)) && matches!(flag.as_str(), "-c" | "-lc");
    is_wrapper.then_some(script)
}

fn is_system_shell(program: &Path) -> bool {
    let is_shell = SHELLS.iter().any(|shell| program.ends_with(shell));
    let is_in_system_folder = SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder));
    is_shell && is_in_system_folder && program.iter().all(|part| part != "..")
}

/// The other calls about subagents only list them, stop them or wait for them.
pub(in crate::dialects::codex) fn gives_work(tool: &str) -> bool {
    // The app-server writes `spawnAgent`, and `codex exec` writes `spawn_agent`.
    let tool = tool.replace('_', "").to_lowercase();
    matches!(tool.as_str(), "spawnagent" | "resumeagent" | "sendinput" | "sendmessage" | "followuptask")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_system_shell_is_taken_off() {
        assert_eq!(script_in("/bin/bash -lc 'echo hi'").as_deref(), Some("echo hi"));
        assert_eq!(script_in("/usr/bin/zsh -c ls").as_deref(), Some("ls"));
        for line in ["./bash -lc ls", "/bin/../tmp/bash -lc ls", "/bin/python -c ls", "/bin/sh -c ls more", "'"] {
            assert_eq!(command_action(line), ToolAction::Run { command: line.to_owned() });
        }
    }
}
