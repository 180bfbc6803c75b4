//! Decides which facts wait for the keeper to look for orphans.

use std::collections::HashSet;

use crate::messages::{Content, Observation, ToolAction};

#[derive(Default)]
pub(super) struct Scans {
    /// The ids of the open tool calls that start no process. What a hook of theirs leaves is found at the turn's end.
    harmless_calls: HashSet<String>,
}

impl Scans {
    /// Takes each fact in order, and says whether it may have left an orphan.
    pub(super) fn is_due_after(&mut self, fact: &Observation) -> bool {
        match fact {
            Observation::Content(content) | Observation::TaskContent { content, .. } => {
                self.is_due_after_content(content)
            }
            Observation::TurnEnded(_) => {
                self.harmless_calls.clear();
                true
            }
            Observation::TaskEnded { .. } => true,
            _ => false,
        }
    }

    fn is_due_after_content(&mut self, content: &Content) -> bool {
        match content {
            Content::ToolUse(call) if matches!(call.action, ToolAction::Read { .. } | ToolAction::Host) => {
                self.harmless_calls.insert(call.tool_use_id.clone());
                false
            }
            Content::ToolResult(result) => !self.harmless_calls.remove(&result.tool_use_id),
            _ => false,
        }
    }
}
