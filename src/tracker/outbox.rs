//! What the tracker has to say: events, numbered and counted, and actions.

use serde_json::Value;

use crate::messages::{Action, Counts, Event, EventKind, TurnRef};

#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) actions: Vec<Action>,
    events: Vec<Event>,
    /// How many of `events` have their counts.
    stamped: usize,
    /// Events are held back until there is a first one to put before them.
    opened: bool,
    last_seq: u64,
    /// For the next event, which is the direct reply to a command.
    reference: Option<Value>,
}

impl Outbox {
    pub(super) fn counting_from(last_seq: u64) -> Self {
        Self { last_seq, ..Self::default() }
    }

    /// For a stream that has had its first event.
    pub(super) fn continuing_after(last_seq: u64) -> Self {
        Self { opened: true, ..Self::counting_from(last_seq) }
    }

    pub(super) fn reply_to(&mut self, reference: Option<Value>) {
        self.reference = reference;
    }

    /// A batch can wait long for its reader, so it gets no more room than it is likely to need.
    pub(super) fn reserve(&mut self, events: usize) {
        if self.events.is_empty() {
            self.events.reserve_exact(events);
        }
    }

    pub(super) fn emit(&mut self, turn: Option<TurnRef>, kind: EventKind) {
        self.events.push(Event { reference: self.reference.take(), ..Event::new(turn, kind) });
    }

    /// Gives the events of one cause the counts that it left, and its time.
    pub(super) fn stamp(&mut self, counts: Counts, at: u64) {
        for event in &mut self.events[self.stamped..] {
            event.outstanding = counts;
            event.at = (!event.kind.is_delta()).then_some(at);
        }
        self.stamped = self.events.len();
    }

    /// Starts the stream with this event.
    pub(super) fn open(&mut self, kind: EventKind, outstanding: Counts, at: u64) {
        self.events.insert(0, Event { outstanding, at: Some(at), ..Event::new(None, kind) });
        self.stamped += 1;
        self.opened = true;
    }

    /// Makes this event the whole stream.
    pub(super) fn open_with_only(&mut self, kind: EventKind, at: u64) {
        *self = Self::counting_from(self.last_seq);
        self.open(kind, Counts::default(), at);
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        if !self.opened {
            return Vec::new();
        }
        for event in &mut self.events {
            self.last_seq += 1;
            event.seq = self.last_seq;
        }
        self.stamped = 0;
        std::mem::take(&mut self.events)
    }
}
