//! Text in pieces, from the hook that Claude runs for each line that it shows.
//!
//! Those hooks run side by side and ahead of the transcript. Pieces are put in order and held while an earlier
//! block is unfinished, so that the deltas before a `text` add up to it.

use std::collections::{HashMap, VecDeque};

use crate::{
    dialects::Effects,
    messages::{Content, Observation},
};

#[derive(Debug, Default)]
pub(super) struct Deltas {
    /// The messages whose blocks are not yet in the transcript, oldest first.
    drafts: VecDeque<Draft>,
    finished: Vec<String>,
    /// A block that the transcript had before any hook did.
    overtaken: Option<String>,
}

#[derive(Debug, Default)]
struct Draft {
    message: String,
    waiting: HashMap<u64, String>,
    next_index: u64,
    sent: String,
}

fn send(text: &str, effects: &mut Effects) {
    if !text.is_empty() {
        effects.observe(Observation::Content(Content::TextDelta(text.to_owned())));
    }
}

impl Deltas {
    pub(super) fn shown(&mut self, message: String, index: u64, piece: String, effects: &mut Effects) {
        if index == 0 && self.overtaken.take().is_some_and(|block| block.starts_with(&piece)) {
            self.drafts.retain(|draft| draft.message != message);
            self.finished.push(message);
        } else if !self.finished.contains(&message) {
            match self.drafts.iter_mut().find(|draft| draft.message == message) {
                Some(draft) => _ = draft.waiting.insert(index, piece),
                None => self.drafts.push_back(Draft { message, waiting: [(index, piece)].into(), ..Draft::default() }),
            }
        }
        if let Some(draft) = self.drafts.front_mut() {
            while let Some(piece) = draft.waiting.remove(&draft.next_index) {
                send(&piece, effects);
                draft.next_index += 1;
                draft.sent += &piece;
            }
        }
    }

    /// Sends what is missing of a block, just before the block itself.
    pub(super) fn complete(&mut self, block: &str, effects: &mut Effects) {
        let draft = self.drafts.pop_front();
        send(block.strip_prefix(draft.as_ref().map_or("", |draft| &draft.sent)).unwrap_or_default(), effects);
        match draft {
            Some(draft) => self.finished.push(draft.message),
            None => self.overtaken = Some(block.to_owned()),
        }
    }
}
