//! The real CLIs, at the versions that this crate is tested against.

use std::path::PathBuf;

use super::packages::{NpmPackage, platform};
use crate::{
    dialects::{claude::Claude, codex::Codex},
    install::{InstallError, Pinner, Progress, Release, Source, Vendored, Version, default_root},
};

/// A vendor's command-line program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// OpenCode.
    OpenCode,
    /// Gemini CLI. It needs Node 24.
    Gemini,
    /// Qwen Code. It needs Node 24.
    Qwen,
    /// Copilot CLI.
    Copilot,
    /// Kimi Code. It needs Node 24.
    Kimi,
    /// acpx, a client of the Agent Client Protocol. It needs Node 24.
    Acpx,
}

/// Where a CLI comes from.
enum Pin {
    Release(Box<Release>),
    Npm { command: &'static str, package: NpmPackage },
}

impl Cli {
    /// The name of the executable.
    pub fn name(self) -> &'static str {
        match self.pin() {
            Pin::Release(release) => release.name,
            Pin::Npm { command, .. } => command,
        }
    }

    /// The pinned version.
    pub fn version(self) -> Version {
        match self.pin() {
            Pin::Release(release) => release.pin,
            Pin::Npm { package, .. } => package.version,
        }
    }

    /// The path of the pinned executable. The first call on a machine fetches it with `npm` into the
    /// [default root](default_root); concurrent callers wait for that one download. Claude Code and Codex are checked
    /// against a committed digest.
    pub fn install(self) -> Result<PathBuf, InstallError> {
        self.install_with(|_| {})
    }

    /// The same, telling how far it has come.
    pub fn install_with(self, mut progress: impl FnMut(Progress)) -> Result<PathBuf, InstallError> {
        match self.pin() {
            Pin::Release(release) => {
                let vendored = Vendored::new(*release, &default_root()?, self.version());
                Ok(vendored.install(&Source::Npm, &mut progress)?.program)
            }
            Pin::Npm { package, .. } => package.install(&mut progress),
        }
    }

    pub(super) fn needs_node(self) -> bool {
        matches!(self, Self::Gemini | Self::Qwen | Self::Kimi | Self::Acpx)
    }

    fn pin(self) -> Pin {
        let npm = |command, name: &str, version, file| Pin::Npm {
            command,
            package: NpmPackage { name: name.into(), version, file },
        };
        let platform = platform();
        match self {
            Self::Claude => Pin::Release(Box::new(Claude::release())),
            Self::Codex => Pin::Release(Box::new(Codex::release())),
            Self::OpenCode => npm("opencode", &format!("opencode-{platform}"), Version::new(1, 19, 5), "bin/opencode"),
            Self::Gemini => npm("gemini", "@google/gemini-cli", Version::new(0, 72, 0), "bundle/gemini.js"),
            Self::Qwen => npm("qwen", "@qwen-code/qwen-code", Version::new(0, 24, 4), "cli-entry.js"),
            Self::Copilot => npm("copilot", &format!("@github/copilot-{platform}"), Version::new(1, 0, 102), "copilot"),
            Self::Kimi => npm("kimi", "@moonshot-ai/kimi-code", Version::new(2, 11, 1), "dist/main.mjs"),
            Self::Acpx => npm("acpx", "acpx", Version::new(0, 19, 1), "dist/cli.js"),
        }
    }
}
