//! Claude's status file, `sessions/<pid>.json`, and which conversation this Claude is in.
//!
//! A pid does not name one process: containers that share a home can give their Claudes the same one. Each then
//! writes its own status into whichever record is there. So the file is believed only where nothing of our own
//! Claude's says otherwise.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use serde::Deserialize;

use super::{Tui, run_state::RunState};
use crate::{
    dialects::{Effect, Effects},
    messages::{ErrorCode, Fault, Observation},
};

const OLDEST_FOR_INPUT: [u32; 3] = [2, 1, 316];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StatusFile {
    session_id: Option<String>,
    cwd: Option<PathBuf>,
    /// In milliseconds. An earlier process with the same pid may have left its file.
    started_at: Option<i64>,
    #[serde(flatten)]
    process: Process,
    version: String,
    status: String,
    waiting_for: String,
}

/// What tells two processes with one pid apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Process {
    proc_start: Option<String>,
    pid_domain: Option<String>,
}

impl StatusFile {
    fn is_older_than(&self, oldest: [u32; 3]) -> bool {
        let version: Result<Vec<u32>, _> = self.version.split('.').map(str::parse).collect();
        version.is_ok_and(|version| version.as_slice() < oldest.as_slice())
    }

    fn state(&self) -> Option<RunState> {
        match (self.status.as_str(), self.waiting_for.as_str()) {
            ("idle" | "shell", _) => Some(RunState::Resting),
            ("busy", _) => Some(RunState::Working),
            ("waiting", "dialog open") => Some(RunState::Dialog),
            ("waiting", _) => Some(RunState::Blocked),
            _ => None,
        }
    }
}

/// What we have from the status file.
#[derive(Debug, Default)]
pub(super) struct Status {
    /// The process whose record has named our conversation.
    process: Option<Process>,
    state: Option<RunState>,
    /// When the screen last belied a wait that the file tells of.
    pub(super) doubted_at: Option<Instant>,
}

impl Status {
    pub(super) fn is_found(&self) -> bool {
        self.process.is_some()
    }
}

impl Tui {
    pub(super) fn read_status(&mut self, file: StatusFile, now: Instant, effects: &mut Effects) {
        if file.started_at.is_some_and(|started| started < self.setup.launched.as_millisecond()) {
            return self.forget_status(now);
        }
        // While it resumes, Claude briefly has an id of its own.
        if file.session_id.as_ref() == Some(&self.setup.session_id) {
            self.status.process = Some(file.process.clone());
        }
        if self.status.process.as_ref() != Some(&file.process) {
            return self.forget_status(now);
        }
        if self.setup.takes_input && !self.is_ready && file.is_older_than(OLDEST_FOR_INPUT) {
            let [major, minor, patch] = OLDEST_FOR_INPUT;
            let message =
                format!("questions and approvals need Claude Code {major}.{minor}.{patch} or later; update it");
            return effects.observe(Observation::Failed(Fault::new(ErrorCode::Startup, message)));
        }
        self.status.state = file.state().or(self.status.state);
        self.weigh_status(now);
        // Where hooks run, one of them names a new conversation.
        if let Some(id) = file.session_id.filter(|_| self.last_typed_a_command && !self.has_session_hook) {
            let transcript = self.transcript_in(file.cwd.as_deref(), &id);
            self.change_session(id, transcript, effects);
        }
    }

    fn forget_status(&mut self, now: Instant) {
        self.status.state = None;
        self.weigh_status(now);
    }

    /// A dialog takes the composer's place. Beside the composer, "waiting" is a slow command or another Claude's word.
    pub(super) fn weigh_status(&mut self, now: Instant) {
        let says_waiting = matches!(self.status.state, Some(RunState::Dialog | RunState::Blocked));
        let is_doubted = says_waiting && self.screen.composer_has_text().is_some();
        self.status.doubted_at = is_doubted.then_some(now);
        self.run_states.status_file.note(if is_doubted { Some(RunState::Working) } else { self.status.state }, now);
    }

    fn transcript_in(&mut self, cwd: Option<&Path>, session_id: &str) -> PathBuf {
        if let Some(cwd) = cwd {
            self.setup.profile.move_to(cwd);
        }
        self.setup.profile.new_transcript(session_id)
    }

    /// Goes over to this conversation, if Claude is not in it already.
    pub(super) fn change_session(&mut self, id: String, transcript: PathBuf, effects: &mut Effects) {
        if id != self.setup.session_id {
            self.transcript.leave_history_behind();
            self.follow(transcript, effects);
            self.setup.session_id.clone_from(&id);
            effects.observe(Observation::SessionChanged(id));
        }
    }

    pub(super) fn follow(&mut self, file: PathBuf, effects: &mut Effects) {
        if file != self.setup.transcript {
            self.transcript.subagents.look_beside(&file);
            self.setup.transcript.clone_from(&file);
            effects.request(Effect::Follow(file, 0));
        }
    }
}
