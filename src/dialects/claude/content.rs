//! Model messages, which the transcript and the headless stream spell alike.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use serde_json::Value;
use strum::EnumString;

use crate::messages::{
    Basis, Content, ContextUse, Document, Ending, Failure, ToolAction, ToolResult, ToolStatus, ToolUse, Usage,
};

pub(super) const COMMAND: Basis = Basis("marker:command");

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub(super) id: Option<String>,
    pub(super) model: Option<String>,
    pub(super) content: Body,
    pub(super) stop_reason: Option<String>,
    pub(super) usage: Option<Tokens>,
}

impl Message {
    /// Whether Claude Code wrote it, and not the model.
    pub(super) fn is_synthetic(&self) -> bool {
        self.model.as_deref() == Some("<synthetic>")
    }

    /// What its request and the message itself came to.
    pub(super) fn context_use(&self) -> Option<ContextUse> {
        let usage = self.usage?.usage();
        let parts = [usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens];
        let used = parts.into_iter().fold(0, u64::saturating_add);
        (used > 0).then(|| ContextUse::new(used, None))
    }
}

/// Why the model's last reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum StopReason {
    EndTurn,
    StopSequence,
    ToolUse,
    MaxTokens,
    ModelContextWindowExceeded,
    PauseTurn,
    Compaction,
    Refusal,
}

/// A message's blocks. A plain string is one text block.
#[derive(Debug, Default)]
pub(super) struct Body(pub(super) Vec<Block>);

impl Body {
    pub(super) fn first_text(&self) -> &str {
        self.0.iter().find_map(|block| block.text.as_deref()).unwrap_or_default()
    }

    /// The text of a prompt, which comes after its documents and any note for the model, such as that of a turn's schema.
    pub(super) fn prompt_text(&self) -> &str {
        let mut texts = self.0.iter().filter_map(|block| block.text.as_deref());
        texts
            .find(|text| !text.starts_with("<system-reminder>") && !text.starts_with(Document::OPENING))
            .unwrap_or(self.first_text())
    }

    pub(super) fn has_tool_result(&self) -> bool {
        self.answered_call().is_some()
    }

    /// The id of the call whose result this is. Claude gives each result a message of its own.
    pub(super) fn answered_call(&self) -> Option<&str> {
        let result = self.0.iter().find(|block| matches!(block.kind, BlockKind::ToolResult))?;
        Some(&result.tool_use_id)
    }

    pub(super) fn ends_with_text(&self) -> bool {
        self.0.last().is_some_and(|block| matches!(block.kind, BlockKind::Text))
    }

    /// Calls and results still lack what [`Tools`](super::tools::Tools) adds.
    pub(super) fn into_content(self) -> impl Iterator<Item = Content> {
        self.0.into_iter().filter_map(Block::into_content)
    }
}

/// By hand, since an untagged enum would buffer a many-megabyte block and then copy it.
impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrBlocks;
        impl<'de> Visitor<'de> for TextOrBlocks {
            type Value = Body;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or content blocks")
            }

            fn visit_unit<E>(self) -> Result<Body, E> {
                Ok(Body::default())
            }

            fn visit_str<E>(self, text: &str) -> Result<Body, E> {
                Ok(Body(vec![Block { kind: BlockKind::Text, text: Some(text.to_owned()), ..Block::default() }]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Body, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(blocks)).map(Body)
            }
        }
        deserializer.deserialize_any(TextOrBlocks)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Block {
    #[serde(rename = "type")]
    kind: BlockKind,
    text: Option<String>,
    thinking: String,
    id: String,
    name: String,
    input: Value,
    tool_use_id: String,
    content: Value,
    is_error: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BlockKind {
    Text,
    Thinking,
    ToolUse,
    ToolResult,
    #[default]
    #[serde(other)]
    Other,
}

impl Block {
    fn into_content(self) -> Option<Content> {
        let Self { kind, text, thinking, id, name, input, tool_use_id, content, is_error } = self;
        Some(match kind {
            BlockKind::Text => Content::Text(text?),
            BlockKind::Thinking => Content::Thinking(thinking),
            BlockKind::ToolUse => ToolUse::new(id, name, input, ToolAction::Other).into(),
            BlockKind::ToolResult => {
                let status = if is_error == Some(true) { ToolStatus::Failed } else { ToolStatus::Completed };
                ToolResult::new(tool_use_id, status, content).into()
            }
            BlockKind::Other => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Tokens {
    pub(super) fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0),
            output_tokens: self.output_tokens.unwrap_or(0),
            cache_read_tokens: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(0),
            ..Usage::default()
        }
    }
}

/// Counts each message once, though each of its blocks repeats its usage.
#[derive(Debug, Default)]
pub(super) struct UsageCounter {
    last_message_id: Option<String>,
    /// What has been counted of that message.
    counted: Usage,
}

impl UsageCounter {
    pub(super) fn read(&mut self, message: &Message) -> Usage {
        let usage = message.usage.unwrap_or_default().usage();
        let is_same_message = message.id.is_some() && message.id == self.last_message_id;
        let added = if is_same_message { usage.beyond(self.counted) } else { Usage { model_turns: 1, ..usage } };
        self.last_message_id.clone_from(&message.id);
        self.counted = usage;
        added
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RateLimit {
    pub(super) status: String,
    pub(super) resets_at: Option<u64>,
}

/// The ending for a turn that a hook stopped with `"continue": false`.
pub(super) fn halted(reason: Option<String>) -> Ending {
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    Ending::failed(Basis::BLOCKED, Failure::Halted, format!("a hook stopped the turn{reason}"))
}

/// The exit code in a task's summary, which is the only place that has it. The command's own words come first.
pub(super) fn exit_code_in(summary: &str) -> Option<i32> {
    let after = summary.rsplit('"').next()?.rsplit_once("exit ")?.1;
    after.trim_start_matches("code ").split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok()
}
