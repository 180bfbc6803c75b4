//! The real CLIs, at the versions that this crate is tested against.

use std::path::PathBuf;

use crate::{
    dialects::{claude::Claude, codex::Codex},
    install::{InstallError, Pinner, Progress, Release, Source, Vendored, Version, default_root},
};

/// A vendor's command-line agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
}

impl Cli {
    /// The name of the executable.
    pub fn name(self) -> &'static str {
        self.release().name
    }

    /// The pinned version.
    pub fn version(self) -> Version {
        self.release().pin
    }

    /// The path of the pinned executable. The first call on a machine fetches it with `npm pack` into the
    /// [default root](default_root) and checks its digest; concurrent callers wait for that one download.
    pub fn install(self) -> Result<PathBuf, InstallError> {
        self.install_with(|_| {})
    }

    /// The same, telling how far it has come.
    pub fn install_with(self, mut progress: impl FnMut(Progress)) -> Result<PathBuf, InstallError> {
        let vendored = Vendored::new(self.release(), &default_root()?, self.version());
        Ok(vendored.install(&Source::Npm, &mut progress)?.program)
    }

    fn release(self) -> Release {
        match self {
            Self::Claude => Claude::release(),
            Self::Codex => Codex::release(),
        }
    }
}
