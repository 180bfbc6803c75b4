//! Moves bytes in a stream: bounded, counted and hashed.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use sha2::{Digest, Sha256, digest::Output};

use super::{InstallError, Progress, Stage, error::At, provenance::Contents};

const CHUNK: usize = 256 << 10;

/// Bytes to be read once, and the name that errors give them.
pub(super) struct Stream<'a> {
    pub(super) origin: String,
    pub(super) length: Option<u64>,
    pub(super) reader: Box<dyn Read + 'a>,
}

impl<'a> Stream<'a> {
    pub(super) fn open(path: &Path) -> Result<Self, InstallError> {
        let file = File::open(path).at(path)?;
        let length = Some(file.metadata().at(path)?.len());
        Ok(Self { origin: path.display().to_string(), length, reader: Box::new(file) })
    }

    pub(super) fn reporting(self, stage: Stage, progress: &'a mut dyn FnMut(Progress)) -> Self {
        let so_far = Progress { stage, done: 0, total: self.length };
        Self { reader: Box::new(Reporting { reader: self.reader, so_far, progress }), ..self }
    }

    pub(super) fn into_bytes(self, limit: u64) -> Result<Vec<u8>, InstallError> {
        let mut bytes = Vec::new();
        self.drain(limit, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    pub(super) fn hash<H: Digest>(self, limit: u64) -> Result<Output<H>, InstallError> {
        let mut hasher = H::new();
        self.drain(limit, |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(hasher.finalize())
    }

    /// Writes a new file that only this user can reach, through to the disk.
    pub(super) fn save(self, path: &Path, executable: bool, limit: u64) -> Result<Contents, InstallError> {
        let mode = if executable { 0o700 } else { 0o600 };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path).at(path)?;
        let mut hasher = Sha256::new();
        let size = self.drain(limit, |chunk| {
            hasher.update(chunk);
            file.write_all(chunk).at(path)
        })?;
        file.sync_all().at(path)?;
        Ok(Contents { size, sha256: hex::encode(hasher.finalize()), executable })
    }

    fn drain(
        mut self,
        limit: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), InstallError>,
    ) -> Result<u64, InstallError> {
        let (mut buffer, mut size) = (vec![0; CHUNK], 0);
        let declared = self.length.unwrap_or(0);
        while size.max(declared) <= limit {
            match self.reader.read(&mut buffer) {
                Ok(0) if size < declared => return Err(InstallError::unreadable(&self.origin, "it ends early")),
                Ok(0) => return Ok(size),
                Ok(count) => {
                    take(&buffer[..count])?;
                    size += count as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(InstallError::unreadable(&self.origin, error)),
            }
        }
        Err(InstallError::TooLarge { origin: self.origin, limit })
    }
}

struct Reporting<'a> {
    reader: Box<dyn Read + 'a>,
    so_far: Progress,
    progress: &'a mut dyn FnMut(Progress),
}

impl Read for Reporting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.so_far.done += count as u64;
        (self.progress)(self.so_far);
        Ok(count)
    }
}
