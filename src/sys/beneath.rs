//! Files beneath a folder, by names that come from outside. Neither a name nor a symbolic link leads out of the folder.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

/// Without `NONBLOCK`, a pipe in a file's place would block the open.
const OPEN_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// The regular files among these entries and below them, relative to the folder.
#[cfg_attr(not(feature = "store"), expect(dead_code))]
pub(crate) fn files(folder: &Path, entries: &[PathBuf]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut unvisited = entries.to_vec();
    while let Some(entry) = unvisited.pop() {
        match folder.join(&entry).symlink_metadata() {
            Ok(metadata) if metadata.is_file() => found.push(entry),
            Ok(metadata) if metadata.is_dir() => {
                let children = fs::read_dir(folder.join(&entry)).into_iter().flatten().flatten();
                unvisited.extend(children.map(|child| entry.join(child.file_name())));
            }
            _ => {}
        }
    }
    found
}

pub(crate) fn open_to_read(folder: &Path, name: &Path) -> io::Result<File> {
    open(folder, name, OFlags::RDONLY)
}

/// Makes the file and its folders, for this user alone, where they are missing.
pub(crate) fn open_to_write(folder: &Path, name: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    open(folder, name, OFlags::RDWR | OFlags::CREATE)
}

#[cfg(feature = "store")]
pub(crate) fn remove_file(folder: &Path, name: &Path) -> io::Result<()> {
    let (parent, file_name) = open_parent(folder, name, OFlags::RDONLY)?;
    Ok(rustix::fs::unlinkat(&parent, file_name, rustix::fs::AtFlags::empty())?)
}

fn open(folder: &Path, name: &Path, access: OFlags) -> io::Result<File> {
    let (parent, file_name) = open_parent(folder, name, access)?;
    Ok(rustix::fs::openat(&parent, file_name, OPEN_FLAGS | access, Mode::RUSR | Mode::WUSR)?.into())
}

/// Gives the folder that holds the file, and the file's name in that folder.
fn open_parent<'a>(folder: &Path, name: &'a Path, access: OFlags) -> io::Result<(File, &'a OsStr)> {
    let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
    let (true, Some(parents), Some(file_name)) = (is_plain, name.parent(), name.file_name()) else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "its name leads out of the agent's folder"));
    };
    let mut parent = File::open(folder)?;
    for part in parents {
        if access.contains(OFlags::CREATE) {
            _ = rustix::fs::mkdirat(&parent, part, Mode::RWXU);
        }
        parent = rustix::fs::openat(&parent, part, OPEN_FLAGS | OFlags::DIRECTORY, Mode::empty())?.into();
    }
    Ok((parent, file_name))
}
