//! Which lines of a transcript belong to the conversation as it now stands.
//!
//! Entries name their parents, so the file is a tree. The conversation is the trunk, from the newest leaf back to the
//! root. The results of parallel tools hang on side branches, and so does everything that a rewind has abandoned.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Read},
};

use serde::Deserialize;

use crate::{
    dialects::claude::tui::entry::EntryKind,
    messages::json,
    sys::lines::{self, Line},
};

/// What is known of one line before it is played.
pub(super) struct Mark {
    pub(super) is_kept: bool,
    /// In milliseconds since the Unix epoch.
    pub(super) written_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Tree {
    /// One for each line.
    marks: Vec<Mark>,
    /// A parent always comes before its children, so no file can make a cycle.
    nodes: Vec<Node>,
    node_by_uuid: HashMap<String, usize>,
    leaf: Option<usize>,
}

struct Node {
    line: usize,
    parent: Option<usize>,
    role: Role,
}

enum Role {
    /// A block of the model's reply that has this id.
    Reply(String),
    ToolResult,
    /// A prompt, or a message of Claude's own in the place of one.
    Prompt,
    /// An attachment or a system entry.
    Note,
}

/// The fields that place an entry in the tree.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Links {
    r#type: EntryKind,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    /// A compaction begins a new root, and this is the entry that it follows.
    logical_parent_uuid: Option<String>,
    leaf_uuid: Option<String>,
    rewound: bool,
    is_sidechain: bool,
    timestamp: Option<String>,
    #[serde(rename = "sourceToolAssistantUUID")]
    answered_reply: Option<String>,
    tool_use_result: Option<serde::de::IgnoredAny>,
    message: Option<MessageId>,
}

#[derive(Deserialize)]
struct MessageId {
    id: Option<String>,
}

impl Links {
    fn written_at(&self) -> Option<u64> {
        self.timestamp.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()
    }

    fn into_role(self) -> Role {
        match self.r#type {
            EntryKind::Assistant => Role::Reply(self.message.and_then(|message| message.id).unwrap_or_default()),
            EntryKind::User if self.answered_reply.is_some() || self.tool_use_result.is_some() => Role::ToolResult,
            EntryKind::User => Role::Prompt,
            _ => Role::Note,
        }
    }
}

impl Tree {
    pub(super) fn read(transcript: impl Read) -> io::Result<Self> {
        let mut tree = Self::default();
        let mut ends_mid_line = false;
        lines::read_each(transcript, |line| {
            let links = match line {
                Line::Whole(line) => json::parse::<Links>(line),
                Line::TooLong => Ok(Links::default()),
            };
            ends_mid_line = links.as_ref().is_err_and(serde_json::Error::is_eof);
            // A line that cannot be read is played all the same, so that the client hears of it.
            tree.add(links.unwrap_or_default());
            Ok(())
        })?;
        if ends_mid_line {
            // Claude is still writing that line.
            tree.marks.pop();
        }
        Ok(tree)
    }

    pub(super) fn began_at(&self) -> Option<u64> {
        self.marks.iter().find_map(|mark| mark.written_at)
    }

    fn add(&mut self, mut links: Links) {
        let line = self.marks.len();
        let uuid = links.uuid.take().filter(|_| !links.is_sidechain);
        // Bookkeeping between turns would date the end of a turn by the next prompt.
        let is_part_of_turn = uuid.is_some() && links.r#type != EntryKind::Other;
        self.marks.push(Mark { is_kept: uuid.is_none(), written_at: links.written_at().filter(|_| is_part_of_turn) });
        if links.rewound {
            self.leaf = links.leaf_uuid.as_ref().and_then(|uuid| self.find_or_leaf(uuid));
        }
        let Some(uuid) = uuid.filter(|uuid| !self.node_by_uuid.contains_key(uuid)) else {
            return;
        };
        let parent = links.parent_uuid.as_ref().or(links.logical_parent_uuid.as_ref());
        let parent = parent.and_then(|uuid| self.find_or_leaf(uuid));
        self.leaf = Some(self.nodes.len());
        self.node_by_uuid.insert(uuid, self.nodes.len());
        self.nodes.push(Node { line, parent, role: links.into_role() });
    }

    /// The newest leaf stands in for an entry that is missing, so that a damaged line hides nothing before it.
    fn find_or_leaf(&self, uuid: &str) -> Option<usize> {
        self.node_by_uuid.get(uuid).copied().or(self.leaf)
    }

    /// The mark of each line, in the order of the file.
    pub(super) fn into_marks(mut self) -> impl Iterator<Item = Mark> {
        let trunk: HashSet<usize> = std::iter::successors(self.leaf, |index| self.nodes[*index].parent).collect();
        let mut replies = HashSet::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let kept_parent = node.parent.filter(|parent| self.marks[self.nodes[*parent].line].is_kept);
            let is_side_branch_of_turn = kept_parent.is_some_and(|parent| match &node.role {
                Role::Reply(id) => replies.contains(id),
                Role::ToolResult => true,
                Role::Prompt => false,
                Role::Note => !trunk.contains(&parent),
            });
            let is_kept = trunk.contains(&index) || is_side_branch_of_turn;
            if is_kept && let Role::Reply(id) = &node.role {
                replies.insert(id);
            }
            self.marks[node.line].is_kept = is_kept;
        }
        self.marks.into_iter()
    }
}
