//! The prompts that wait for their turn.

use std::collections::BTreeMap;

use crate::messages::{ErrorCode, Fault, Prompt, TurnId};

pub(super) const MAX_QUEUED_PROMPTS: usize = 100_000;
const MAX_QUEUED_BYTES: usize = 256 << 20;

/// Each lane is in the order of its ids, which is the order of submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// Steers that have missed their turn go first.
    Requeued,
    Submitted,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    prompts: BTreeMap<(Lane, TurnId), Prompt>,
    bytes: usize,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.prompts.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = TurnId> {
        self.prompts.keys().map(|(_, id)| *id)
    }

    pub(super) fn contains(&self, id: TurnId) -> bool {
        self.place_of(id).is_some()
    }

    pub(super) fn check_room_for(&self, bytes: usize) -> Result<(), Fault> {
        if self.len() >= MAX_QUEUED_PROMPTS || self.bytes + bytes > MAX_QUEUED_BYTES {
            let limit = format!("{MAX_QUEUED_PROMPTS} prompts or {} MiB", MAX_QUEUED_BYTES >> 20);
            return Err(Fault::new(ErrorCode::TooLarge, format!("the queue holds at most {limit}")));
        }
        Ok(())
    }

    pub(super) fn push(&mut self, lane: Lane, id: TurnId, prompt: Prompt) {
        self.bytes += prompt.size();
        self.prompts.insert((lane, id), prompt);
    }

    pub(super) fn pop(&mut self) -> Option<(TurnId, Prompt)> {
        let id = self.ids().next()?;
        Some((id, self.remove(id)?))
    }

    pub(super) fn remove(&mut self, id: TurnId) -> Option<Prompt> {
        let prompt = self.prompts.remove(&self.place_of(id)?)?;
        self.bytes -= prompt.size();
        Some(prompt)
    }

    fn place_of(&self, id: TurnId) -> Option<(Lane, TurnId)> {
        [(Lane::Submitted, id), (Lane::Requeued, id)].into_iter().find(|place| self.prompts.contains_key(place))
    }
}
