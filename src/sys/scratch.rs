//! A session's private directory, for its socket and the files that its agent is given.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
    time::Duration,
};

/// A socket's whole path must fit in about a hundred bytes.
const LONGEST_PARENT: usize = 50;
/// Only Linux has it.
const IN_MEMORY: &str = "/dev/shm";
const LASTING_TEMPORARY: &str = "/var/tmp";
/// How long a deleted folder stays away while its agent is busy.
pub(crate) const RESTORED_WITHIN: Duration = Duration::from_secs(4);

/// A session's private folder. It is named at once, made on first use and removed on drop.
///
/// If the host is killed, the keeper removes it.
pub(crate) struct Scratch {
    path: PathBuf,
    /// The user who owns the folder, once it is made.
    owner: Option<u32>,
    /// The names and contents of what has been written, which may be secret.
    files: Vec<(String, Vec<u8>)>,
    /// Where the keeper's link was last seen to lead.
    link_target: Option<PathBuf>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let parent = Some(std::env::temp_dir()).filter(|parent| is_usable(parent)).unwrap_or_else(|| "/tmp".into());
        Self::under(&parent)
    }

    /// A folder for commands that run outside the agent's sandbox. A sandbox lets its own commands write in the
    /// temporary folder, where they could put another program or socket in the place of ours.
    ///
    /// `writable` are the other folders that they may write in.
    pub(crate) fn beyond_sandbox(writable: &[PathBuf]) -> Self {
        let can_be_used = |parent: &&Path| rustix::fs::access(*parent, rustix::fs::Access::WRITE_OK).is_ok();
        let is_exposed = |parent: &&Path| writable.iter().any(|folder| parent.starts_with(folder));
        let parents = [IN_MEMORY, LASTING_TEMPORARY].map(Path::new).into_iter().filter(can_be_used);
        Self::under(parents.min_by_key(is_exposed).unwrap_or(Path::new(LASTING_TEMPORARY)))
    }

    fn under(parent: &Path) -> Self {
        let path = parent.join(format!("turnwise-{}", uuid::Uuid::new_v4().simple()));
        Self { path, owner: None, files: Vec::new(), link_target: None }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.path.join("calls")
    }

    /// Where the keeper links its own program, for the agent's hooks and editor.
    pub(crate) fn helper_link(&self) -> PathBuf {
        self.path.join("helper")
    }

    pub(crate) fn is_made(&self) -> bool {
        self.owner.is_some()
    }

    pub(crate) fn make(&mut self) -> io::Result<()> {
        if !self.is_made() {
            self.create_folder().map_err(|error| {
                let parent = self.path.parent().unwrap_or(&self.path).display();
                io::Error::new(error.kind(), format!("cannot make a folder in {parent}: {error}; check TMPDIR"))
            })?;
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.make()?;
        self.create(name, contents)?;
        self.files.push((name.to_owned(), contents.to_vec()));
        Ok(())
    }

    /// Puts back what has been deleted. It fails with `AlreadyExists` if the folder's name is now somebody else's.
    pub(crate) fn restore(&mut self) -> io::Result<()> {
        match fs::symlink_metadata(&self.path) {
            Ok(folder) if folder.is_dir() && Some(folder.uid()) == self.owner => {}
            Ok(_) => {
                let message = format!("{} is no longer this session's private folder", self.path.display());
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
            }
            Err(_) => self.create_folder()?,
        }
        for (name, contents) in self.files.iter().filter(|(name, _)| !self.path.join(name).exists()) {
            self.create(name, contents)?;
        }
        match (fs::read_link(self.helper_link()), &self.link_target) {
            (Ok(target), _) => self.link_target = Some(target),
            (Err(_), Some(target)) => symlink(target, self.helper_link())?,
            (Err(_), None) => {}
        }
        Ok(())
    }

    fn create_folder(&mut self) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.path)?;
        self.owner = Some(fs::symlink_metadata(&self.path)?.uid());
        Ok(())
    }

    fn create(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path.join(name))?.write_all(contents)
    }
}

/// The helpers' commands hold this path as text, and `env` would take a word with `=` for a variable.
fn is_usable(parent: &Path) -> bool {
    parent.is_absolute() && parent.to_str().is_some_and(|text| text.len() <= LONGEST_PARENT && !text.contains('='))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.is_made() {
            _ = fs::remove_dir_all(&self.path);
        }
    }
}
