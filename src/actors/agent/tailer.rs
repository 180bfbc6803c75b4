//! Follows a file that the agent writes: a transcript by its new lines, or a status file by its contents.

use std::{
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use actix::prelude::*;
use tokio::sync::Notify;

use super::dialect::{DialectActor, Drain, FromAgent};
use crate::{
    actors::message,
    journal::credits::Credits,
    sys::{
        fence::{Escape, Fence},
        lines::{Framer, MAX_AGENT_LINE, READ_SIZE},
        watch::Watch,
    },
};

/// Change events are only hints, so a lost one costs this much and no more.
const SAFETY_POLL: Duration = Duration::from_secs(2);
/// Where no watch can be had, as when the user's inotify instances have run out.
const POLL_WITHOUT_WATCH: Duration = Duration::from_millis(25);
/// Enough to reach past the headings with which any two transcripts of a session may begin.
const COMPARED_BYTES: u64 = 1024;

/// Turn to another file, from this offset.
pub(crate) struct Follow(pub(crate) PathBuf, pub(crate) u64);
/// Turn to the file beside the present one that holds this text, once there is one.
pub(crate) struct Seek(pub(crate) String);
/// Close the file, and follow none until the next [`Follow`].
pub(crate) struct Unfollow;
message!(Follow, Seek, Unfollow);

/// The name is part of it, since a new file can take a deleted one's inode.
#[derive(PartialEq)]
struct Identity(u64, u64, Option<OsString>);

impl Identity {
    fn of(path: &Path, file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), path.file_name().map(OsString::from))
    }
}

enum Mode {
    Lines(Lines),
    Snapshots { last: Vec<u8> },
}

struct Lines {
    offset: u64,
    framer: Framer,
    credits: Credits,
    /// The file that was last read. It stays open, so that it can be followed if the agent moves it unannounced.
    file: Option<File>,
    identity: Option<Identity>,
    has_moved: bool,
}

impl Lines {
    fn start_at(&mut self, offset: u64) {
        self.offset = offset;
        self.framer = Framer::new(MAX_AGENT_LINE);
    }

    /// Opens the file at this path, or keeps the one that has left it.
    fn reopen(&mut self, path: &Path, fence: &Fence) -> io::Result<()> {
        self.has_moved = false;
        let opened = fence.open(path);
        if let Some(escape) = Escape::behind(&opened) {
            return Err(escape.into());
        }
        let Ok(file) = opened else {
            self.has_moved = self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() > 0));
            // It has been deleted, so whatever takes its place holds only new lines.
            if !self.has_moved && self.file.take().is_some() {
                self.start_at(0);
            }
            return Ok(());
        };
        let metadata = file.metadata()?;
        let identity = Some(Identity::of(path, &metadata));
        if let Some(old) = self.file.as_ref().filter(|_| identity != self.identity) {
            // Another file has taken its place: a rewritten copy, or a new one after a deletion that went unseen.
            if metadata.len() == 0 {
                return Ok(());
            }
            if !begin_alike(old, &file)? {
                self.start_at(0);
            }
        }
        self.identity = identity;
        self.file = Some(file);
        Ok(())
    }

    /// Returns whether there is more to read at once.
    fn read(&mut self, path: &Path, fence: &Fence, dialect: &Addr<DialectActor>) -> io::Result<bool> {
        self.reopen(path, fence)?;
        let Some(file) = &self.file else {
            return Ok(false);
        };
        let size = file.metadata()?.len();
        if size < self.offset {
            // The agent took its last lines back.
            self.start_at(size);
            return Ok(false);
        }
        let mut bytes = vec![0; (size - self.offset).min(READ_SIZE as u64) as usize];
        file.read_exact_at(&mut bytes, self.offset)?;
        self.offset += bytes.len() as u64;
        self.framer.push(&bytes, |frame| dialect.do_send(FromAgent::frame(frame, &self.credits)));
        Ok(self.offset < size)
    }
}

pub(crate) struct Tailer {
    path: Option<PathBuf>,
    /// The text of a [`Seek`] that has found nothing yet.
    sought: Option<String>,
    mode: Mode,
    watch: Option<Watch>,
    changed: Arc<Notify>,
    /// How many [`Drain`]s wait for the end of the file.
    drains: usize,
    fence: Fence,
    dialect: Addr<DialectActor>,
}

impl Tailer {
    pub(crate) fn lines(credits: Credits, fence: Fence, dialect: Addr<DialectActor>) -> Self {
        let framer = Framer::new(MAX_AGENT_LINE);
        let lines = Lines { offset: 0, framer, credits, file: None, identity: None, has_moved: false };
        Self::new(Mode::Lines(lines), fence, dialect)
    }

