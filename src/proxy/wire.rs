//! Lines in and lines out.

use std::io::{self, Read, Write};

use futures::{FutureExt, Stream, StreamExt, executor::block_on};

use crate::{
    Session,
    messages::{Command, Envelope, ErrorCode, Event, EventKind, Fault},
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
            // An answer may be a secret, and so may a line that failed to be one.
            match &envelope.command {
                Ok(command @ Command::Answer { .. }) => tracing::trace!(source = "stdin", ?command),
                Err(fault) => tracing::trace!(source = "stdin", %fault),
                Ok(_) => tracing::trace!(source = "stdin", text = %String::from_utf8_lossy(line)),
            }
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

fn wait_for(reply: Option<impl Future>, session: &Session) {
    _ = reply.map(block_on);
    block_on(session.credits().room_for_replies());
}

/// Prints each event. Stdout is flushed whenever no further event is waiting.
pub(crate) fn write_events(mut events: impl Stream<Item = Event> + Unpin) -> io::Result<()> {
    let (mut stdout, mut pending) = (Blocking(io::stdout()), Vec::new());
    let mut flush = |pending: &mut Vec<u8>| {
        stdout.write_all(pending)?;
        pending.clear();
        pending.shrink_to(2 * READ_SIZE);
        io::Result::Ok(())
    };
    let mut may_hold_secret = false;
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
        match may_hold_secret {
            true => tracing::trace!(source = "stdout", event.seq),
            false => tracing::trace!(source = "stdout", text = %String::from_utf8_lossy(&pending[start..])),
        }
        // Once the model has been told a secret, any text or tool call can repeat it.
        may_hold_secret |= matches!(&event.kind, EventKind::InputRequest { request, .. }
            if request.questions.iter().any(|question| question.secret));
        pending.push(b'\n');
        if pending.len() >= READ_SIZE {
            flush(&mut pending)?;
        }
    }
}
