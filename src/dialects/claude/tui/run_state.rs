//! Whether Claude is working, at rest or waiting, from its ways of showing it.
//!
//! Terminal reports are sampled as it draws and may be off, but they can only be this Claude's. The status file shows
//! the dialogs of commands, but another Claude may write to it. Neither ends an ordinary turn: the transcript does.

use std::{collections::HashSet, time::Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunState {
    Resting,
    Working,
    /// A dialog that Esc closes.
    Dialog,
    /// A permission or a question.
    Blocked,
}

/// An OSC 7501 report.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum TerminalReport {
    RunState(RunState),
    /// Claude is exiting or restarting.
    Leaving,
    TaskListed(String),
    TaskCleared(String),
}

impl TerminalReport {
    pub(super) fn parse(report: &str) -> Option<Self> {
        let field = |name| report.split(':').find_map(|field| field.strip_prefix(name));
        let state = field("state=")?;
        if let Some(id) = field("id=").map(str::to_owned) {
            return Some(if state == "clear" { Self::TaskCleared(id) } else { Self::TaskListed(id) });
        }
        let message = field("msg=").and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        let state = match (state, field("kind=")) {
            ("clear", _) => return Some(Self::Leaving),
            ("idle" | "done" | "error", _) | ("blocked", Some("auth")) => RunState::Resting,
            // As in "1 shell still running", which it says between turns.
            ("working", _)
                if message.first().is_some_and(u8::is_ascii_digit) && message.ends_with(b" still running") =>
            {
                RunState::Resting
            }
            ("working", _) => RunState::Working,
            ("blocked", None) if message == b"dialog open" => RunState::Dialog,
            ("blocked", _) => RunState::Blocked,
            _ => return None,
        };
        Some(Self::RunState(state))
    }
}

/// What one source last reading, and since when. Sources repeat themselves, so only changes count.
#[derive(Debug, Default)]
pub(super) struct Source(Option<Reading>);

#[derive(Clone, Copy, Debug)]
struct Reading {
    state: RunState,
    since: Instant,
}

impl Source {
    pub(super) fn note(&mut self, state: Option<RunState>, now: Instant) {
        if self.state() != state {
            self.0 = state.map(|state| Reading { state, since: now });
        }
    }

    pub(super) fn state(&self) -> Option<RunState> {
        self.0.map(|reading| reading.state)
    }

    fn since(&self, wanted: RunState) -> Option<Instant> {
        self.0.filter(|reading| reading.state == wanted).map(|reading| reading.since)
    }
}

#[derive(Debug, Default)]
pub(super) struct RunStates {
    pub(super) terminal: Source,
    pub(super) status_file: Source,
    /// It tells only of a command's dialog, and only when the other two have not.
    pub(super) screen: Source,
    /// The background tasks that the terminal lists.
    pub(super) tasks: HashSet<String>,
}

impl RunStates {
    /// Since when any source has reading this.
    pub(super) fn since(&self, wanted: RunState) -> Option<Instant> {
        [&self.terminal, &self.status_file, &self.screen].into_iter().filter_map(|source| source.since(wanted)).min()
    }

    /// Where the terminal reports, the status file can deny that Claude rests, but it cannot claim it.
    pub(super) fn resting_since(&self) -> Option<Instant> {
        let witness = if self.terminal.state().is_some() { &self.terminal } else { &self.status_file };
        let since = witness.since(RunState::Resting)?;
        let is_denied =
            self.status_file.0.is_some_and(|reading| reading.state != RunState::Resting && reading.since >= since);
        (!is_denied && self.since(RunState::Dialog).is_none()).then_some(since)
    }

    /// Whether Claude says that it works, with no background task to account for that.
    pub(super) fn works_alone(&self) -> bool {
        self.terminal.state() == Some(RunState::Working) && self.tasks.is_empty()
    }
}