    pub(crate) fn snapshots(fence: Fence, dialect: Addr<DialectActor>) -> Self {
        Self::new(Mode::Snapshots { last: Vec::new() }, fence, dialect)
    }

    fn new(mode: Mode, fence: Fence, dialect: Addr<DialectActor>) -> Self {
        Self { path: None, sought: None, mode, watch: None, changed: Arc::default(), drains: 0, fence, dialect }
    }

    fn look_later(&mut self, more_to_read: bool, ctx: &mut Context<Self>) {
        let changed = self.changed.clone();
        let has_moved = matches!(self.mode, Mode::Lines(Lines { has_moved: true, .. }));
        let poll =
            if self.path.is_none() || (self.watch.is_some() && !has_moved) { SAFETY_POLL } else { POLL_WITHOUT_WATCH };
        let credits = match &self.mode {
            Mode::Lines(lines) => Some(lines.credits.clone()),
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

    fn seek(&mut self) {
        let found = self
            .path
            .as_ref()
            .zip(self.sought.as_ref())
            .and_then(|(path, text)| newest_holding(path, text, &self.fence));
        if found.is_some() {
            self.path = found;
            self.sought = None;
            self.watch = None;
        }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        self.seek();
        // The watch comes before the read, so that no change falls between them.
        while let Some(path) = self.path.as_ref().filter(|_| self.watch.as_ref().is_none_or(Watch::is_outdated)) {
            self.watch = Watch::new(path, self.changed.clone());
            if self.watch.is_none() {
                break;
            }
        }
        let read = self.read();
        if let Some(escape) = Escape::behind(&read) {
            self.dialect.do_send(FromAgent::from(escape));
            self.path = None;
            self.watch = None;
        }
        let more_to_read = read.unwrap_or(false);
        if !more_to_read {
            for _ in 0..std::mem::take(&mut self.drains) {
                self.dialect.do_send(FromAgent::Drained);
            }
        }
        self.look_later(more_to_read, ctx);
    }

    /// Returns whether there is more to read at once.
    fn read(&mut self) -> io::Result<bool> {
        let Some(path) = &self.path else {
            return Ok(false);
        };
        match &mut self.mode {
            Mode::Lines(lines) => lines.read(path, &self.fence, &self.dialect),
            Mode::Snapshots { last } => {
                let mut contents = Vec::new();
                self.fence.open(path)?.read_to_end(&mut contents)?;
                if contents != *last {
                    last.clone_from(&contents);
                    self.dialect.do_send(FromAgent::Snapshot(contents));
                }
                Ok(false)
            }
        }
    }
}

fn begin_alike(one: &File, other: &File) -> io::Result<bool> {
    let length = one.metadata()?.len().min(other.metadata()?.len()).min(COMPARED_BYTES);
    let beginning = |file: &File| {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    };
    Ok(beginning(one)? == beginning(other)?)
}

/// The newest file of the same folder and extension as `like` that holds `text`.
fn newest_holding(like: &Path, text: &str, fence: &Fence) -> Option<PathBuf> {
    let files = fs::read_dir(like.parent()?).ok()?.flatten().map(|entry| entry.path());
    let of_its_kind = files.filter(|file| file.extension() == like.extension() && file.is_file());
    let holding = of_its_kind
        .filter(|file| fence.open(file).and_then(io::read_to_string).is_ok_and(|contents| contents.contains(text)));
    holding.max_by_key(|file| file.metadata().and_then(|file| file.modified()).ok())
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
        if let Mode::Lines(lines) = &mut self.mode {
            // The same file in another place would be read twice.
            let is_same = fs::metadata(&path).is_ok_and(|file| lines.identity == Some(Identity::of(&path, &file)));
            if !is_same {
                lines.start_at(from);
                lines.file = None;
                lines.identity = None;
            }
        }
        self.path = Some(path);
        self.watch = None;
        self.changed.notify_one();
    }
}

impl Handler<Unfollow> for Tailer {
    type Result = ();

    fn handle(&mut self, _: Unfollow, _: &mut Context<Self>) {
        if let Mode::Lines(lines) = &mut self.mode {
            lines.file = None;
            lines.identity = None;
        }
        self.path = None;
        self.watch = None;
    }
}

impl Handler<Seek> for Tailer {
    type Result = ();

    fn handle(&mut self, Seek(text): Seek, _: &mut Context<Self>) {
        self.sought = Some(text);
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
