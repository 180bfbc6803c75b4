//! A session's stream of events.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use actix::{Message, Recipient, prelude::SendError};
use futures::{Stream, StreamExt};

use crate::{
    journal::{Reader, Window},
    messages::Event,
};

/// Every event of a session, in order. It ends after the closing events.
///
/// Read it or drop it. If it is held and not read, the agent is slowed and then paused, and nothing is lost.
pub struct Events(pub(super) Reader);

impl Events {
    /// The next event, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    pub(crate) fn into_window(self, bytes: usize) -> Window {
        self.0.into_window(bytes)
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
        self.0.poll_next(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
