//! A finished transcript, played through the same logic as a live one.

use std::{
    io::{self, Read},
    time::Instant,
};

use super::{entry::Entry, transcript::Transcript};
use crate::{
    dialects::{Dialect, Effects, Input, Replay, claude::notification::Origin},
    messages::{Action, Basis, Command, Counts, Event, Observation, json},
    sys::lines::{self, Frame, Framer, MAX_AGENT_LINE, READ_SIZE},
    tracker::{Config, Shutdown},
};

/// Plays a Claude Code transcript with no agent, in constant memory, and gives `emit` the events that it makes.
///
/// What a person typed becomes a user turn. Returns the counts at the end of the file, before the closing events.
pub fn replay_transcript(
    session_id: &str,
    mut transcript: impl Read,
    mut emit: impl FnMut(Vec<Event>) -> io::Result<()>,
) -> io::Result<Counts> {
    let config = Config { agent: "claude".to_owned(), ..Config::default() };
    let (wake, mut now) = (config.timeouts.wake, Instant::now());
    let mut dialect = Recorded { session_id: session_id.to_owned(), transcript: Transcript::default() };
    dialect.transcript.is_recording = true;
    let mut replay = Replay::new(Box::new(dialect), config, now);
    replay.input(Input::Started { pid: 0 }, now);

    let mut play = |frame, replay: &mut Replay| match frame {
        Frame::Lines(bytes) => {
            for line in lines::split(&bytes) {
                if let Some(text) = typed_prompt(line) {
                    // Whatever was open is over, and a wake that was expected did not come.
                    replay.input(Input::Timeout, now);
                    now += wake;
                    _ = replay.command(Command::Submit(text.into()), now);
                }
                replay.input(Input::Line(line), now);
            }
        }
        Frame::TooLong => replay.observe(Observation::Notice(lines::too_long()), now),
    };
    let (mut framer, mut buffer) = (Framer::new(MAX_AGENT_LINE), vec![0; READ_SIZE]);
    while let size @ 1.. = transcript.read(&mut buffer)? {
        framer.push(&buffer[..size], |frame| play(frame, &mut replay));
        emit(replay.take_events())?;
    }
    framer.finish().into_iter().for_each(|frame| play(frame, &mut replay));

    replay.input(Input::Exited(&Default::default()), now + wake);
    let counts = replay.tracker().counts();
    let left_open = || Shutdown::Now("the transcript ends with work still open".to_owned());
    replay.end(if counts.is_idle() { Shutdown::Finish } else { left_open() }, now + wake);
    emit(replay.take_events()).map(|()| counts)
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
}

impl Dialect for Recorded {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match (input, &mut self.transcript.turn) {
            (Input::Started { .. }, _) => {
                effects.observe(Observation::Ready { session_id: self.session_id.clone(), project_trusted: false });
            }
            (Input::Line(line), _) => self.transcript.read(line, effects),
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

    fn handle_action(&mut self, action: Action, _: Instant, _: &mut Effects) {
        if let Action::Deliver(ticket, prompt) = action {
            self.transcript.expect(ticket, prompt.text);
        }
    }
}
