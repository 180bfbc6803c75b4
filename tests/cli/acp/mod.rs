//! `turnwise acp`, as an editor sees it.

mod client;
mod endings;
mod own_dialect;
mod processes;
mod protocol;
mod sessions;
mod settings;
mod tools;

use std::{fs, path::Path};

use serde_json::json;
use turnwise::testkit::{Cli, Step, Testbed};

use self::client::Client;
use crate::harness;

/// Makes a test of this function for each of the two agents.
macro_rules! on_both_agents {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test(&super::Agent::new(turnwise::testkit::Cli::Claude));
            }

            #[test]
            fn codex() {
                super::$test(&super::Agent::new(turnwise::testkit::Cli::Codex));
            }
        }
    )+};
}
use on_both_agents;

/// A real CLI in its testbed, and the calls by which its model does things.
struct Agent {
    bed: Testbed,
    cli: Cli,
}

impl Agent {
    fn new(cli: Cli) -> Self {
        let bed = harness::testbed(cli, harness::INSTANT);
        let settings = bed.home().join(".codex/config.toml");
        // On a busy machine Codex would begin a turn before an MCP server has started.
        let own = "tools.update_plan.enabled = true\nmcp_optional_startup_grace_ms = 60000\n";
        fs::write(&settings, own.to_owned() + &fs::read_to_string(&settings).unwrap()).unwrap();
        Self { bed, cli }
    }

    fn either<T>(&self, claude: T, codex: T) -> T {
        if self.cli == Cli::Claude { claude } else { codex }
    }

    fn command(&self, flags: &[&str]) -> std::process::Command {
        let mut command = self.bed.command(crate::TURNWISE);
        command.args(["acp", "--agent", self.either("claude", "codex")]).args(flags);
        command.env("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1");
        command
    }

    /// An editor with no optional capability.
    fn editor(&self, flags: &[&str]) -> Client {
        Client::start(self.command(flags), self.bed.project(), json!({}))
    }

    /// A command that needs approval, unless permissions are bypassed.
    fn asks_to_run(&self, command: &str) -> Step {
        self.either(harness::bash(command), harness::escalated(command))
    }

    fn runs(&self, command: &str) -> Step {
        self.either(harness::bash(command), harness::exec_command(command))
    }

    /// Changes the file's line `old` to `new`.
    fn edits(&self, file: &Path) -> Vec<Step> {
        let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
        let patch = format!("*** Begin Patch\n*** Update File: {}\n@@\n-old\n+new\n*** End Patch\n", file.display());
        self.either(
            vec![Step::tool("Read", json!({"file_path": file})), Step::tool("Edit", edit)],
            vec![Step::tool("apply_patch", json!(patch))],
        )
    }

    /// An editor whose agent can [delegate](Self::delegates), and asks about nothing.
    fn editor_with_subagents(&self) -> Client {
        // Only this model of Codex's gives its subagent a task that the scripted model can read.
        self.editor(&["--bypass-permissions", "--model", self.either("opus", "gpt-5.5")])
    }

    fn delegates(&self, work: &str) -> Step {
        self.either(
            Step::tool("Agent", json!({"description": "help", "prompt": work, "run_in_background": true})),
            Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": work})),
        )
    }
}
