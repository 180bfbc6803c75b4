//! Follows a file that the agent writes: a transcript by its new lines, or a status file by its contents.

use std::{
    ffi::OsString,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use actix::prelude::*;
use tokio::sync::Notify;

use super::{
    credits::Credits,
    dialect::{DialectActor, Drain, Heard},
    message,
};
use crate::sys::{
    lines::{Framer, MAX_AGENT_LINE, READ_SIZE},
    watch::Watch,
};

/// Change events are only hints, so a lost one costs this much and no more.
const SAFETY_POLL: Duration = Duration::from_secs(2);
/// Where no watch can be had, as when the user's inotify instances have run out.
const POLL_WITHOUT_WATCH: Duration = Duration::from_millis(25);

/// Turn to another file, from this offset.
pub(super) struct Follow(pub(super) PathBuf, pub(super) u64);
message!(Follow);

/// The name is part of it, since a new file can take a deleted one's inode.
#[derive(PartialEq)]
struct Identity(u64, u64, Option<OsString>);

impl Identity {
    fn of(path: &Path, file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), path.file_name().map(OsString::from))
    }
}

enum Mode {
    Lines { offset: u64, framer: Framer, credits: Credits },
    Snapshots { last: Vec<u8> },
}

pub(super) struct Tailer {
    path: Option<PathBuf>,
    /// The file that was last read, which may have been moved since.
    identity: Option<Identity>,
    mode: Mode,
    watch: Option<Watch>,
    changed: Arc<Notify>,
    /// How many [`Drain`]s wait for the end of the file.
    drains: usize,
    dialect: Addr<DialectActor>,
}

impl Tailer {
    pub(super) fn lines(credits: Credits, dialect: Addr<DialectActor>) -> Self {
        Self::new(Mode::Lines { offset: 0, framer: Framer::new(MAX_AGENT_LINE), credits }, dialect)
    }

    pub(super) fn snapshots(dialect: Addr<DialectActor>) -> Self {
        Self::new(Mode::Snapshots { last: Vec::new() }, dialect)
    }

    fn new(mode: Mode, dialect: Addr<DialectActor>) -> Self {
        Self { path: None, identity: None, mode, watch: None, changed: Arc::default(), drains: 0, dialect }
    }

    fn look_later(&mut self, more_to_read: bool, ctx: &mut Context<Self>) {
        let changed = self.changed.clone();
        let poll = if self.watch.is_some() { SAFETY_POLL } else { POLL_WITHOUT_WATCH };
        let credits = match &self.mode {
            Mode::Lines { credits, .. } => Some(credits.clone()),
            Mode::Snapshots { .. } => None,
        };
        let due = async move {
            match more_to_read {
                true => tokio::task::yield_now().await,
                false => _ = tokio::time::timeout(poll, changed.notified()).await,
            }
            if let Some(credits) = credits {
                credits.room().await;
            }
        };
        ctx.spawn(due.into_actor(self).map(|(), this, ctx| this.look(ctx)));
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        // The watch comes before the read, so that no change falls between them.
        while let Some(path) = self.path.as_ref().filter(|_| self.watch.as_ref().is_none_or(Watch::is_outdated)) {
            self.watch = Watch::new(path, self.changed.clone());
            if self.watch.is_none() {
                break;
            }
        }
        let more_to_read = self.read().unwrap_or(false);
        if !more_to_read {
            (0..std::mem::take(&mut self.drains)).for_each(|_| self.dialect.do_send(Heard::Drained));
        }
        self.look_later(more_to_read, ctx);
    }

    /// Returns whether there is more to read at once.
    fn read(&mut self) -> io::Result<bool> {
        let Some(path) = &self.path else {
            return Ok(false);
        };
        match &mut self.mode {
            Mode::Lines { offset, framer, credits } => {
                let file = File::open(path)?;
                let metadata = file.metadata()?;
                let size = metadata.len();
                self.identity = Some(Identity::of(path, &metadata));
                if size < *offset {
                    // The agent took its last lines back.
                    (*offset, *framer) = (size, Framer::new(MAX_AGENT_LINE));
                }
                let mut bytes = vec![0; (size - *offset).min(READ_SIZE as u64) as usize];
                file.read_exact_at(&mut bytes, *offset)?;
                *offset += bytes.len() as u64;
                framer.push(&bytes, |frame| self.dialect.do_send(Heard::frame(frame, credits)));
                Ok(*offset < size)
            }
            Mode::Snapshots { last } => {
                let contents = fs::read(path)?;
                if contents != *last {
                    last.clone_from(&contents);
                    self.dialect.do_send(Heard::Snapshot(contents));
                }
                Ok(false)
            }
        }
    }
}

impl Actor for Tailer {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.look_later(false, ctx);
    }
}

impl Handler<Follow> for Tailer {
    type Result = ();

    fn handle(&mut self, Follow(path, from): Follow, _: &mut Context<Self>) {
        // The same file in another place would be read twice.
        let is_same = fs::metadata(&path).is_ok_and(|file| self.identity == Some(Identity::of(&path, &file)));
        if !is_same && let Mode::Lines { offset, framer, .. } = &mut self.mode {
            (*offset, *framer, self.identity) = (from, Framer::new(MAX_AGENT_LINE), None);
        }
        (self.path, self.watch) = (Some(path), None);
        self.changed.notify_one();
    }
}

impl Handler<Drain> for Tailer {
    type Result = ();

    fn handle(&mut self, _: Drain, _: &mut Context<Self>) {
        self.drains += 1;
        self.changed.notify_one();
    }
}
