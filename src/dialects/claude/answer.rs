//! A turn's final answer, which Claude gives in pieces when the model's reply is cut short.

use crate::{
    dialects::Effects,
    messages::{Content, Ending, NoticeKind, Outcome},
};

/// How Claude begins to ask the model for the rest of a reply. Nothing but these words tells that it does.
const REQUESTS_FOR_THE_REST: [&str; 2] =
    ["Output token limit hit. Resume", "Your response above was cut off mid-stream. Resume"];

/// The last thing that the model has said in a turn.
#[derive(Debug, Default)]
pub(super) struct Answer {
    /// The earlier pieces of a reply that was cut short.
    beginning: String,
    last_piece: String,
    /// No tool has been called since the last piece.
    is_latest: bool,
    /// The next text goes on from the last piece.
    is_continued: bool,
}

impl Answer {
    /// Takes a block that the model has written.
    pub(super) fn note(&mut self, content: &Content) {
        match content {
            Content::Text(text) if self.is_continued || !text.trim().is_empty() => {
                if self.is_continued {
                    self.beginning += &self.last_piece;
                } else {
                    self.beginning.clear();
                }
                self.last_piece.clone_from(text);
                self.is_latest = true;
                self.is_continued = false;
            }
            Content::ToolUse(_) => {
                self.is_latest = false;
                self.is_continued = false;
            }
            _ => {}
        }
    }

    /// Takes a message that Claude itself has sent to the model.
    pub(super) fn note_request(&mut self, text: &str, effects: &mut Effects) {
        if REQUESTS_FOR_THE_REST.iter().any(|words| text.starts_with(words)) {
            self.is_continued = self.is_latest;
            effects.notice(NoticeKind::Continued, "the model's reply was cut short, and goes on");
        }
    }

    /// Gives the ending the whole answer, where it has none or only the last piece.
    pub(super) fn complete(self, ending: Ending) -> Ending {
        let named = ending.0.answer.as_deref().unwrap_or_default().trim();
        let names_another = !named.is_empty() && named != self.last_piece.trim();
        if self.beginning.is_empty() || names_another || ending.0.outcome == Outcome::Cancelled {
            return ending;
        }
        ending.answer(Some(self.beginning + &self.last_piece))
    }
}
