//! A session's stream of events.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use actix::{Message, Recipient, prelude::SendError};
use futures::{Stream, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    actors::{credits::Credit, session::output::Emit},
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
        StreamExt::next(self).await
    }

    /// The events of one cause. ClientCommand not mix it with `next`.
    pub(crate) async fn next_batch(&mut self) -> Option<Vec<Event>> {
        Some(self.batches.recv().await?.events)
    }

    /// Sends each event to an actor, at that actor's pace, until the stream ends or the actor stops. Spawn it.
    pub async fn forward_to(self, recipient: Recipient<Event>) {
        forward(self, recipient).await;
    }
}

impl Message for Event {
    type Result = ();
}

pub(crate) async fn forward<M: Message<Result = ()> + Send>(
    mut items: impl Stream<Item = M> + Unpin,
    to: Recipient<M>,
) {
    while let Some(item) = items.next().await {
        // A mailbox bounds nothing unless its sender waits when it is full.
        let is_taken = match to.try_send(item) {
            Err(SendError::Full(item)) => to.send(item).await.is_ok(),
            sent => sent.is_ok(),
        };
        if !is_taken {
            return;
        }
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
