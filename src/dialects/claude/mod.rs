//! Claude Code: headless by default, or through its terminal interface.

mod answer;
mod api_error;
mod command_output;
mod content;
mod conversation_files;
mod headless;
mod launch;
mod mcp;
mod notification;
mod permission_mode;
mod profile;
mod provider;
#[cfg(feature = "install")]
mod release;
mod requests;
mod rewrite;
mod rules;
mod schedule;
mod settings;
mod subagents;
mod tools;
mod trust;
mod tui;
mod untrusted;

use std::path::PathBuf;

#[cfg(feature = "cli")]
pub(crate) use self::settings::anchor_paths;
pub use self::tui::{replay_transcript, replay_transcript_file};
use super::binary::Binary;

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
