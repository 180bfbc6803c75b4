//! A finished transcript, played through the same logic as a live one.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::Instant,
};

use serde::Deserialize;

use super::{entry::Entry, transcript::Transcript};
use crate::{
    dialects::{
        Dialect, Effect, Effects, Input,
        claude::{content::Body, notification::Origin},
        playback::Playback,
    },
    messages::{Action, Basis, Counts, Event, Notice, NoticeKind, Observation, json},
    sys::lines::{self, Line},
};

/// Plays a Claude Code transcript with no agent, in constant memory, and gives `emit` the events that it makes.
///
/// What a person typed becomes a user turn. Returns the counts at the end of the file, before the closing events.
pub fn replay_transcript(
    session_id: &str,
    transcript: impl Read,
    emit: impl FnMut(Vec<Event>) -> io::Result<()>,
) -> io::Result<Counts> {
    Player::new(session_id, on_this_machine(), emit).play(transcript)
}

/// Does what [`replay_transcript`] does, and also plays the subagents' files, which Claude keeps beside this one.
pub fn replay_transcript_file(file: &Path, emit: impl FnMut(Vec<Event>) -> io::Result<()>) -> io::Result<Counts> {
    let session_id = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut transcript = on_this_machine();
    transcript.subagents.look_beside(file);
    Player::new(&session_id, transcript, emit).play(File::open(file)?)
}

/// A recording whose `~` is this user's home.
fn on_this_machine() -> Transcript {
    let mut transcript = Transcript::default();
    transcript.tools.folders.home = std::env::home_dir().unwrap_or_default();
    transcript
}

pub(super) struct Player<Emit> {
    pub(super) playback: Playback<Emit>,
}

impl<Emit: FnMut(Vec<Event>) -> io::Result<()>> Player<Emit> {
    pub(super) fn new(session_id: &str, mut transcript: Transcript, emit: Emit) -> Self {
        transcript.is_recording = true;
        let dialect = Recorded { session_id: session_id.to_owned(), transcript, started: Instant::now() };
        Self { playback: Playback::start("claude", dialect, emit) }
    }

    fn play(mut self, transcript: impl Read) -> io::Result<Counts> {
        lines::read_each(transcript, |line| self.play_dated_line(line, None))?;
        self.playback.finish()
    }

    /// Plays a line of the conversation's own file, after the command that the client must have sent for it.
    pub(super) fn play_dated_line(&mut self, line: Line<'_>, written_at: Option<u64>) -> io::Result<()> {
        let Line::Whole(bytes) = line else {
            return self.play_line(line);
        };
        if let Some(text) = typed_prompt(bytes) {
            // Whatever was open was over before this line was written.
            self.playback.input(Input::Timeout);
            self.playback.flush()?;
            self.playback.submit(&text);
        }
        self.playback.set_time(written_at);
        if let Some(text) = steer(bytes) {
            self.playback.steer(&text)?;
        }
        if is_manual_compaction(bytes) {
            let notice = Notice::new(NoticeKind::Compacted, "the user had Claude compact the conversation");
            self.playback.observe(Observation::Notice(notice));
        }
        self.play_line(line)?;
        // A line that tells of a subagent's end has waited for that subagent's file.
        self.playback.ring();
        self.playback.flush()
    }

    /// Plays a line, and then the whole file of any subagent that it launches.
    fn play_line(&mut self, line: Line<'_>) -> io::Result<()> {
        match line {
            Line::Whole(line) => self.playback.input(Input::Line(line)),
            Line::TooLong => self.playback.observe(Observation::Notice(lines::too_long())),
        }
        for effect in self.playback.take_effects() {
            // A transcript may have been copied without its subagents' files.
            if let Effect::FollowAlso(file) = effect
                && let Ok(file) = File::open(file)
            {
                lines::read_each(file, |line| self.play_line(line))?;
            }
        }
        self.playback.flush()
    }
}

/// The text of a message that a person sent into a running turn.
fn steer(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct QueuedEntry {
        attachment: QueuedCommand,
        #[serde(default)]
        is_sidechain: bool,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct QueuedCommand {
        prompt: Body,
        command_mode: String,
        origin: Option<Origin>,
        #[serde(default)]
        is_meta: bool,
    }
    memchr::memmem::find(line, b"\"queued_command\"")?;
    let QueuedEntry { attachment, is_sidechain } = json::parse(line).ok()?;
    let is_typed = attachment.command_mode == "prompt" && matches!(attachment.origin, None | Some(Origin::Human));
    (is_typed && !attachment.is_meta && !is_sidechain).then(|| attachment.prompt.first_text().to_owned())
}

/// A live session shows `/compact` as a turn. Here a local command makes none, so it gets a notice.
fn is_manual_compaction(line: &[u8]) -> bool {
    let is_manual = |entry: Entry<'_>| entry.compact_metadata.is_some_and(|compaction| compaction.trigger == "manual");
    memchr::memmem::find(line, b"\"compact_boundary\"").is_some() && Entry::parse(line).is_ok_and(is_manual)
}

pub(super) fn typed_prompt(line: &[u8]) -> Option<String> {
    // Spares most lines a second parse.
    memchr::memmem::find(line, b"\"user\"")?;
    let typed = |mut entry: Entry<'_>| {
        entry.infer_origin();
        let is_typed = entry.is_prompt() && !entry.is_sidechain && matches!(entry.origin, None | Some(Origin::Human));
        (is_typed && !entry.queue_transcript_only).then(|| entry.message.content.prompt_text().to_owned())
    };
    json::read(line, |line| Entry::parse(line).map(typed)).ok()?
}

struct Recorded {
    session_id: String,
    transcript: Transcript,
    started: Instant,
}

impl Dialect for Recorded {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        let holds_lines = self.transcript.subagents.holds_lines();
        match (input, &mut self.transcript.turn) {
            (Input::Started { .. }, _) => {
                effects.observe(Observation::Ready { session_id: self.session_id.clone(), project_trusted: false });
            }
            (Input::Line(line), _) => self.transcript.read(line, now, effects),
            (Input::Timeout, _) if holds_lines => self.transcript.release_held_lines(effects),
            (Input::Timeout, Some(turn)) => {
                // A prompt with nothing after it is all that an early cancel leaves.
                turn.interrupted |= !turn.has_output;
                self.transcript.end_without_marker(Basis("fallback:superseded"), effects);
            }
            (Input::Exited(_), Some(turn)) if turn.answered => {
                self.transcript.end_without_marker(Basis("fallback:idle"), effects);
            }
            _ => {}
        }
    }

    /// Every file is complete, so a line that waits is due at once.
    fn deadline(&self) -> Option<Instant> {
        self.transcript.subagents.holds_lines().then_some(self.started)
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => self.transcript.expect(ticket, prompt.text),
            Action::Steer { ticket, .. } => effects.observe(Observation::SteerTaken(ticket)),
            _ => {}
        }
    }
}
