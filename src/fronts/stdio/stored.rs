//! The wire on stdin and stdout for a stored session, which outlives this process.

use std::{process::ExitCode, thread, time::Duration};

use futures::{StreamExt, executor::block_on, future::ready, stream};

use super::{Front, SessionEnd, Signals, Stdout, input, output, serve};
use crate::{
    driver::{ForSession, Request, Session},
    messages::{Event, Fault},
    pool::{Pool, PoolOptions},
    store::{RunningWorker, Store, StoredEvents, StoredSession, Worker},
    tracker::Shutdown,
};

/// A stored session, and how this process takes part in it.
#[derive(Debug)]
#[allow(clippy::exhaustive_structs, reason = "a command builds it")]
pub struct Attachment {
    /// Its store.
    pub store: Store,
    /// The session.
    pub session: StoredSession,
    /// The `seq` of the first event to write.
    pub from: u64,
    /// Present if this process serves the session itself.
    pub own_request: Option<Request<ForSession>>,
}

/// Replays a stored session and serves its wire live. At the end of stdin it waits for this process's prompts, and
/// leaves the session stored. A refusal in place of an attachment is written as a lone `error`.
///
/// This is the rest of a `main`, as [`serve`] is.
pub fn serve_stored<F: Front>(attachment: Result<Attachment, Fault>) -> ExitCode {
    match attachment.and_then(attach::<F>) {
        Ok(end) => F::exit_status(&end).into(),
        Err(fault) => serve::<F>(Err(fault)),
    }
}

fn attach<F: Front>(Attachment { store, session, from, own_request }: Attachment) -> Result<SessionEnd, Fault> {
    let events = session.subscribe(from)?;
    // This may wait for another process, so a signal must still end it.
    let worker = own_request.map(|request| start_own_worker(&store, &session, request)).transpose()?;
    let signals = Signals::listen()?;
    signals.close_session(Session::clone(&session), F::exit_status(&SessionEnd::Interrupted));
    Stdout::end_with_reader(&session);

    read_stdin(Session::clone(&session), worker.as_ref().map(RunningWorker::client_gone));
    let mut printer = Printer { next_seq: from, failure: None };
    let mut written = printer.print::<F>(events);
    let closed = block_on(session.close());
    if let Some(worker) = worker {
        let has_finished = closed.is_ok() && written.is_ok() && !Signals::has_come();
        // Another client's turn may be running.
        block_on(worker.shutdown(if has_finished { Duration::MAX } else { Duration::ZERO }));
        if written.is_ok()
            && printer.failure.is_none()
            && let Ok(rest) = block_on(store.read(session.key(), printer.next_seq))
        {
            written = printer.print::<F>(rest);
        }
    }

    let closed = printer.failure.map_or(closed, Err);
    let was_ready = block_on(session.ready()).is_ok();
    if let Err(fault) = &closed {
        // It is no part of the stored stream, so it takes none of that stream's numbers.
        let seq = if was_ready { 0 } else { 1 };
        written = written
            .and_then(|()| output::write_events(stream::iter([Event { seq, ..Event::lone_error(fault.clone()) }])));
    }
    Ok(SessionEnd::of(closed, was_ready, written))
}

fn start_own_worker(
    store: &Store,
    session: &StoredSession,
    request: Request<ForSession>,
) -> Result<RunningWorker, Fault> {
    let pool = Pool::new(PoolOptions { max_agents: 1, ..PoolOptions::default() })?;
    block_on(Worker::new(store.clone(), pool).only(session, request).start())
}

/// The thread is not joined, since a read of stdin cannot be cancelled.
fn read_stdin(session: Session, client_gone: Option<impl FnOnce() + Send + 'static>) {
    thread::spawn(move || {
        input::read_commands(&session);
        // With workers, another client may still answer a request. Alone, this process would wait for nobody.
        if let Some(client_gone) = client_gone {
            client_gone();
        }
        session.shutdown(Shutdown::Finish);
    });
}

struct Printer {
    next_seq: u64,
    /// Why the store could not be read.
    failure: Option<Fault>,
}

impl Printer {
    fn print<F: Front>(&mut self, events: StoredEvents) -> std::io::Result<()> {
        output::write_events(events.filter_map(|item| ready(self.note(item).map(F::reword))))
    }

    fn note(&mut self, item: Result<Event, Fault>) -> Option<Event> {
        let event = item.map_err(|fault| self.failure = Some(fault)).ok()?;
        self.next_seq = event.seq + 1;
        Some(event)
    }
}
