//! The one reader of a folder that is not trusted, for every vendor.
//!
//! An agent that distrusts a folder drops all that the folder says, the harmless and the restricting parts too.
//! Each provider puts those parts back through this reader, which never leaves the repository, and a notice names
//! the rest.

mod git;
mod git_programs;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

pub(super) use self::git_programs::{GIT_OVERRIDES, disable_git_programs};
use crate::{
    env::Environment,
    messages::{Notice, NoticeKind, Observation},
    sys::fence,
};

/// Claude skips a larger instruction file, and no real settings file comes near it.
const LARGEST_FILE: u64 = 4 << 20;
/// A folder chooses how many things it holds, and a notice should stay readable.
const MOST_NAMED: usize = 24;
/// A message cannot know whether its reader uses the library or a command.
pub(crate) const HOW_TO_TRUST: &str = "`trust(Trust::Yes)` in the library or `--trust` on a command line";

/// A working directory, and the repository around it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Folder {
    pub(super) cwd: PathBuf,
    /// The root of the repository, or the working directory if it is in none.
    pub(super) root: PathBuf,
    pub(super) is_in_repository: bool,
}

/// A file that was read.
pub(super) struct TextFile {
    /// Where it is, once links are followed.
    pub(super) real_path: PathBuf,
    pub(super) text: String,
}

impl Folder {
    /// `cwd` must be absolute and free of links.
    pub(super) fn locate(cwd: &Path, env: &Environment) -> Self {
        // A repository of dotfiles would make all of the user's secrets part of any folder below it.
        let home = env.path("HOME").and_then(|home| home.canonicalize().ok());
        let holds_home = |folder: &Path| folder != cwd && home.as_ref().is_some_and(|home| home.starts_with(folder));
        let root = cwd.ancestors().find(|folder| git::is_repository(folder)).filter(|root| !holds_home(root));
        Self { cwd: cwd.to_owned(), root: root.unwrap_or(cwd).to_owned(), is_in_repository: root.is_some() }
    }

    /// The main checkout, if this is a linked worktree. The two share their saved trust.
    pub(super) fn main_checkout(&self) -> Option<PathBuf> {
        git::main_checkout(&self.root)
    }

    /// The folders from the root down to the working directory.
    pub(super) fn down_from_root(&self) -> Vec<&Path> {
        let mut folders = Vec::from_iter(self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.root)));
        folders.reverse();
        folders
    }

    /// Whether a path without links is in the repository. `.git` is not, since it can hold a token.
    pub(super) fn contains(&self, real_path: &Path) -> bool {
        let is_git = |part: &std::ffi::OsStr| part.eq_ignore_ascii_case(".git");
        real_path.strip_prefix(&self.root).is_ok_and(|inside| !inside.iter().any(is_git))
    }

    /// Reads a file for the model. One that a link or `..` takes out of the repository is left out.
    pub(super) fn read(&self, file: &Path, left_out: &mut LeftOut) -> Option<TextFile> {
        let real_path = file.canonicalize().ok().filter(|real_path| real_path.is_file())?;
        if !self.contains(&real_path) {
            left_out.add(format!("{}, which leads out of the repository", self.name(file)));
            return None;
        }
        let Some(text) = read_text(&real_path) else {
            left_out.add(format!("{}, which is too large or cannot be read", self.name(file)));
            return None;
        };
        Some(TextFile { real_path, text })
    }

    /// A path as a notice shows it.
    pub(super) fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }
}

/// The root of the repository around a directory, and the main checkout if that root is a linked worktree.
pub(crate) fn repository_folders(cwd: &Path, env: &Environment) -> Vec<PathBuf> {
    let folder = Folder::locate(cwd, env);
    let mut folders = Vec::from_iter(folder.main_checkout());
    folders.push(folder.root);
    folders
}

/// The text of a regular file, wherever it is. Reading a pipe or a device might never end.
pub(super) fn read_text(file: &Path) -> Option<String> {
    let bytes = read_bytes(file, LARGEST_FILE)?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

fn read_bytes(file: &Path, limit: u64) -> Option<Vec<u8>> {
    let size = file.metadata().ok().filter(|file| file.is_file() && file.len() <= limit)?.len();
    let mut bytes = Vec::with_capacity(size as usize);
    fence::open(file).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// What distrust has removed from a folder.
#[derive(Debug, Default)]
pub(super) struct LeftOut(Vec<String>);

impl LeftOut {
    pub(super) fn add(&mut self, what: String) {
        if !self.0.contains(&what) {
            self.0.push(what);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn notice(&self) -> Option<Observation> {
        Some(Observation::Notice(Notice { kind: NoticeKind::Untrusted, text: self.text()? }))
    }

    /// A sentence that names it all, unless there is nothing to name.
    pub(super) fn text(&self) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let mut names = Vec::from_iter(self.0.iter().take(MOST_NAMED).cloned());
        if self.0.len() > MOST_NAMED {
            names.push(format!("and {} more", self.0.len() - MOST_NAMED));
        }
        Some(format!(
            "this folder is not trusted, so these were left out: {}. To use them, trust it with {HOW_TO_TRUST}",
            names.join("; ")
        ))
    }
}
