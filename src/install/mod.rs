//! Our own copy of an agent, at a known version and verified.
//!
//! There are two guarantees, so two traits: a [`Pinner`] installs bytes that match a committed digest, and an
//! [`Installer`] installs bytes that a named publisher signed. Both block the calling thread.
//!
//! ```no_run
//! use turnwise::{Claude, Driver, dialects::Provider, install::{Source, default_root}};
//!
//! let claude = Claude::vendored(default_root()?);
//! if let Some(pinner) = claude.pinner() {
//!     pinner.install(&Source::Npm, &mut |_| {})?;
//! }
//! let driver = Driver::new(claude)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod download;
mod error;
mod fetch;
mod manifest;
mod provenance;
mod proxy;
mod release;
mod store;
mod transfer;
mod vendored;

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

pub use error::InstallError;
pub use provenance::{Installed, Provenance};
pub use release::{Digest, Package, Platform, Publisher, Release, Signer};
pub use semver::Version;
#[cfg(feature = "testkit")]
pub(crate) use store::fill_once;
pub use vendored::Vendored;

/// The provider runs its own copy of the agent, and can install one whose bytes match a committed digest.
pub trait Pinner {
    /// Where the program is, or will be.
    fn program(&self) -> &Path;

    /// The version that the provider runs.
    fn version(&self) -> &Version;

    /// Installs that version unless it is there already. A version without a committed digest is refused.
    fn install(&self, source: &Source, progress: &mut dyn FnMut(Progress)) -> Result<Installed, InstallError>;

    /// That version's install, if its files are all there at their recorded sizes. Nothing is hashed.
    fn installed(&self) -> Result<Option<Installed>, InstallError>;

    /// Hashes that version's files again, and compares them with what was installed.
    fn verify(&self) -> Result<Installed, InstallError>;

    /// This agent's complete installs under the root, newest first.
    fn list(&self) -> Result<Vec<Installed>, InstallError>;

    /// Removes every version but the newest `keep` complete ones, the pin and the provider's own, and names them.
    fn prune(&self, keep: usize) -> Result<Vec<Version>, InstallError>;
}

/// The provider can install a copy of the agent that its publisher signed.
pub trait Installer {
    /// Whose signature is required.
    fn signer(&self) -> &Signer;

    /// Installs the provider's version from the publisher's site, or from a mirror with the same paths.
    ///
    /// It never falls back to an unsigned source. A copy that came from one is kept only if the signature covers it.
    fn install_signed(
        &self,
        mirror: Option<&str>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Installed, InstallError>;
}

/// Where a [`Pinner`] gets the maker's npm tarball.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// `npm pack`, with the user's own registry, proxy and certificates.
    Npm,
    /// The URL of the tarball itself.
    Tarball(String),
}

/// What vouches for a provider's program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SigningIdentity {
    /// A publisher's signature.
    SignedBy(Signer),
    /// A committed digest alone.
    PinnedUnsigned,
    /// Nothing: the program is the user's own.
    NotVendored,
}

impl SigningIdentity {
    pub(crate) fn of(pinner: Option<&dyn Pinner>, installer: Option<&dyn Installer>) -> Self {
        let Some(pinner) = pinner else { return Self::NotVendored };
        let signer = match pinner.installed() {
            Ok(Some(installed)) => installed.provenance.signer,
            Ok(None) | Err(_) => installer.map(|installer| installer.signer().clone()),
        };
        signer.map_or(Self::PinnedUnsigned, Self::SignedBy)
    }
}

impl fmt::Display for SigningIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SignedBy(signer) => write!(f, "signed by {signer}"),
            Self::PinnedUnsigned => f.write_str("pinned but unsigned"),
            Self::NotVendored => f.write_str("not vendored"),
        }
    }
}

/// How far an install has come. One that finds its work done reports nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// The bytes of this stage so far.
    pub done: u64,
    /// The bytes of this stage in all, if that is known.
    pub total: Option<u64>,
}

impl From<Stage> for Progress {
    fn from(stage: Stage) -> Self {
        Self { stage, done: 0, total: None }
    }
}

/// A part of an install.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Another install of this agent holds the lock.
    #[strum(to_string = "waiting for another install")]
    Waiting,
    /// Fetching. `npm` tells no byte counts.
    Downloading,
    /// Hashing a file on disk.
    Verifying,
    /// Reading the tarball.
    Unpacking,
}

/// `turnwise` in the user's cache directory: `$XDG_CACHE_HOME`, or else `~/.cache`.
pub fn default_root() -> Result<PathBuf, InstallError> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = configured.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(InstallError::NoCache)?;
    Ok(cache.join("turnwise"))
}
