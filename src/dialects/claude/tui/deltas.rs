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
    partials: VecDeque<PartialMessage>,
    finished: Vec<String>,
    /// A block that the transcript had before any hook did.
    overtaken: Option<String>,
}

#[derive(Debug, Default)]
struct PartialMessage {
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
            self.partials.retain(|partial| partial.message != message);
            self.finished.push(message);
        } else if !self.finished.contains(&message) {
            match self.partials.iter_mut().find(|partial| partial.message == message) {
                Some(partial) => _ = partial.waiting.insert(index, piece),
                None => self.partials.push_back(PartialMessage {
                    message,
                    waiting: [(index, piece)].into(),
                    ..PartialMessage::default()
                }),
            }
        }
        if let Some(partial) = self.partials.front_mut() {
            while let Some(piece) = partial.waiting.remove(&partial.next_index) {
                send(&piece, effects);
                partial.next_index += 1;
                partial.sent += &piece;
            }
        }
    }

    /// Sends what is missing of a block, just before the block itself.
    pub(super) fn complete(&mut self, block: &str, effects: &mut Effects) {
        let partial = self.partials.pop_front();
        send(block.strip_prefix(partial.as_ref().map_or("", |partial| &partial.sent)).unwrap_or_default(), effects);
        match partial {
            Some(partial) => self.finished.push(partial.message),
            None => self.overtaken = Some(block.to_owned()),
        }
    }
}
