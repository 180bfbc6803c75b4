//! A finished transcript, played through the same logic as a live one.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::{Duration, Instant},
};

use super::{entry::Entry, transcript::Transcript};
use crate::{
    dialects::{Dialect, Effect, Effects, Input, Replay, claude::notification::Origin},
    messages::{Action, Basis, Command, Counts, Event, Observation, json},
    sys::lines::{self, Frame, Framer, MAX_AGENT_LINE, READ_SIZE},
    tracker::{Config, Shutdown},
};

/// Plays a Claude Code transcript with no agent, in constant memory, and gives `emit` the events that it makes.
///
/// What a person typed becomes a user turn. Returns the counts at the end of the file, before the closing events.
pub fn replay_transcript(
    session_id: &str,
    transcript: impl Read,
    emit: impl FnMut(Vec<Event>) -> io::Result<()>,
) -> io::Result<Counts> {
    Player::new(session_id, Transcript::default(), emit).play(transcript)
}

/// Does what [`replay_transcript`] does, and also plays the subagents' files, which Claude keeps beside this one.
pub fn replay_transcript_file(file: &Path, emit: impl FnMut(Vec<Event>) -> io::Result<()>) -> io::Result<Counts> {
    let session_id = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut transcript = Transcript::default();
    transcript.subagents.look_beside(file);
    Player::new(&session_id, transcript, emit).play(File::open(file)?)
}

struct Player<Emit> {
    replay: Replay,
    now: Instant,
    /// How long the tracker waits for a task's ending to wake Claude.
    wake: Duration,
    emit: Emit,
}

impl<Emit: FnMut(Vec<Event>) -> io::Result<()>> Player<Emit> {
    fn new(session_id: &str, mut transcript: Transcript, emit: Emit) -> Self {
        transcript.is_recording = true;
        transcript.tools.folders.home = std::env::home_dir().unwrap_or_default();
        let config = Config { agent: "claude".to_owned(), ..Config::default() };
        let wake = config.timeouts.wake;
        let now = Instant::now();
        let dialect = Recorded { session_id: session_id.to_owned(), transcript, started: now };
        Self { replay: Replay::new(Box::new(dialect), config, now), now, wake, emit }
    }

    fn play(mut self, transcript: impl Read) -> io::Result<Counts> {
        self.replay.input(Input::Started { pid: 0 }, self.now);
        self.play_file(transcript, Self::play_transcript_line)?;
        self.now += self.wake;
        self.replay.input(Input::Exited(&Default::default()), self.now);
        let counts = self.replay.tracker().counts();
        let left_open = || Shutdown::Now("the transcript ends with work still open".to_owned());
        self.replay.end(if counts.is_idle() { Shutdown::Finish } else { left_open() }, self.now);
        (self.emit)(self.replay.take_events())?;
        Ok(counts)
    }

    fn play_file(&mut self, mut file: impl Read, play_line: fn(&mut Self, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut framer = Framer::new(MAX_AGENT_LINE);
        let mut buffer = vec![0; READ_SIZE];
        loop {
            let size = file.read(&mut buffer)?;
            let mut frames = Vec::new();
            framer.push(&buffer[..size], |frame| frames.push(frame));
            if size == 0 {
                frames.extend(std::mem::replace(&mut framer, Framer::new(MAX_AGENT_LINE)).finish());
            }
            for frame in frames {
                match frame {
                    Frame::Lines(bytes) => lines::split(&bytes).try_for_each(|line| play_line(self, line))?,
                    Frame::TooLong => self.replay.observe(Observation::Notice(lines::too_long()), self.now),
                }
            }
            (self.emit)(self.replay.take_events())?;
            if size == 0 {
                return Ok(());
            }
        }
    }

    fn play_transcript_line(&mut self, line: &[u8]) -> io::Result<()> {
        if let Some(text) = typed_prompt(line) {
            // Whatever was open is over, and a wake that was expected did not come.
            self.replay.input(Input::Timeout, self.now);
            self.now += self.wake;
            _ = self.replay.command(Command::Submit(text.into()), self.now);
        }
        self.play_line(line)?;
        // A line that tells of a subagent's end has waited for that subagent's file.
        self.replay.ring(self.now);
        Ok(())
    }

    /// Plays a line, and then the whole file of any subagent that it launches.
    fn play_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.replay.input(Input::Line(line), self.now);
        for effect in self.replay.take_effects() {
            // A transcript may have been copied without its subagents' files.
            if let Effect::FollowAlso(file) = effect
                && let Ok(file) = File::open(file)
            {
                self.play_file(file, Self::play_line)?;
            }
        }
        Ok(())
    }
}

fn typed_prompt(line: &[u8]) -> Option<String> {
    // Spares most lines a second parse.
    memchr::memmem::find(line, b"\"user\"")?;
    let typed = |mut entry: Entry<'_>| {
        entry.infer_origin();
        let is_typed = entry.is_prompt() && !entry.is_sidechain && matches!(entry.origin, None | Some(Origin::Human));
        let text = entry.message.content.first_text();
        // A prompt can be an image alone. A submit needs some text, and this has no letter to tell it from none.
        (is_typed && !entry.queue_transcript_only).then(|| if text.trim().is_empty() { "…" } else { text }.to_owned())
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

    fn handle_action(&mut self, action: Action, _: Instant, _: &mut Effects) {
        if let Action::Deliver(ticket, prompt) = action {
            self.transcript.expect(ticket, prompt.text);
        }
    }
}
