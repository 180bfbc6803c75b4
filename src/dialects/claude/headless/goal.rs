//! Whether a `/goal` was met. The stream ends alike either way, and only the transcript has Claude's verdict.

use std::path::Path;

use serde::Deserialize;

use crate::{
    dialects::{Effect, Effects},
    messages::json,
};

/// The goal that a prompt has set, until a turn has been judged by it.
#[derive(Debug, Default)]
pub(super) enum Goal {
    #[default]
    None,
    Set,
    /// The end of the transcript has been asked for.
    Reading,
    Read(Status),
}

/// Claude's latest note on the goal.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    #[serde(rename = "type")]
    kind: String,
    pub(super) met: bool,
    /// Claude has given the goal up.
    pub(super) failed: bool,
    pub(super) reason: Option<String>,
}

impl Goal {
    /// Takes what the `/goal` command printed.
    pub(super) fn command_printed(&mut self, text: &str) {
        if text.starts_with("Goal set") {
            *self = Self::Set;
        } else if text.starts_with("Goal cleared") {
            *self = Self::None;
        }
    }

    /// Asks for the transcript, which Claude writes out before a result. Returns whether it is still to come.
    pub(super) fn look_up(&mut self, transcript: &Path, effects: &mut Effects) -> bool {
        if matches!(self, Self::Set) {
            *self = Self::Reading;
            effects.request(Effect::ReadEnd(transcript.to_owned()));
        }
        matches!(self, Self::Reading)
    }

    pub(super) fn read(&mut self, transcript: &[u8]) {
        #[derive(Deserialize)]
        struct Entry {
            attachment: Status,
        }
        if matches!(self, Self::Reading) {
            let entries = transcript.rsplit(|byte| *byte == b'\n').filter_map(|line| json::parse::<Entry>(line).ok());
            let latest = entries.map(|entry| entry.attachment).find(|status| status.kind == "goal_status");
            *self = Self::Read(latest.unwrap_or_default());
        }
    }
}
