//! The fold behind a [`Turn`](crate::Turn): it finds each turn's `turn_end` for those who wait for it.

use std::collections::{HashMap, HashSet, VecDeque};

use tokio::sync::oneshot;

use crate::messages::{ErrorCode, Event, EventKind, Fault, TurnEnd, TurnId};

/// How much of the endings of prompts with a key is kept, for a client that submits one of them again.
const KEPT_BYTES: usize = 4 << 20;

pub(crate) type TurnEndSender = oneshot::Sender<Result<TurnEnd, Fault>>;

#[derive(Default)]
pub(super) struct TurnEnds {
    pub(super) waiting: HashMap<TurnId, Vec<TurnEndSender>>,
    open_with_key: HashSet<TurnId>,
    /// The oldest comes first.
    kept: VecDeque<KeptEnd>,
    kept_bytes: usize,
}

struct KeptEnd {
    turn: TurnId,
    end: TurnEnd,
    bytes: usize,
}

impl TurnEnds {
    pub(super) fn send_end_of(&mut self, turn: TurnId, has_ended: bool, sender: TurnEndSender) {
        if !has_ended {
            return self.waiting.entry(turn).or_default().push(sender);
        }
        let forgotten =
            || Fault::new(ErrorCode::NotOpen, format!("{turn} ended too long ago for its ending to be kept"));
        _ = sender
            .send(self.kept.iter().rfind(|kept| kept.turn == turn).map(|kept| kept.end.clone()).ok_or_else(forgotten));
    }

    pub(super) fn note(&mut self, event: &Event) {
        match (&event.kind, event.turn) {
            (EventKind::Ack(ack), Some(turn)) if ack.key.is_some() && !ack.repeated => {
                self.open_with_key.insert(turn.id);
            }
            (EventKind::TurnEnd(end), Some(turn)) => {
                for sender in self.waiting.remove(&turn.id).unwrap_or_default() {
                    _ = sender.send(Ok(TurnEnd::clone(end)));
                }
                if self.open_with_key.remove(&turn.id) {
                    self.keep(KeptEnd { turn: turn.id, end: TurnEnd::clone(end), bytes: event.weight() });
                }
            }
            _ => {}
        }
    }

    fn keep(&mut self, end: KeptEnd) {
        while let Some(oldest) = self.kept.pop_front_if(|_| self.kept_bytes > KEPT_BYTES) {
            self.kept_bytes -= oldest.bytes;
        }
        self.kept_bytes += end.bytes;
        self.kept.push_back(end);
    }
}
