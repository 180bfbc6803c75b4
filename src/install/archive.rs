//! Unpacks an npm tarball, of which no entry is trusted.

use std::{
    io::Read,
    path::{Component, Path},
};

use flate2::read::GzDecoder;
use tar::{Archive, EntryType};

use super::{Digest, InstallError, Package, provenance::Files, store::create_private, transfer::Stream};

/// Several times any agent's size.
const LARGEST_UNPACKED: u64 = 2 << 30;

/// Writes the files of the package's folder that its digest covers.
pub(super) fn unpack(tarball: Stream, package: &Package, program: &Path, into: &Path) -> Result<Files, InstallError> {
    let unreadable = |error| InstallError::unreadable("the tarball", error);
    let mut archive = Archive::new(GzDecoder::new(tarball.reader).take(LARGEST_UNPACKED));
    let (mut files, mut unpacked) = (Files::new(), 0_u64);
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.path().map_err(unreadable)?.into_owned();
        let refusal = |problem| Err(InstallError::Archive { entry: name.clone(), problem });
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return refusal("leads out of the folder");
        }
        unpacked = unpacked.saturating_add(entry.size());
        if unpacked > LARGEST_UNPACKED {
            return Err(InstallError::TooLarge { origin: "the unpacked tarball".to_owned(), limit: LARGEST_UNPACKED });
        }
        match entry.header().entry_type() {
            EntryType::Regular => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return refusal("is a link or a special file"),
        }
        let Ok(relative) = name.strip_prefix(&package.folder) else { continue };
        if matches!(package.digest, Digest::Program(_)) && relative != program {
            continue;
        }
        if files.contains_key(relative) {
            return refusal("occurs twice");
        }
        let executable = relative == program || entry.header().mode().map_err(unreadable)? & 0o111 != 0;
        let path = into.join(relative);
        create_private(path.parent().unwrap_or(into))?;
        let contents = Stream { origin: format!("{name:?}"), length: Some(entry.size()), reader: Box::new(entry) };
        files.insert(relative.to_owned(), contents.save(&path, executable, LARGEST_UNPACKED)?);
    }
    if !files.contains_key(program) {
        return Err(InstallError::Archive { entry: package.folder.join(program), problem: "is missing" });
    }
    Ok(files)
}
