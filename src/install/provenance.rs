//! The record that is kept with each install.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tempfile::NamedTempFile;

use super::{Digest, InstallError, Progress, Signer, Stage, Version, error::At, transfer::Stream};

const FILE_NAME: &str = "provenance.json";

/// A version on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Installed {
    /// The agent's version.
    pub version: Version,
    /// The program's absolute path.
    pub program: PathBuf,
    /// Where it came from, and what vouched for it.
    pub provenance: Provenance,
}

/// Where an install came from, and what vouched for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The URL of the bytes without its credentials, or the `npm pack` command.
    pub source: String,
    /// The digest that they matched.
    pub digest: Digest,
    /// Whose signature over that digest was checked, if anyone's was.
    pub signer: Option<Signer>,
    pub(super) files: Files,
}

pub(super) type Files = BTreeMap<PathBuf, Contents>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) size: u64,
    pub(super) sha256: String,
    pub(super) executable: bool,
}

impl Provenance {
    /// The record in a version's folder, unless a look at its files shows the install to be broken.
    pub(super) fn read(folder: &Path) -> Option<Self> {
        let provenance: Self = serde_json::from_slice(&fs::read(folder.join(FILE_NAME)).ok()?).ok()?;
        let looks_right = |(name, contents): (&PathBuf, &Contents)| {
            folder.join(name).symlink_metadata().is_ok_and(|file| {
                let has_mode = file.mode() & 0o022 == 0 && (!contents.executable || file.mode() & 0o100 != 0);
                file.is_file() && file.len() == contents.size && has_mode
            })
        };
        provenance.files.iter().all(looks_right).then_some(provenance)
    }

    /// Replaces the record in one step. It is drafted in `staging`, where a crash leaves nothing for good.
    pub(super) fn write(&self, folder: &Path, staging: &Path) -> Result<(), InstallError> {
        let path = folder.join(FILE_NAME);
        let write = || -> io::Result<()> {
            let mut draft = NamedTempFile::new_in(staging)?;
            draft.write_all(&serde_json::to_vec_pretty(self)?)?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            Ok(())
        };
        write().at(&path)
    }

    /// Whether every file still has the bytes that were installed.
    pub(super) fn is_intact(&self, folder: &Path, progress: &mut dyn FnMut(Progress)) -> Result<bool, InstallError> {
        for (name, contents) in &self.files {
            let file = Stream::open(&folder.join(name))?.reporting(Stage::Verifying, progress);
            if hex::encode(file.hash::<Sha256>(contents.size)?) != contents.sha256 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
