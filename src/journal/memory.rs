//! The events that a journal keeps in memory.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker},
};

use super::credits::Credit;
use crate::{messages::Event, tracker::Snapshot};

/// The events of one cause, for the one reader.
pub(super) struct Batch {
    pub(super) events: Vec<Event>,
    /// Held until the reader has taken the events.
    pub(super) credit: Option<Credit>,
}

/// The events of one cause in a window. An event can be many megabytes, so all readers get the same copy.
pub(super) type SharedEvents = Arc<[Arc<Event>]>;

struct WindowBatch {
    events: SharedEvents,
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
    Batch(SharedEvents),
    /// The wanted event is not kept. This `state` event stands for all that came before those that are.
    Missed(Arc<Event>),
}

pub(super) struct Memory {
    retention: Retention,
    unread: VecDeque<Batch>,
    window: VecDeque<WindowBatch>,
    window_bytes: usize,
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
            retention: Retention::UntilRead,
            unread: VecDeque::new(),
            window: VecDeque::new(),
            window_bytes: 0,
            first_seq: start.seq() + 1,
            before_window: start,
            is_closed: false,
            waiting: Vec::new(),
            last_cursor: 0,
        }
    }

    /// Gives the readers to wake.
    pub(super) fn append(&mut self, events: Vec<Event>, credit: Option<Credit>) -> impl Iterator<Item = Waker> + use<> {
        match self.retention {
            _ if events.is_empty() => {}
            Retention::UntilRead => self.unread.push_back(Batch { events, credit }),
            Retention::Window { bytes } => self.add_to_window(events, bytes),
            Retention::Never => {}
        }
        self.take_waiting()
    }

    /// Room is made first, so that a reader who keeps up gets even a batch that is larger than the window.
    fn add_to_window(&mut self, events: Vec<Event>, limit: usize) {
        while let Some(oldest) = self.window.pop_front_if(|_| self.window_bytes > limit) {
            self.window_bytes -= oldest.bytes;
            for event in oldest.events.iter() {
                self.before_window.note(event);
            }
        }
        let bytes = events.iter().map(Event::weight).sum();
        self.window_bytes += bytes;
        self.window.push_back(WindowBatch { events: events.into_iter().map(Arc::new).collect(), bytes });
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
        for batch in std::mem::take(&mut self.unread) {
            if let Retention::Window { bytes } = retention {
                self.add_to_window(batch.events, bytes);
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
        match self.unread.pop_front() {
            Some(batch) => Poll::Ready(Some(batch)),
            None => self.wait(0, waker),
        }
    }

    pub(super) fn poll_find(&mut self, seq: u64, cursor: u64, waker: &Waker) -> Poll<Option<Found>> {
        let last_seq_of = |batch: &WindowBatch| batch.events.last().map_or(0, |event| event.seq);
        let last_seq = self.window.back().map_or(self.before_window.seq(), last_seq_of);
        if seq <= self.before_window.seq() || seq > last_seq + 1 {
            return Poll::Ready(Some(Found::Missed(Arc::new(self.before_window.as_event()))));
        }
        match self.window.get(self.window.partition_point(|batch| last_seq_of(batch) < seq)) {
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
