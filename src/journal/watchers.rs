//! Folds that wait for one turn or one steer, and see the session's events from there on.

use std::collections::HashMap;

use crate::messages::{Event, EventKind, SteerId, TurnId};

/// Takes each event, and returns true when it wants no more. It is dropped unfinished if the journal ends first.
pub(crate) type Watcher = Box<dyn FnMut(&Event) -> bool + Send>;

/// What a watcher waits for. Until then it costs an event nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trigger {
    /// Any event of this turn's but an `ack`.
    Turn(TurnId),
    /// This steer's ending.
    Steer(SteerId),
}

#[derive(Default)]
pub(super) struct Watchers {
    waiting: HashMap<Trigger, Vec<Watcher>>,
    active: Vec<Watcher>,
}

impl Watchers {
    pub(super) fn add(&mut self, trigger: Trigger, watcher: Watcher) {
        self.waiting.entry(trigger).or_default().push(watcher);
    }

    #[cfg(feature = "store")]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.active.is_empty()
    }

    pub(super) fn note(&mut self, event: &Event) {
        let trigger = match &event.kind {
            _ if self.waiting.is_empty() => None,
            EventKind::Steered(steered) => Some(Trigger::Steer(steered.steer)),
            EventKind::Ack(_) => None,
            _ => event.turn.map(|turn| Trigger::Turn(turn.id)),
        };
        if let Some(triggered) = trigger.and_then(|trigger| self.waiting.remove(&trigger)) {
            self.active.extend(triggered);
        }
        self.active.retain_mut(|watcher| !watcher(event));
    }
}
