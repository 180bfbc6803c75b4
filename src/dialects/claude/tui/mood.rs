//! Whether Claude is working, at rest or waiting, from its two ways of saying so.
//!
//! Terminal reports are sampled as it draws and may be off. The status file lags them, and is the only one
//! that shows a dialog. Neither ends an ordinary turn: the transcript does.

use std::{path::PathBuf, time::Instant};

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mood {
    Resting,
    Working,
    /// A dialog that Esc closes.
    Dialog,
    /// A permission or a question.
    Blocked,
}

impl Mood {
    /// Reads an OSC 7501 report. Those with an `id` are about a background task.
    pub(super) fn from_report(report: &str) -> Option<Self> {
        let field = |name| report.split(':').find_map(|field| field.strip_prefix(name));
        match (field("state=")?, field("kind=")) {
            _ if field("id=").is_some() => None,
            ("idle" | "done" | "error", _) | ("blocked", Some("auth")) => Some(Self::Resting),
            ("working", _) => Some(Self::Working),
            ("blocked", _) => Some(Self::Blocked),
            _ => None,
        }
    }
}

/// `sessions/<pid>.json`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StatusFile {
    pub(super) session_id: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    /// In milliseconds. An earlier process with the same pid may have left its file.
    pub(super) started_at: Option<i64>,
    version: String,
    status: String,
    waiting_for: String,
}

impl StatusFile {
    pub(super) fn is_older_than(&self, oldest: [u32; 3]) -> bool {
        let version: Result<Vec<u32>, _> = self.version.split('.').map(str::parse).collect();
        version.is_ok_and(|version| version.as_slice() < oldest.as_slice())
    }

    pub(super) fn mood(&self) -> Option<Mood> {
        match (self.status.as_str(), self.waiting_for.as_str()) {
            ("idle" | "shell", _) => Some(Mood::Resting),
            ("busy", _) => Some(Mood::Working),
            ("waiting", "dialog open") => Some(Mood::Dialog),
            ("waiting", _) => Some(Mood::Blocked),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Terminal,
    StatusFile,
}

/// The last word of each source, and since when. Both repeat themselves, so only changes count.
#[derive(Debug, Default)]
pub(super) struct Moods([Option<(Mood, Instant)>; 2]);

impl Moods {
    pub(super) fn note(&mut self, source: Source, mood: Mood, now: Instant) {
        let last = &mut self.0[source as usize];
        if last.is_none_or(|(last, _)| last != mood) {
            *last = Some((mood, now));
        }
    }

    /// Since when either source has said this.
    pub(super) fn since(&self, wanted: Mood) -> Option<Instant> {
        self.0.iter().flatten().filter(|(mood, _)| *mood == wanted).map(|(_, since)| *since).min()
    }

    /// The latest change decides: with a shell in the background, the terminal goes on saying "working".
    pub(super) fn resting_since(&self) -> Option<Instant> {
        let (latest, _) = self.0.iter().flatten().max_by_key(|(_, since)| *since)?;
        self.since(Mood::Resting).filter(|_| *latest == Mood::Resting && self.since(Mood::Dialog).is_none())
    }
}
