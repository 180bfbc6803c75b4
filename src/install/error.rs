//! Why an install fails.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{Signer, Version};

/// Why an agent could not be installed, listed, verified or pruned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// The maker has no build for this platform.
    #[error("there is no build for {0}")]
    Platform(String),
    /// There is no default root.
    #[error("no cache directory: set XDG_CACHE_HOME or HOME")]
    NoCache,
    /// An unsigned source was asked for a version that nothing vouches for.
    #[error("no digest is committed for {version}, so only a signed source can install it; the pin is {pin}")]
    NoDigest {
        /// The version asked for.
        version: Version,
        /// The pinned one.
        pin: Version,
    },
    /// Someone else could replace what is in a folder.
    #[error("{} {problem}; correct that, or choose another root", path.display())]
    UnsafeFolder {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A source is unreachable, refused, or broke off.
    #[error("cannot read {origin}: {reason}")]
    Source {
        /// The URL without its credentials, the command, or the file.
        origin: String,
        /// What happened.
        reason: String,
    },
    /// A source holds more than it may.
    #[error("{origin} is larger than {limit} bytes")]
    TooLarge {
        /// The source.
        origin: String,
        /// The most that it may hold.
        limit: u64,
    },
    /// The manifest does not carry the publisher's signature.
    #[error("the release manifest is not signed by {signer}: {reason}")]
    Signature {
        /// The publisher.
        signer: Signer,
        /// Why the check failed.
        reason: String,
    },
    /// The manifest is signed, but is not one that we can read.
    #[error("cannot understand the release manifest: {0}")]
    Manifest(String),
    /// The manifest is signed, but is another release's.
    #[error("the release manifest is for {found}, not {wanted}")]
    WrongVersion {
        /// The version asked for.
        wanted: Version,
        /// The manifest's.
        found: String,
    },
    /// The bytes are not the ones that were pinned or signed.
    #[error("the download's digest is {found}, not {expected}; nothing was installed")]
    WrongDigest {
        /// The committed or signed digest.
        expected: String,
        /// That of the bytes.
        found: String,
    },
    /// The tarball holds something that we do not unpack, or lacks the program.
    #[error("the tarball is refused: {entry:?} {problem}")]
    Archive {
        /// The entry's name.
        entry: PathBuf,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The version's folder does not hold what was installed.
    #[error("{} is missing or has changed; remove it and install again", .0.display())]
    Damaged(PathBuf),
    /// The file system refused.
    #[error("{}: {error}", path.display())]
    File {
        /// Where.
        path: PathBuf,
        /// Why.
        error: io::Error,
    },
}

impl InstallError {
    pub(super) fn unreadable(origin: &str, reason: impl ToString) -> Self {
        Self::Source { origin: origin.to_owned(), reason: reason.to_string() }
    }
}

/// Names the file in an error of the file system.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, InstallError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, InstallError> {
        self.map_err(|error| InstallError::File { path: path.to_owned(), error })
    }
}
