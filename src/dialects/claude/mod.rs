//! Claude Code: headless by default, or through its terminal interface.

mod api_error;
mod command_output;
mod content;
mod headless;
mod launch;
mod mcp;
mod notification;
mod profile;
#[cfg(feature = "install")]
mod release;
mod requests;
mod rules;
mod schedule;
mod settings;
mod skipped;
mod subagents;
mod trust;
mod tui;
mod untrusted;

use std::path::PathBuf;

#[cfg(feature = "cli")]
pub(crate) use self::settings::anchor_paths;
pub use self::tui::replay_transcript;
pub(crate) use self::untrusted::instructions_hook_main;
use self::{rules::Rules, subagents::Subagents};
use super::{
    BlockReporter, ImageReader, Isolator, Options, Plan, PromptFilter, Provider, Resumer, SchemaConstrainer, Site,
    SubagentDefiner, TaskStopper, ToolLists, TurnLimiter,
    binary::{Binary, runs_binary},
};
use crate::messages::Fault;

/// Claude Code, headless: JSON lines on its stdio.
#[derive(Clone, Debug)]
pub struct Claude {
    binary: Binary,
    config_dir: Option<PathBuf>,
}

/// Claude Code's interactive terminal interface, on a pty.
#[derive(Clone, Debug)]
pub struct ClaudeTui(Claude);

impl Claude {
    /// The `claude` on `PATH`.
    pub fn on_path() -> Self {
        Self::at("claude")
    }

    /// This binary.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self::running(Binary::at(program.into(), "Claude Code"))
    }

    fn running(binary: Binary) -> Self {
        Self { binary, config_dir: None }
    }

    /// Its profile: login, settings and history. The default is the user's own.
    pub fn config_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { config_dir: Some(directory.into()), ..self }
    }

    /// Drives the interactive terminal interface instead.
    pub fn tui(self) -> ClaudeTui {
        ClaudeTui(self)
    }
}

/// What does not depend on the interface.
macro_rules! shared_by_both {
    () => {
        fn name(&self) -> &str {
            "claude"
        }

        offers!(resumer: Resumer, tool_lists: ToolLists);
        offers!(block_reporter: BlockReporter, isolator: Isolator);
    };
}

macro_rules! offers {
    ($($accessor:ident: $capability:ident),+) => {$(
        fn $accessor(&self) -> Option<&dyn $capability> {
            Some(&Rules)
        }
    )+};
}

impl Provider for Claude {
    shared_by_both!();
    offers!(image_reader: ImageReader, task_stopper: TaskStopper);
    offers!(schema_constrainer: SchemaConstrainer, turn_limiter: TurnLimiter);
    runs_binary!(binary);

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        headless::plan(self, options, &site)
    }

    fn subagent_definer(&self) -> Option<&dyn SubagentDefiner> {
        Some(&Subagents::InAFile)
    }
}

impl Provider for ClaudeTui {
    shared_by_both!();
    runs_binary!(0.binary);

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        tui::plan(&self.0, options, &site)
    }

    fn subagent_definer(&self) -> Option<&dyn SubagentDefiner> {
        Some(&Subagents::InArgv)
    }

    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        Some(&tui::Composer)
    }
}
