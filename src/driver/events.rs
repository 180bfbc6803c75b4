//! A session's stream of events.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::Stream;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    actors::{credits::Credit, output::Emit},
    messages::Event,
};

/// Every event of a session, in order. It ends after the closing events.
///
/// Read it or drop it. If it is held and not read, the agent is slowed and then paused, and nothing is lost.
#[derive(Debug)]
pub struct Events {
    batches: UnboundedReceiver<Emit>,
    batch: std::vec::IntoIter<Event>,
    credit: Option<Credit>,
}

impl Events {
    pub(super) fn new(batches: UnboundedReceiver<Emit>) -> Self {
        Self { batches, batch: Default::default(), credit: None }
    }

    /// The next event, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Event> {
        futures::StreamExt::next(self).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        while self.batch.len() == 0 {
            self.credit = None;
            let Some(Emit { events, credit }) = ready!(self.batches.poll_recv(cx)) else {
                return Poll::Ready(None);
            };
            (self.batch, self.credit) = (events.into_iter(), credit);
        }
        Poll::Ready(self.batch.next())
    }
}
