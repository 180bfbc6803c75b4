//! A run is a session with one prompt. This streams its events, and ends it when they amount to a verdict.

mod fold;
mod scope;

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt};
use serde_json::Value;

pub use self::fold::VerdictFold;
use super::{Events, ForRun, RunError, Session, Verdict};
use crate::{
    messages::{Command, ErrorCode, Event, EventKind, Fault},
    tracker::Shutdown,
};

/// What a run's stream yields.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::exhaustive_enums, reason = "a run yields events and then its end")]
pub enum Progress<T = Value> {
    /// An event of its session.
    Event(Event),
    /// The last item: what awaiting the run returns. By now its processes are gone.
    Done(Result<Verdict<T>, RunError>),
}

/// A run in progress. Dropping it stops the agent.
#[derive(Debug)]
pub struct RunStream<T = Value> {
    session: Session,
    events: Events,
    /// Gone once the verdict has been given.
    fold: Option<VerdictFold>,
    read: fn(&Value) -> serde_json::Result<T>,
    /// How many steers have had their `ack` or their refusal in the stream.
    steers_replied_to: u64,
    is_ending: bool,
}

impl<T> RunStream<T> {
    pub(crate) fn new((session, events): (Session, Events), ForRun { prompt, read }: ForRun<T>) -> Self {
        // If the session has failed already, its stream says why.
        drop(session.send(Command::Submit(prompt)));
        Self { session, events, fold: Some(VerdictFold::default()), read, steers_replied_to: 0, is_ending: false }
    }

    /// Ends the session once the run is decided.
    fn note(&mut self, event: &Event) {
        let Some(fold) = &mut self.fold else {
            return;
        };
        fold.note(event);
        let steers_sent = self.session.steers_sent();
        let may_reply_to_steer = match &event.kind {
            EventKind::Ack(ack) => ack.steer.is_some(),
            kind => matches!(kind, EventKind::Error(_)),
        };
        if may_reply_to_steer && self.steers_replied_to < steers_sent {
            self.steers_replied_to += 1;
        }
        // The reader is behind the session, so it may have steered a turn whose end it had yet to read.
        if fold.is_decided() && self.steers_replied_to == steers_sent && !self.is_ending {
            self.is_ending = true;
            self.session.shutdown(match event.outstanding.is_idle() {
                true => Shutdown::Finish,
                false => Shutdown::Now("the run ended with background work still running".to_owned()),
            });
        }
    }

    /// Its session, to answer requests, to steer and to stop tasks.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Stops the agent now. The stream goes on to its closing events, and ends in an error of kind `Cancelled`.
    pub fn cancel(&self) {
        self.session.shutdown(Shutdown::Now("the run was cancelled".to_owned()));
    }

    /// The next item, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Progress<T>> {
        StreamExt::next(self).await
    }

    /// Skips the remaining events.
    pub async fn verdict(mut self) -> Result<Verdict<T>, RunError> {
        loop {
            match self.next().await {
                Some(Progress::Event(_)) => {}
                Some(Progress::Done(result)) => return result,
                None => return Err(Fault::new(ErrorCode::Closed, "the verdict has been taken already").into()),
            }
        }
    }
}

impl<T> Stream for RunStream<T> {
    type Item = Progress<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Progress<T>>> {
        let run = self.get_mut();
        Poll::Ready(match ready!(run.events.poll_next_unpin(cx)) {
            Some(event) => {
                run.note(&event);
                Some(Progress::Event(event))
            }
            None => run.fold.take().map(|fold| Progress::Done(fold.finish().map(|it| it.read(run.read)))),
        })
    }
}
