//! Lines in and lines out.

use std::io::{self, Read, Write};

use futures::{FutureExt, Stream, StreamExt, executor::block_on};

use super::log;
use crate::{
    Session,
    messages::{Answer, Command, Envelope, ErrorCode, Event, EventKind, Fault, Reply},
    stdio::Stdout,
    sys::{
        blocking::Blocking,
        lines::{self, Frame, Framer, READ_SIZE},
    },
};

const MAX_COMMAND_LINE: usize = 32 << 20;

/// Sends stdin's commands to the session, until its end.
pub(super) fn read_commands(session: &Session) {
    let (mut stdin, mut buffer, mut framer) =
        (Blocking(io::stdin()), vec![0; READ_SIZE], Framer::new(MAX_COMMAND_LINE));
    loop {
        match stdin.read(&mut buffer) {
            Ok(0) | Err(_) => return framer.finish().into_iter().for_each(|frame| send(frame, session)),
            Ok(size) => framer.push(&buffer[..size], |frame| send(frame, session)),
        }
    }
}

/// Waits for the last command of a read, so that a flood of them cannot outrun the session.
fn send(frame: Frame, session: &Session) {
    let last = match frame {
        Frame::Lines(bytes) => lines::split(&bytes).fold(None, |last, line| {
            let Some(envelope) = Envelope::parse(line) else {
                return last;
            };
            log_command(&envelope.command, line);
            // One reply can be far larger than its command, so each of these is waited for.
            if envelope.command == Ok(Command::Status) {
                wait_for(Some(session.send(envelope)), session);
                return None;
            }
            Some(session.send(envelope))
        }),
        Frame::TooLong => {
            let message = format!("stdin line is longer than {} MiB", MAX_COMMAND_LINE >> 20);
            Some(session.send(Envelope::from(Fault::new(ErrorCode::TooLarge, message))))
        }
    };
    wait_for(last, session);
}

/// An answer may be a secret, and so may a line that failed to be one.
fn log_command(command: &Result<Command, Fault>, line: &[u8]) {
    match command {
        Ok(Command::Answer { request, reply }) => {
            tracing::debug!(source = "stdin", "an answer to {request}");
            if matches!(reply, Reply::Answers(answers) if answers.values().any(|it| matches!(it, Answer::Text(_)))) {
                log::withhold_content("it may repeat an answer");
            }
        }
        Err(fault) => log::line("stdin", fault.message.as_bytes()),
        Ok(_) => log::line("stdin", line),
    }
}

fn wait_for(reply: Option<impl Future>, session: &Session) {
    _ = reply.map(block_on);
    block_on(session.credits().room_for_replies());
}

/// Prints each event. Stdout is flushed whenever no further event is waiting.
pub(crate) fn write_events(mut events: impl Stream<Item = Event> + Unpin) -> io::Result<()> {
    let mut pending = Vec::new();
    let flush = |pending: &mut Vec<u8>| {
        Stdout.write_all(pending)?;
        pending.clear();
        pending.shrink_to(2 * READ_SIZE);
        io::Result::Ok(())
    };
    loop {
        let next = match events.next().now_or_never() {
            Some(next) => next,
            None => flush(&mut pending).map(|()| block_on(events.next()))?,
        };
        let Some(event) = next else {
            return flush(&mut pending);
        };
        let start = pending.len();
        serde_json::to_writer(&mut pending, &event)?;
        log::line("stdout", &pending[start..]);
        // An approval's answer is yes or no, which the events show anyway.
        if matches!(&event.kind, EventKind::InputRequest { request, .. } if request.approval().is_none()) {
            log::withhold_content("it may repeat the answer to that question");
        }
        pending.push(b'\n');
        if pending.len() >= READ_SIZE {
            flush(&mut pending)?;
        }
    }
}
