//! Keeps the host's own reads and writes within a wrapped agent's folders.
//!
//! The host runs outside a launcher's wrapper. An agent could make it fetch what the wrapper hides, by putting a
//! symbolic link in place of one of its files or by naming a path.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use super::beneath;

/// A path that the host does not follow.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{} leads out of the agent's folders, which is refused under a launcher; remove the link, or name its target as an extra directory",
    .0.display()
)]
pub(crate) struct Escape(PathBuf);

impl Escape {
    /// The escape that made this result an error, if one did.
    pub(crate) fn behind<T>(result: &io::Result<T>) -> Option<Self> {
        result.as_ref().err()?.get_ref()?.downcast_ref().cloned()
    }
}

impl From<Escape> for io::Error {
    fn from(escape: Escape) -> Self {
        Self::other(escape)
    }
}

/// The folders that a wrapped agent may write to. The default has none and refuses nothing, as fits a bare agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fence {
    /// They are free of links, and none is inside another. So the agent cannot put a link in the place of one.
    folders: Vec<PathBuf>,
}

impl Fence {
    pub(crate) fn around(mut folders: Vec<PathBuf>) -> Result<Self, Escape> {
        // An outer folder comes first, since the agent chooses where the paths below it lead.
        folders.sort_by_key(|folder| folder.components().count());
        let mut fence = Self::default();
        for folder in folders {
            fence.add(&folder)?;
        }
        Ok(fence)
    }

    pub(crate) fn add(&mut self, folder: &Path) -> Result<(), Escape> {
        if self.is_entered_by(folder) {
            return self.resolve(folder).map(drop);
        }
        let real_folder = real_path(folder);
        self.folders.retain(|inner| !inner.starts_with(&real_folder));
        self.folders.push(real_folder);
        Ok(())
    }

    /// Opens a file to read it. A pipe in its place does not block.
    pub(crate) fn open(&self, file: &Path) -> io::Result<File> {
        if !self.is_up() {
            return Ok(rustix::fs::open(file, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into());
        }
        let (folder, name) = self.split(file)?;
        beneath::open_to_read(&folder, &name)
    }

    /// A folder that the agent cannot replace, and the rest of the path. Open the two through [`beneath`], which
    /// does not follow a link that the agent has made since.
    pub(crate) fn split(&self, path: &Path) -> Result<(PathBuf, PathBuf), Escape> {
        if !self.is_up() {
            return Ok((path.to_owned(), PathBuf::new()));
        }
        let real_path = real_path(path);
        let split_at = |folder: &PathBuf| Some((folder.clone(), real_path.strip_prefix(folder).ok()?.to_owned()));
        self.folders.iter().find_map(split_at).ok_or_else(|| Escape(path.to_owned()))
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Escape> {
        let (mut resolved, rest) = self.split(path)?;
        resolved.extend(&rest);
        Ok(resolved)
    }

    fn is_up(&self) -> bool {
        !self.folders.is_empty()
    }

    /// Whether the path passes through an entry of one of the folders, so that the agent has a say in where it leads.
    fn is_entered_by(&self, path: &Path) -> bool {
        let is_inside = |path: &Path| {
            let real_path = real_path(path);
            self.folders.iter().any(|folder| real_path.starts_with(folder))
        };
        let entries = path.ancestors().filter(|entry| entry.file_name().is_some());
        self.is_up() && (entries.filter_map(Path::parent).any(is_inside) || is_inside(path))
    }

    /// Runs a provider's planning or lookup, in which this module's functions keep to the fence.
    ///
    /// Planning passes over a file that it cannot read. So the first refusal is kept, and takes the place of the plan.
    pub(crate) fn during<T>(&mut self, plan: impl FnOnce() -> T) -> Result<T, Escape> {
        let _reset = ResetPlanning;
        PLANNING.set(Planning { fence: self.clone(), first_escape: None });
        let planned = plan();
        let Planning { fence, first_escape } = PLANNING.take();
        *self = fence;
        first_escape.map_or(Ok(planned), Err)
    }
}

/// Where a path leads, though its last parts may not exist yet.
fn real_path(path: &Path) -> PathBuf {
    let resolved_from = |above: &Path| {
        let mut resolved = above.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(above).ok()?);
        Some(resolved)
    };
    path.ancestors().find_map(resolved_from).unwrap_or_else(|| path.to_owned())
}

thread_local! {
    /// One plan is made on one thread, by many small readers that need not know of launchers.
    static PLANNING: RefCell<Planning> = RefCell::default();
}

#[derive(Default)]
struct Planning {
    fence: Fence,
    first_escape: Option<Escape>,
}

impl Planning {
    fn refuse(&mut self, escape: Escape) {
        self.first_escape.get_or_insert(escape);
    }
}

/// A provider that panics must not leave its fence to the thread's next plan.
struct ResetPlanning;

impl Drop for ResetPlanning {
    fn drop(&mut self) {
        PLANNING.take();
    }
}

/// Whether this thread plans a wrapped agent.
pub(crate) fn is_up() -> bool {
    PLANNING.with_borrow(|planning| planning.fence.is_up())
}

/// The fence that this thread plans within.
pub(crate) fn current() -> Fence {
    PLANNING.with_borrow(|planning| planning.fence.clone())
}

/// Tells the fence of one more folder of the agent's, such as its profile, whose place only its provider knows.
pub(crate) fn add_folder(folder: &Path) {
    PLANNING.with_borrow_mut(|planning| {
        if planning.fence.is_up()
            && let Err(escape) = planning.fence.add(folder)
        {
            planning.refuse(escape);
        }
    });
}

/// Opens a file for a plan. One that is apart from the agent's folders, such as an administrator's, opens as usual.
pub(crate) fn open(file: &Path) -> io::Result<File> {
    PLANNING.with_borrow_mut(|planning| {
        if !planning.fence.is_entered_by(file) {
            return File::open(file);
        }
        let opened = planning.fence.open(file);
        if let Some(escape) = Escape::behind(&opened) {
            planning.refuse(escape);
        }
        opened
    })
}

/// All of a file that [`open`] opens.
pub(crate) fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(file)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read_to_string(file: &Path) -> io::Result<String> {
    io::read_to_string(open(file)?)
}

/// What to use for a path that a file of the agent's names, unless it is outside the fence.
pub(crate) fn admit(named: &Path) -> Option<PathBuf> {
    PLANNING.with_borrow_mut(|planning| planning.fence.resolve(named).map_err(|escape| planning.refuse(escape)).ok())
}
