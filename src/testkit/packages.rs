//! The npm packages that only tests need, and a Node to run them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::install::{InstallError, Progress, Version, default_root, fill_once};

const NODE: Version = Version::new(24, 16, 0);

/// A maker's package at a pinned version. npm checks it against the registry's digest; none is committed here.
pub(super) struct NpmPackage {
    /// Its name in the registry.
    pub name: String,
    pub version: Version,
    /// The file of the package that the tests use.
    pub file: &'static str,
}

impl NpmPackage {
    /// The path of the file. No install script runs.
    ///
    /// Optional packages come too, as they do for a user. With them, Gemini and Qwen run commands in a terminal.
    pub(super) fn install(&self, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, InstallError> {
        let folder_name = self.name.trim_start_matches('@').replace('/', "-");
        let folder = fill_once(&default_root()?, &folder_name, &self.version, progress, |staged| {
            let spec = format!("{}@{}", self.name, self.version);
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]);
            npm.arg("--prefix").arg(staged).arg(&spec).current_dir(staged);
            output_of(&mut npm, &format!("npm install {spec}")).map(drop)
        })?;
        let file = folder.join("node_modules").join(&self.name).join(self.file);
        if file.is_file() { Ok(file) } else { Err(InstallError::Damaged(folder)) }
    }
}

/// This machine's system and processor, as the names of npm's binary packages spell them.
pub(super) fn platform() -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    let processor = std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    format!("{system}-{processor}")
}

/// A Node that is new enough: conda-forge's where there is `micromamba`, or else the one on the `PATH`.
pub(super) fn node() -> Result<PathBuf, InstallError> {
    let Ok(micromamba) = which::which("micromamba") else {
        return node_on_path();
    };
    let folder = fill_once(&default_root()?, "node", &NODE, &mut |_| {}, |staged| {
        let spec = format!("nodejs={NODE}");
        let mut create = Command::new(micromamba);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        create.arg(staged.join("prefix")).arg(&spec);
        output_of(&mut create, &format!("micromamba create {spec}")).map(drop)
    })?;
    Ok(folder.join("prefix/bin/node"))
}

fn node_on_path() -> Result<PathBuf, InstallError> {
    let unfit = |found: &str| InstallError::Source {
        origin: "the PATH".to_owned(),
        reason: format!("this program needs Node {} or newer, and {found}; install it, or micromamba", NODE.major),
    };
    // A version manager's `node` is a script that needs the user's home, so Node itself tells where it is.
    let mut node = Command::new("node");
    node.args(["--print", "process.versions.node + ' ' + process.execPath"]);
    let answer = output_of(&mut node, "node").map_err(|_| unfit("no node runs"))?;
    let (version, path) = answer.trim_end().split_once(' ').ok_or_else(|| unfit("node tells no version"))?;
    if !Version::parse(version).is_ok_and(|version| version.major >= NODE.major) {
        return Err(unfit(&format!("node is {version}")));
    }
    Ok(Path::new(path).to_owned())
}

fn output_of(command: &mut Command, origin: &str) -> Result<String, InstallError> {
    let failure = |reason: String| InstallError::Source { origin: origin.to_owned(), reason };
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| failure(format!("the program does not start ({error}); install it")))?;
    if !output.status.success() {
        return Err(failure(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
