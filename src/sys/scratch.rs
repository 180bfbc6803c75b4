//! A session's private directory, for its socket and the files that its agent is given.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

/// A socket's whole path must fit in about a hundred bytes.
const LONGEST_PARENT: usize = 50;

/// Named at once, made on first use, removed on drop. If the host is killed, the keeper removes it.
#[derive(Debug)]
pub(crate) struct Scratch {
    path: PathBuf,
    made: bool,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let parent = Some(std::env::temp_dir()).filter(|parent| is_usable(parent)).unwrap_or_else(|| "/tmp".into());
        Self { path: parent.join(format!("turnwise-{}", uuid::Uuid::new_v4().simple())), made: false }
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
        self.made
    }

    pub(crate) fn make(&mut self) -> io::Result<()> {
        if !self.made {
            DirBuilder::new().mode(0o700).create(&self.path).map_err(|error| {
                let parent = self.path.parent().unwrap_or(&self.path).display();
                io::Error::new(error.kind(), format!("cannot make a folder in {parent}: {error}; check TMPDIR"))
            })?;
            self.made = true;
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.make()?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path.join(name))?.write_all(contents)
    }
}

/// The helpers' commands hold this path as text, and `env` would take a word with `=` for a variable.
fn is_usable(parent: &Path) -> bool {
    parent.is_absolute() && parent.to_str().is_some_and(|text| text.len() <= LONGEST_PARENT && !text.contains('='))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.made {
            _ = fs::remove_dir_all(&self.path);
        }
    }
}
