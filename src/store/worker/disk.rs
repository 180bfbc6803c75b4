//! A worker's notes of the sessions that have files on its disk.
//!
//! They are kept here and not in the database, where a deleted session must leave no key behind, and where no path
//! could be trusted.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    messages::{ErrorCode, Fault},
    store::{SessionInfo, tables::random_id},
};

/// The name of the symbolic link that holds the disk's id. Making a link is one step, so two workers agree on the id.
const ID_LINK: &str = "id";

/// The folder of notes. All the workers that share it are one disk.
pub(super) struct Disk {
    pub(super) id: i64,
    folder: PathBuf,
}

/// One session's note: a line for each conversation and working folder. It is locked while its files are in use.
pub(super) struct Note {
    file: File,
    path: PathBuf,
    pub(super) lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    #[serde(flatten)]
    pub(super) info: SessionInfo,
    /// The folder that a worker has made for the session. The worker that tidies may keep its own folders elsewhere.
    pub(super) working_folder: Option<PathBuf>,
}

/// `turnwise/sessions` in `$XDG_STATE_HOME`, or else in `~/.local/state`.
fn default_folder() -> Option<PathBuf> {
    Some(crate::sys::state_folder::locate()?.join("sessions"))
}

pub(super) fn cannot_keep_notes(error: io::Error) -> Fault {
    Fault::new(ErrorCode::Store, format!("cannot note the session on the worker's disk: {error}")).with_source(error)
}

impl Disk {
    pub(super) fn open(folder: Option<&Path>) -> Result<Self, Fault> {
        let no_home =
            || Fault::new(ErrorCode::BadOptions, "a worker needs a state directory: set XDG_STATE_HOME or HOME");
        let folder = folder.map(Path::to_owned).or_else(default_folder).ok_or_else(no_home)?;
        match read_or_make_id(&folder) {
            Ok(id) => Ok(Self { id, folder }),
            Err(error) => {
                let message = format!("cannot use {} as the worker's state directory: {error}", folder.display());
                Err(Fault::new(ErrorCode::BadOptions, message).with_source(error))
            }
        }
    }

    /// The note of a session that is about to be served. Its earlier owner may still hold it too.
    pub(super) fn note_to_serve(&self, session: i64) -> io::Result<Note> {
        let (file, path) = self.file_of(session)?;
        file.lock_shared()?;
        Note::read(file, path)
    }

    /// The note of a session whose files are to be removed. Gives nothing while an owner holds it.
    pub(super) fn note_to_remove(&self, session: i64) -> io::Result<Option<Note>> {
        let (file, path) = self.file_of(session)?;
        match file.try_lock() {
            Ok(()) => Note::read(file, path).map(Some),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn file_of(&self, session: i64) -> io::Result<(File, PathBuf)> {
        let path = self.folder.join(format!("{session:016x}.jsonl"));
        Ok((File::options().read(true).append(true).create(true).mode(0o600).open(&path)?, path))
    }
}

fn read_or_make_id(folder: &Path) -> io::Result<i64> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let link = folder.join(ID_LINK);
    match std::os::unix::fs::symlink(random_id().to_string(), &link) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => fs::read_link(link)?.to_string_lossy().parse().map_err(io::Error::other),
    }
}

impl Note {
    fn read(file: File, path: PathBuf) -> io::Result<Self> {
        // A line that a crash has cut short is passed over.
        let lines = io::read_to_string(&file)?.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Self { file, path, lines })
    }

    /// Adds a line, unless there is one for the same conversation and folder.
    pub(super) fn add(&mut self, new: Line) -> io::Result<()> {
        if self
            .lines
            .iter()
            .all(|line| line.info.session_id != new.info.session_id || line.working_folder != new.working_folder)
        {
            self.file.write_all(format!("\n{}", serde_json::to_string(&new)?).as_bytes())?;
            self.lines.push(new);
        }
        Ok(())
    }

    pub(super) fn remove(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }
}
