//! A session's events, in order. The session appends, and every reader is a cursor.
//!
//! A journal starts with one [`Reader`], for whom it keeps each event until that is read, and slows the agent if need
//! be. A pool turns it into a [`Window`]: that keeps the recent events for any number of readers, and waits for none.

pub(crate) mod credits;
mod cursor;
mod memory;
mod turn_ends;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::{credits::Credit, memory::Memory, turn_ends::TurnEnds};
pub(crate) use self::{
    cursor::{Cursor, Reader, Window},
    turn_ends::TurnEndSender,
};
use crate::{
    messages::{Event, TurnId},
    tracker::Snapshot,
};

/// The writing end. Dropping it ends every reader's stream.
pub(crate) struct Journal {
    memory: SharedMemory,
    state: Snapshot,
    turn_ends: TurnEnds,
}

#[derive(Clone)]
struct SharedMemory(Arc<Mutex<Memory>>);

impl SharedMemory {
    fn lock(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Journal {
    /// An empty journal, whose first event will have the `seq` after this one.
    pub(crate) fn new(numbering_base: u64) -> (Self, Reader) {
        let state = Snapshot::starting_at(numbering_base);
        let memory = SharedMemory(Arc::new(Mutex::new(Memory::new(state.clone()))));
        (Self { memory: memory.clone(), state, turn_ends: TurnEnds::default() }, Reader::new(memory))
    }

    /// Adds the events of one cause. Their credit is refunded at once, unless a [`Reader`] has yet to take them.
    pub(crate) fn append(&mut self, events: Vec<Event>, credit: Option<Credit>) {
        for event in &events {
            self.state.note(event);
            self.turn_ends.note(event);
        }
        let readers = self.memory.lock().append(events, credit);
        for reader in readers {
            reader.wake();
        }
    }

    /// What is open after the last event.
    pub(crate) fn state(&self) -> &Snapshot {
        &self.state
    }

    /// Sends the turn's ending once it has one. Ask before its `ack` is appended, or for a prompt that has a key.
    pub(crate) fn send_end_of(&mut self, turn: TurnId, sender: TurnEndSender) {
        self.turn_ends.send_end_of(turn, self.state.has_ended(turn), sender);
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let readers = self.memory.lock().close();
        for reader in readers {
            reader.wake();
        }
    }
}
