//! The agent's answer and thoughts. Each block comes in deltas and then whole, and the editor must get it once.

use super::Updates;
use crate::dialects::acp::protocol::{Chunk, SessionUpdate};

/// An editor joins the chunks of one voice, so this keeps two blocks apart.
const BETWEEN_BLOCKS: &str = "\n\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Voice {
    Answer,
    Thought,
}

#[derive(Default)]
pub(super) struct Text {
    /// What has not been sent yet.
    held: String,
    /// The voice of the editor's last entry, unless that is no text.
    voice: Option<Voice>,
    is_block_complete: bool,
    /// The deltas of the answer whose whole block has yet to come.
    streamed_answer: String,
    has_streamed_thought: bool,
}

impl Text {
    pub(super) fn forget_streamed(&mut self) {
        self.streamed_answer = String::new();
        self.has_streamed_thought = false;
        self.is_block_complete = true;
    }
}

impl Updates {
    pub(super) fn add_delta(&mut self, voice: Voice, delta: &str) {
        match voice {
            Voice::Answer => self.text.streamed_answer.push_str(delta),
            Voice::Thought => self.text.has_streamed_thought |= !delta.is_empty(),
        }
        self.hold(voice, delta);
    }

    /// Adds as much of a whole block as its deltas have not brought.
    pub(super) fn add_block(&mut self, voice: Voice, block: &str) {
        match voice {
            // An agent joins the parts of its reasoning in its own way, so they are not compared.
            Voice::Thought if std::mem::take(&mut self.text.has_streamed_thought) => {}
            Voice::Thought => self.hold(voice, block),
            Voice::Answer => {
                let streamed = std::mem::take(&mut self.text.streamed_answer);
                if let Some(rest) = block.strip_prefix(&streamed) {
                    self.hold(voice, rest);
                } else if let Some((_, of_later_blocks)) = streamed.split_once(block.trim()) {
                    self.text.streamed_answer = of_later_blocks.trim_start().to_owned();
                } else {
                    self.text.is_block_complete = true;
                    self.hold(voice, block);
                }
            }
        }
        self.text.is_block_complete = true;
    }

    /// Sends a thought of our own.
    pub(super) fn add_remark(&mut self, remark: &str) {
        self.text.is_block_complete = true;
        self.hold(Voice::Thought, remark);
        self.text.is_block_complete = true;
        self.flush_text();
    }

    /// The next text begins an entry of its own, as after a prompt or a tool call.
    pub(in crate::fronts::acp) fn begin_answer(&mut self) {
        self.flush_text();
        self.text.voice = None;
    }

    pub(in crate::fronts::acp) fn flush_text(&mut self) {
        if self.text.held.is_empty() {
            return;
        }
        let chunk = Chunk::text(std::mem::take(&mut self.text.held));
        self.write(&match self.text.voice {
            Some(Voice::Thought) => SessionUpdate::AgentThoughtChunk(chunk),
            _ => SessionUpdate::AgentMessageChunk(chunk),
        });
    }

    fn hold(&mut self, voice: Voice, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.text.voice != Some(voice) {
            self.flush_text();
            self.text.voice = Some(voice);
        } else if self.text.is_block_complete {
            self.text.held.push_str(BETWEEN_BLOCKS);
        }
        self.text.is_block_complete = false;
        self.text.held.push_str(text);
    }
}
