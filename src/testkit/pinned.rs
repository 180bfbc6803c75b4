//! The real CLIs, at the versions that this crate is tested against.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

/// A vendor's command-line agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
}

/// Why a pinned CLI could not be installed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// The vendor's package is not known for this platform.
    #[error("no pinned build for {OS} on {ARCH}")]
    Platform,
    /// There is nowhere to keep the download.
    #[error("no cache directory: set XDG_CACHE_HOME or HOME")]
    NoCache,
    /// `npm` or `tar` is missing or failed.
    #[error("`{command}` failed: {reason}")]
    Tool {
        /// The command line.
        command: String,
        /// Its error output, or why it did not start.
        reason: String,
    },
    /// The cache could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Cli {
    /// The name of the executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// The pinned version.
    pub fn version(self) -> &'static str {
        match self {
            Self::Claude => "2.1.358",
            Self::Codex => "0.177.4",
        }
    }

    /// The path of the pinned executable. The first call on a machine fetches it with `npm pack` into `turnwise/`
    /// under the user's cache directory; concurrent callers wait for that one download.
    pub fn install(self) -> Result<PathBuf, InstallError> {
        let (package, executable) = self.package()?;
        let cache = cache_home()?.join("turnwise");
        let installed = cache.join(format!("{}-{}", self.name(), self.version()));
        if !installed.exists() {
            fs::create_dir_all(&cache)?;
            let lock = File::create(cache.join(format!("{}.lock", self.name())))?;
            lock.lock()?;
            if !installed.exists() {
                fetch(&package, &cache, &installed)?;
            }
        }
        Ok(installed.join(executable))
    }

    /// The npm package, and the executable's path inside it.
    fn package(self) -> Result<(String, String), InstallError> {
        let cpu = match (OS, ARCH) {
            ("linux", "x86_64") => "x64",
            ("linux", "aarch64") => "arm64",
            _ => return Err(InstallError::Platform),
        };
        let version = self.version();
        Ok(match self {
            Self::Claude => (format!("@anthropic-ai/claude-code-linux-{cpu}@{version}"), "claude".into()),
            Self::Codex => {
                (format!("@openai/codex@{version}-linux-{cpu}"), format!("vendor/{ARCH}-unknown-linux-musl/bin/codex"))
            }
        })
    }
}

fn cache_home() -> Result<PathBuf, InstallError> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    configured.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(InstallError::NoCache)
}

/// Unpacks beside `destination` and renames, so that an interrupted download never looks installed.
fn fetch(package: &str, cache: &Path, destination: &Path) -> Result<(), InstallError> {
    let stage = tempfile::tempdir_in(cache)?;
    let archive = run(Command::new("npm").args(["pack", "--loglevel=error", package]).current_dir(&stage))?;
    run(Command::new("tar").args(["-xzf", archive.trim()]).current_dir(&stage))?;
    Ok(fs::rename(stage.path().join("package"), destination)?)
}

fn run(command: &mut Command) -> Result<String, InstallError> {
    let reason = match command.output() {
        Ok(output) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(InstallError::Tool { command: format!("{command:?}"), reason })
}
