//! The keys that clients have given their prompts, so that a prompt which is sent again runs once.

use std::collections::{HashMap, VecDeque};

use crate::messages::{ErrorCode, Fault, TurnId};

const LONGEST_KEY: usize = 256;
/// As many as the queue holds, so no open turn's key is ever forgotten.
const MOST_KEYS: usize = super::queue::MAX_QUEUED_PROMPTS + 2;

#[derive(Clone, Debug, Default)]
pub(super) struct PromptKeys {
    turns: HashMap<String, TurnId>,
    oldest_first: VecDeque<String>,
}

impl PromptKeys {
    /// The turn of the first prompt with this key.
    pub(super) fn find(&self, key: &str) -> Result<Option<TurnId>, Fault> {
        if key.is_empty() || key.len() > LONGEST_KEY {
            return Err(Fault::new(ErrorCode::BadCommand, format!("a prompt's 'key' holds 1 to {LONGEST_KEY} bytes")));
        }
        Ok(self.turns.get(key).copied())
    }

    pub(super) fn add(&mut self, key: String, turn: TurnId) {
        if self.oldest_first.len() == MOST_KEYS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.turns.remove(&oldest);
        }
        self.turns.insert(key.clone(), turn);
        self.oldest_first.push_back(key);
    }
}
