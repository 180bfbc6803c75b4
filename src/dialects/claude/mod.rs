//! Claude Code.

mod content;
mod launch;
mod profile;
mod requests;
mod trust;
mod tui;

use std::path::{Path, PathBuf};

pub use self::tui::replay_transcript;
use super::{Options, Plan, PromptFilter, Provider, Site};
use crate::messages::Fault;

/// Claude Code, as a provider.
#[derive(Clone, Debug)]
pub struct Claude {
    program: PathBuf,
}

impl Claude {
    /// The `claude` on `PATH`.
    pub fn on_path() -> Self {
        Self::at("claude")
    }

    /// This binary.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into() }
    }

    /// Drives the interactive terminal interface.
    pub fn tui(self) -> ClaudeTui {
        ClaudeTui(self)
    }
}

/// Claude Code's interactive terminal interface, on a pty.
#[derive(Clone, Debug)]
pub struct ClaudeTui(Claude);

const INSTALL_HINT: &str = "install Claude Code, or give the path of its binary";

impl Provider for ClaudeTui {
    fn name(&self) -> &str {
        "claude"
    }

    fn program(&self) -> &Path {
        &self.0.program
    }

    fn install_hint(&self) -> &str {
        INSTALL_HINT
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        tui::plan(options, site)
    }

    fn resumer(&self) -> Option<&dyn super::Resumer> {
        Some(&self.0)
    }

    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        Some(&tui::Composer)
    }
}

impl super::Resumer for Claude {
    fn check_session_id(&self, id: &str) -> Result<(), Fault> {
        launch::check_session_id(id)
    }
}
