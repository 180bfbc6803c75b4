//! What a maker publishes. Each provider states its own facts in these terms.

use std::{
    env::consts::{ARCH, OS},
    fmt,
    fs::File,
    io::Read,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::{InstallError, Version};

/// How one agent is released.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Release {
    /// Its folder under the root.
    pub name: &'static str,
    /// The version that is run unless another is named, and that is never pruned.
    pub pin: Version,
    /// The oldest version that is known to work. None is refused.
    pub oldest: Version,
    /// The program's path inside a version's folder.
    pub program: &'static str,
    /// The builds with a committed digest, for one platform.
    pub packages: fn(Platform) -> Vec<Package>,
    /// Who signs its releases, if anyone does.
    pub publisher: Option<Publisher>,
}

impl Release {
    /// An unsigned release, whose pin is also the oldest version that is known to work.
    pub fn new(
        name: &'static str,
        pin: Version,
        program: &'static str,
        packages: fn(Platform) -> Vec<Package>,
    ) -> Self {
        Self { name, oldest: pin.clone(), pin, program, packages, publisher: None }
    }
}

/// One build on npm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Package {
    /// The agent's version.
    pub version: Version,
    /// What `npm pack` is given.
    pub spec: String,
    /// The folder in the tarball that becomes the version's folder.
    pub folder: PathBuf,
    /// The committed digest.
    pub digest: Digest,
}

impl Package {
    /// The build of this version that `spec` names.
    pub fn new(version: Version, spec: impl Into<String>, folder: impl Into<PathBuf>, digest: Digest) -> Self {
        Self { version, spec: spec.into(), folder: folder.into(), digest }
    }
}

/// What the bytes must hash to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Digest {
    /// The program's SHA-256, in lower-case hex. It covers no other file, so no other is installed.
    Program(String),
    /// The tarball's SHA-512, in the form of npm's `dist.integrity`.
    Tarball(String),
}

/// Someone who signs a manifest of each release.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Publisher {
    /// Who that is.
    pub signer: Signer,
    /// Their armored OpenPGP public key. Its primary key must have the signer's fingerprint.
    pub key: String,
    /// The URL above `VERSION/manifest.json`, `VERSION/manifest.json.sig` and `VERSION/PLATFORM/PROGRAM`.
    pub site: String,
}

impl Publisher {
    /// A signer, their key, and the site that has their manifests.
    pub fn new(signer: Signer, key: impl Into<String>, site: impl Into<String>) -> Self {
        Self { signer, key: key.into(), site: site.into() }
    }
}

/// The holder of a signing key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(clippy::exhaustive_structs, reason = "a name and a key identify a signer")]
pub struct Signer {
    /// Their name.
    pub name: String,
    /// The key's fingerprint, in hex.
    pub fingerprint: String,
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.fingerprint)
    }
}

/// A system that the agents are built for. It displays as npm names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Platform {
    /// macOS on Apple silicon.
    DarwinArm64,
    /// macOS on Intel.
    DarwinX64,
    /// Linux with glibc, on arm64.
    LinuxArm64,
    /// Linux with musl, on arm64.
    LinuxArm64Musl,
    /// Linux with glibc, on x64.
    LinuxX64,
    /// Linux with musl, on x64.
    LinuxX64Musl,
}

impl Platform {
    /// This machine's.
    pub fn current() -> Result<Self, InstallError> {
        Ok(match (OS, ARCH) {
            ("macos", "aarch64") => Self::DarwinArm64,
            ("macos", "x86_64") => Self::DarwinX64,
            ("linux", "aarch64") if system_uses_musl() => Self::LinuxArm64Musl,
            ("linux", "aarch64") => Self::LinuxArm64,
            ("linux", "x86_64") if system_uses_musl() => Self::LinuxX64Musl,
            ("linux", "x86_64") => Self::LinuxX64,
            _ => return Err(InstallError::Platform(format!("{OS} on {ARCH}"))),
        })
    }
}

/// Looks at the loader that the shell names. Our own build says nothing: a static musl program runs anywhere.
fn system_uses_musl() -> bool {
    let mut header = Vec::new();
    File::open("/bin/sh").and_then(|shell| shell.take(4096).read_to_end(&mut header)).is_ok()
        && memchr::memmem::find(&header, b"/ld-musl-").is_some()
}
