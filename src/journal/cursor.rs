//! The ways to read a journal.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::{
    SharedMemory,
    credits::Credit,
    memory::{Found, Retention, SharedEvents},
};
use crate::messages::Event;

/// The one reader of a journal, who gets every event. Once it is dropped, none is kept.
pub(crate) struct Reader {
    memory: SharedMemory,
    unread: std::vec::IntoIter<Event>,
    credit: Option<Credit>,
}

impl Reader {
    pub(super) fn new(memory: SharedMemory) -> Self {
        Self { memory, unread: Vec::new().into_iter(), credit: None }
    }

    pub(crate) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Option<Event>> {
        while self.unread.len() == 0 {
            self.credit = None;
            let Some(batch) = ready!(self.memory.lock().poll_take(cx.waker())) else {
                return Poll::Ready(None);
            };
            self.unread = batch.events.into_iter();
            self.credit = batch.credit;
        }
        Poll::Ready(self.unread.next())
    }

    /// Keeps about this many bytes of the newest events from now on, for any number of readers. Call it before any read.
    pub(crate) fn into_window(self, bytes: usize) -> Window {
        self.memory.lock().retain(Retention::Window { bytes });
        Window(self.memory.clone())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.memory.lock().retain(Retention::Never);
    }
}

/// A journal's recent events.
#[derive(Clone)]
pub(crate) struct Window(SharedMemory);

impl Window {
    /// A cursor at this `seq`. At 1 it begins with the first event, whatever that one's number is.
    pub(crate) fn cursor(&self, seq: u64) -> Cursor {
        let mut memory = self.0.lock();
        let next_seq = if seq <= 1 { memory.first_seq } else { seq };
        Cursor { memory: self.0.clone(), number: memory.new_cursor(), next_seq, batch: Arc::default() }
    }
}

/// One reader's place in a window.
pub(crate) struct Cursor {
    memory: SharedMemory,
    number: u64,
    next_seq: u64,
    batch: SharedEvents,
}

impl Cursor {
    /// Gives the next event. If that is no longer kept, it gives as `Err` a `state` event to go on from.
    pub(crate) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Option<Result<Arc<Event>, Arc<Event>>>> {
        loop {
            let index = self.batch.first().and_then(|first| self.next_seq.checked_sub(first.seq));
            if let Some(event) = index.and_then(|index| self.batch.get(index as usize)) {
                self.next_seq += 1;
                return Poll::Ready(Some(Ok(event.clone())));
            }
            match ready!(self.memory.lock().poll_find(self.next_seq, self.number, cx.waker())) {
                Some(Found::Batch(batch)) => self.batch = batch,
                Some(Found::Missed(state)) => {
                    self.next_seq = state.seq + 1;
                    return Poll::Ready(Some(Err(state)));
                }
                None => return Poll::Ready(None),
            }
        }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.memory.lock().forget_cursor(self.number);
    }
}
