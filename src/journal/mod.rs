//! A session's events, in order. The session appends, and every reader is a cursor.
//!
//! A journal starts with one [`Reader`], for whom it keeps each event until that is read, and slows the agent if need
//! be. A pool turns it into a [`Window`]: that keeps the recent events for any number of readers, and waits for none.

pub(crate) mod credits;
mod cursor;
mod memory;
mod turn_ends;
mod watchers;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::{
    credits::Credit,
    memory::Memory,
    turn_ends::TurnEnds,
    watchers::{Trigger, Watchers},
};
pub(crate) use self::{
    cursor::{Cursor, Reader, Window},
    turn_ends::TurnEndSender,
    watchers::Watcher,
};
use crate::{
    messages::Event,
    tracker::{Accepted, Snapshot},
};

/// The writing end. Dropping it ends every reader's stream.
pub(crate) struct Journal {
    memory: SharedMemory,
    state: Snapshot,
    turn_ends: TurnEnds,
    watchers: Watchers,
}

/// What the sender of a prompt or a steer wants to hear of it later.
#[derive(Default)]
pub(crate) struct Interest {
    pub(crate) turn_end: Option<TurnEndSender>,
    /// It is dropped at once if the turn has ended.
    pub(crate) watcher: Option<Watcher>,
}

impl Interest {
    pub(crate) fn is_empty(&self) -> bool {
        self.turn_end.is_none() && self.watcher.is_none()
    }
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
        (
            Self { memory: memory.clone(), state, turn_ends: TurnEnds::default(), watchers: Watchers::default() },
            Reader::new(memory),
        )
    }

    /// Adds the events of one cause. Their credit is refunded at once, unless a [`Reader`] has yet to take them.
    pub(crate) fn append(&mut self, events: Vec<Event>, credit: Option<Credit>) {
        for event in &events {
            self.state.note(event);
            self.turn_ends.note(event);
            self.watchers.note(event);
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

    /// Whether anyone still waits for a turn, a steer or a verdict.
    #[cfg(feature = "store")]
    pub(crate) fn is_followed(&self) -> bool {
        !self.turn_ends.waiting.is_empty() || !self.watchers.is_empty()
    }

    /// Serves an interest in a command. Ask before its `ack` is appended, or for a prompt that has a key.
    pub(crate) fn follow(&mut self, accepted: &Accepted, Interest { turn_end, watcher }: Interest) {
        let trigger = match *accepted {
            Accepted::Turn(turn) => {
                let has_ended = self.state.has_ended(turn);
                if let Some(sender) = turn_end {
                    self.turn_ends.send_end_of(turn, has_ended, sender);
                }
                (!has_ended).then_some(Trigger::Turn(turn))
            }
            Accepted::Steer(steer) => Some(Trigger::Steer(steer)),
            Accepted::State(_) | Accepted::Done => None,
        };
        if let Some((trigger, watcher)) = trigger.zip(watcher) {
            self.watchers.add(trigger, watcher);
        }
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
