//! One reader's stream of a pooled session.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use actix::{Message, Recipient};
use futures::{Stream, StreamExt};

use crate::{driver, journal::Cursor, messages::Event};

/// What a subscriber gets.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::exhaustive_enums, reason = "a subscriber gets the next event or has missed some")]
pub enum Update {
    /// The next event.
    Event(Arc<Event>),
    /// The event that was wanted is not in the window. This is a `state` event that lists what was open at its
    /// `seq`, and the stream goes on from there.
    Missed(Arc<Event>),
}

impl Message for Update {
    type Result = ();
}

/// One reader's stream of a session. It never slows the agent, and it ends after the closing events.
pub struct Subscription(pub(super) Cursor);

impl Subscription {
    /// The next update, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Update> {
        StreamExt::next(self).await
    }

    /// Sends each update to an actor, at that actor's pace, until the stream ends or the actor stops. Spawn it.
    pub async fn forward_to(self, recipient: Recipient<Update>) {
        driver::forward(self, recipient).await;
    }
}

impl Stream for Subscription {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        Poll::Ready(ready!(self.0.poll_next(cx)).map(|next| match next {
            Ok(event) => Update::Event(event),
            Err(state) => Update::Missed(state),
        }))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
