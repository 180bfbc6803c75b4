//! A run is a session with one prompt. This folds its events into a verdict, and ends it when there is one.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt};
use serde_json::Value;

use super::{Events, ForRun, RunError, RunErrorKind, Session, Verdict};
use crate::{
    messages::{Command, ErrorCode, Event, EventKind, Failure, Fault, Notice, NoticeKind, Outcome, TurnEnd, Usage},
    tracker::Shutdown,
};

/// What a run's stream yields.
#[derive(Clone, Debug, PartialEq)]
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
    tally: Option<Tally>,
    read: fn(&Value) -> serde_json::Result<T>,
}

impl<T> RunStream<T> {
    pub(crate) fn new((session, events): (Session, Events), ForRun { prompt, read }: ForRun<T>) -> Self {
        // If the session has failed already, its stream says why.
        drop(session.send(Command::Submit(prompt)));
        Self { session, events, tally: Some(Tally::default()), read }
    }

    /// Its session, to answer requests and to stop tasks.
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
        let Self { session, events, tally, read } = self.get_mut();
        Poll::Ready(match ready!(events.poll_next_unpin(cx)) {
            Some(event) => {
                if tally.as_mut().is_some_and(|tally| tally.note(&event)) {
                    session.shutdown(match event.outstanding.is_idle() {
                        true => Shutdown::Finish,
                        false => Shutdown::Now("the run ended with background work still running".to_owned()),
                    });
                }
                Some(Progress::Event(event))
            }
            None => {
                tally.take().map(|tally| Progress::Done(tally.conclude(session.why_ended()).map(|it| it.read(*read))))
            }
        })
    }
}

/// What a run's events have said so far.
#[derive(Debug, Default)]
struct Tally {
    session_id: Option<String>,
    text: String,
    /// The earlier pieces of an answer that was cut short.
    beginning: String,
    /// Nothing has come between `text` and now.
    is_speaking: bool,
    usage: Usage,
    denied: Vec<String>,
    last_end: Option<Box<TurnEnd>>,
    /// The answer is final. What follows is the closing of the session.
    is_decided: bool,
    /// An `error` has come that is no reply to a command, so the session may be failing.
    is_closing: bool,
}

impl Tally {
    /// Returns true at the event that decides the run.
    fn note(&mut self, event: &Event) -> bool {
        match &event.kind {
            EventKind::Ready(ready) => self.session_id = Some(ready.session_id.clone()),
            EventKind::Session { session_id } => self.session_id = Some(session_id.clone()),
            _ if self.is_decided => {}
            EventKind::Text { text } => {
                // The last text was complete, so this is another answer.
                if !self.text.is_empty() {
                    self.beginning.clear();
                }
                self.text.clone_from(text);
                self.is_speaking = true;
            }
            EventKind::Notice(Notice { kind: NoticeKind::Continued, .. }) if self.is_speaking => {
                self.beginning += &std::mem::take(&mut self.text);
            }
            EventKind::ToolUse(_) => (self.beginning, self.is_speaking) = (String::new(), false),
            EventKind::Error(fault) => self.is_closing |= fault.code.ends_session(),
            EventKind::TurnEnd(end) => {
                self.usage += end.usage;
                let new = Vec::from_iter(end.denied.iter().filter(|tool| !self.denied.contains(tool)).cloned());
                self.denied.extend(new);
                self.text = end.answer.clone().unwrap_or(std::mem::take(&mut self.text));
                self.text.insert_str(0, &std::mem::take(&mut self.beginning));
                (self.last_end, self.is_speaking) = (Some(end.clone()), false);
                return self.decide(event);
            }
            EventKind::TaskEnd(_) => return self.decide(event),
            _ => {}
        }
        false
    }

    /// Subagents hold a run, and so do the turns that they wake. Shells and monitors do not.
    fn decide(&mut self, event: &Event) -> bool {
        let Some(end) = self.last_end.as_ref().filter(|_| !self.is_closing) else {
            return false;
        };
        // A later turn may still meet the schema. Nothing undoes any other failure.
        let may_go_on = end.outcome == Outcome::Success || end.failure == Some(Failure::SchemaUnmet);
        let counts = event.outstanding;
        self.is_decided = !may_go_on || (counts.user, counts.unowned, counts.agent) == (0, 0, 0);
        self.is_decided
    }

    fn conclude(self, why_ended: Fault) -> Result<Verdict, RunError> {
        let Self { session_id, text, usage, denied, last_end, is_decided, .. } = self;
        let outage = |kind, message: Option<String>| {
            let (message, session_id) =
                (message.unwrap_or_else(|| "the run was cancelled".to_owned()), session_id.clone());
            Err(RunError { kind, message, session_id, usage: Box::new(usage) })
        };
        let Some(end) = last_end.filter(|end| is_decided || end.failure == Some(Failure::Stalled)) else {
            let RunError { kind, message, .. } = why_ended.into();
            return outage(
                if kind == RunErrorKind::Startup && session_id.is_some() { RunErrorKind::Session } else { kind },
                Some(message),
            );
        };
        let TurnEnd { outcome, failure, error, resets_at, model, structured, .. } = *end;
        match (outcome, failure) {
            (Outcome::Cancelled, _) => outage(RunErrorKind::Cancelled, error),
            (_, Some(Failure::Undelivered)) => outage(RunErrorKind::Undelivered, error),
            (_, Some(Failure::Stalled)) => outage(RunErrorKind::Stalled, error),
            (_, Some(Failure::Timeout)) => outage(RunErrorKind::Timeout, error),
            (_, Some(Failure::Session)) => outage(RunErrorKind::Session, error),
            _ => {
                let session_id = session_id.unwrap_or_default();
                Ok(Verdict { text, structured, failure, error, resets_at, session_id, model, usage, denied })
            }
        }
    }
}
