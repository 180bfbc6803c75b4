//! A session's recent events, for any number of readers who each go at their own pace.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use actix::{Message, Recipient};
use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::sync::watch;

use crate::{Event, driver, tracker::Ledger};

/// How many events a reader takes under one lock.
const BATCH: usize = 512;

pub(super) struct Window {
    /// With their weights.
    events: VecDeque<(Arc<Event>, usize)>,
    bytes: usize,
    limit: usize,
    /// The events that are no longer kept.
    past: Ledger,
    first_seq: u64,
}

impl Window {
    pub(super) fn new(limit: usize, numbering_base: u64) -> Self {
        let mut past = Ledger::default();
        past.seq = numbering_base;
        Self { events: VecDeque::new(), bytes: 0, limit, past, first_seq: numbering_base + 1 }
    }

    /// Room is made first, so that a reader who keeps up gets even a batch that is larger than the window.
    pub(super) fn push(&mut self, batch: Vec<Event>) {
        while let Some((event, weight)) = self.events.pop_front_if(|_| self.bytes > self.limit) {
            self.bytes -= weight;
            self.past.note(&event);
        }
        for event in batch {
            let weight = event.weight();
            self.bytes += weight;
            self.events.push_back((Arc::new(event), weight));
        }
    }

    /// Moves `next` on past what it gives.
    fn read(&self, next: &mut u64) -> Vec<Update> {
        let first = self.past.seq + 1;
        let index = next.checked_sub(first).map(|index| index as usize).filter(|index| *index <= self.events.len());
        let Some(index) = index else {
            *next = first;
            return vec![Update::Missed(Arc::new(self.past.summary()))];
        };
        let updates = Vec::from_iter(self.events.range(index..).take(BATCH).map(|(it, _)| Update::Event(it.clone())));
        *next += updates.len() as u64;
        updates
    }
}

/// Without the events, which would put whole conversations into a host's log.
impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

/// What a subscriber gets.
#[derive(Clone, Debug, PartialEq)]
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
pub struct Subscription(BoxStream<'static, Update>);

impl Subscription {
    pub(super) fn new(window: watch::Receiver<Window>, from: u64) -> Self {
        let from = if from <= 1 { window.borrow().first_seq } else { from };
        let batches = futures::stream::unfold((window, from), async |(mut window, mut next)| {
            loop {
                let updates = window.borrow_and_update().read(&mut next);
                if !updates.is_empty() {
                    return Some((futures::stream::iter(updates), (window, next)));
                }
                window.changed().await.ok()?;
            }
        });
        Self(batches.flatten().fuse().boxed())
    }

    /// The next update, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Update> {
        self.0.next().await
    }

    /// Sends each update to an actor, at that actor's pace, until the stream ends or the actor stops. Spawn it.
    pub async fn forward_to(self, recipient: Recipient<Update>) {
        driver::forward(self, recipient).await;
    }
}

impl Stream for Subscription {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
