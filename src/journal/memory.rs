//! The events that a journal keeps in memory.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker},
};

use super::credits::Credit;
use crate::{messages::Event, tracker::Snapshot};

/// The events of one cause.
pub(super) struct Batch {
    pub(super) events: Arc<Vec<Event>>,
    /// Held until the one reader has taken the events.
    pub(super) credit: Option<Credit>,
    /// Known only in a window.
    bytes: usize,
}

/// How long events are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retention {
    UntilRead,
    Window {
        bytes: usize,
    },
    /// The one reader has gone.
    Never,
}

/// What a cursor on a window finds.
pub(super) enum Found {
    /// The batch that holds the wanted event.
    Batch(Arc<Vec<Event>>),
    /// The wanted event is not kept. This `state` event stands for all that came before those that are.
    Missed(Box<Event>),
}

pub(super) struct Memory {
    batches: VecDeque<Batch>,
    retention: Retention,
    bytes: usize,
    /// What the events that have left the window came to.
    before_window: Snapshot,
    pub(super) first_seq: u64,
    is_closed: bool,
    waiting: Vec<(u64, Waker)>,
    last_cursor: u64,
}

impl Memory {
    pub(super) fn new(start: Snapshot) -> Self {
        Self {
            batches: VecDeque::new(),
            retention: Retention::UntilRead,
            bytes: 0,
            first_seq: start.seq() + 1,
            before_window: start,
            is_closed: false,
            waiting: Vec::new(),
            last_cursor: 0,
        }
    }

    /// Gives the readers to wake.
    pub(super) fn append(&mut self, events: Vec<Event>, credit: Option<Credit>) -> impl Iterator<Item = Waker> + use<> {
        let batch = Batch { events: Arc::new(events), credit, bytes: 0 };
        match self.retention {
            _ if batch.events.is_empty() => {}
            Retention::UntilRead => self.batches.push_back(batch),
            Retention::Window { bytes } => self.add_to_window(batch, bytes),
            Retention::Never => {}
        }
        self.take_waiting()
    }

    /// Room is made first, so that a reader who keeps up gets even a batch that is larger than the window.
    fn add_to_window(&mut self, mut batch: Batch, limit: usize) {
        while let Some(oldest) = self.batches.pop_front_if(|_| self.bytes > limit) {
            self.bytes -= oldest.bytes;
            for event in oldest.events.iter() {
                self.before_window.note(event);
            }
        }
        batch.credit = None;
        batch.bytes = batch.events.iter().map(Event::weight).sum();
        self.bytes += batch.bytes;
        self.batches.push_back(batch);
    }

    /// Gives the readers to wake.
    pub(super) fn close(&mut self) -> impl Iterator<Item = Waker> + use<> {
        self.is_closed = true;
        self.take_waiting()
    }

    /// Changes the retention of a journal that was kept until it is read.
    pub(super) fn retain(&mut self, retention: Retention) {
        if self.retention != Retention::UntilRead {
            return;
        }
        self.retention = retention;
        for batch in std::mem::take(&mut self.batches) {
            if let Retention::Window { bytes } = retention {
                self.add_to_window(batch, bytes);
            }
        }
    }

    /// A number by which a cursor waits.
    pub(super) fn new_cursor(&mut self) -> u64 {
        self.last_cursor += 1;
        self.last_cursor
    }

    pub(super) fn forget_cursor(&mut self, cursor: u64) {
        self.waiting.retain(|(waiting, _)| *waiting != cursor);
    }

    /// Hands the oldest batch over to the one reader.
    pub(super) fn poll_take(&mut self, waker: &Waker) -> Poll<Option<Batch>> {
        match self.batches.pop_front() {
            Some(batch) => Poll::Ready(Some(batch)),
            None => self.wait(0, waker),
        }
    }

    pub(super) fn poll_find(&mut self, seq: u64, cursor: u64, waker: &Waker) -> Poll<Option<Found>> {
        let last_seq_of = |batch: &Batch| batch.events.last().map_or(0, |event| event.seq);
        let last_seq = self.batches.back().map_or(self.before_window.seq(), last_seq_of);
        if seq <= self.before_window.seq() || seq > last_seq + 1 {
            return Poll::Ready(Some(Found::Missed(Box::new(self.before_window.as_event()))));
        }
        match self.batches.get(self.batches.partition_point(|batch| last_seq_of(batch) < seq)) {
            Some(batch) => Poll::Ready(Some(Found::Batch(batch.events.clone()))),
            None => self.wait(cursor, waker),
        }
    }

    fn wait<T>(&mut self, cursor: u64, waker: &Waker) -> Poll<Option<T>> {
        if self.is_closed {
            return Poll::Ready(None);
        }
        self.forget_cursor(cursor);
        self.waiting.push((cursor, waker.clone()));
        Poll::Pending
    }

    fn take_waiting(&mut self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut self.waiting).into_iter().map(|(_, waker)| waker)
    }
}
