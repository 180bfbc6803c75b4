//! The loop that serves one session on stdin and stdout.

use std::{io, process::ExitCode, thread};

use futures::{StreamExt, executor::block_on, stream};

use super::{Signals, Stdout, input, output};
use crate::{
    driver::{Events, ForSession, Request, Session},
    messages::{Event, Fault},
    tracker::Shutdown,
};

/// What sets one command that serves the wire apart from another.
pub trait Front {
    /// The process's exit status.
    fn exit_status(end: &SessionEnd) -> u8;

    /// Changes an event before it is written.
    fn reword(event: Event) -> Event {
        event
    }
}

/// How a session on stdio ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum SessionEnd {
    /// Its turns were done after the end of stdin, or its agent takes no more prompts.
    Finished,
    /// A signal came, or the reader of stdout went away.
    Interrupted,
    /// It never became ready, and the stream is this one error.
    NotStarted(Fault),
    /// It failed after it had become ready.
    Failed(Fault),
    /// Stdout could not be written, as on a full disk.
    Unwritable(io::Error),
}

/// Starts the session, and serves the wire until it ends. A refusal in place of a request is written as a lone `error`.
///
/// This is the rest of a `main`: it takes over stdin, stdout and the signals that end a process.
pub fn serve<F: Front>(request: Result<Request<ForSession>, Fault>) -> ExitCode {
    let end = match request.and_then(start::<F>) {
        Ok((session, events)) => relay(&session, events, F::reword),
        Err(fault) => {
            _ = output::write_events(stream::iter([Event::lone_error(fault.clone())]));
            SessionEnd::NotStarted(fault)
        }
    };
    F::exit_status(&end).into()
}

fn start<F: Front>(request: Request<ForSession>) -> Result<(Session, Events), Fault> {
    let signals = Signals::listen()?;
    let (session, events) = block_on(request.start())?;
    signals.close_session(session.clone(), F::exit_status(&SessionEnd::Interrupted));
    Stdout::end_with_reader(&session);
    Ok((session, events))
}

fn relay(session: &Session, events: Events, reword: impl FnMut(Event) -> Event) -> SessionEnd {
    // The thread is not joined, since a read of stdin cannot be cancelled.
    let client = session.clone();
    thread::spawn(move || {
        input::read_commands(&client);
        // A client that dies closes both stdin and stdout, which is no request to finish.
        if !Stdout::has_lost_reader() {
            client.shutdown(Shutdown::Finish);
        }
    });

    let written = output::write_events(events.map(reword));
    if written.is_err() {
        Stdout::give_up(session);
    }
    let closed = block_on(session.close());
    let was_ready = block_on(session.ready()).is_ok();
    SessionEnd::of(closed, was_ready, written)
}

impl SessionEnd {
    pub(super) fn of(closed: Result<(), Fault>, was_ready: bool, written: io::Result<()>) -> Self {
        match (closed, written) {
            (Err(fault), _) if !was_ready => Self::NotStarted(fault),
            (_, Err(error)) if !is_lost_reader(&error) => Self::Unwritable(error),
            (Err(fault), _) => Self::Failed(fault),
            (Ok(()), Ok(())) if !Signals::has_come() => Self::Finished,
            (Ok(()), _) => Self::Interrupted,
        }
    }
}

fn is_lost_reader(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}
