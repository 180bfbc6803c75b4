//! What a session tells its client. Serialised, an [`Event`] is one line of the wire.

use std::{io, time::SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Ack, Catalog, Configuration, Counts, Fault, HookCall, HostCallId, InputRequest, Notice, OrphanEnd, Permissions,
    PlanItem, Process, Ready, RequestId, Resolution, State, Steered, TaskEnd, TaskEvent, TaskId, TaskRef, TaskStart,
    ToolCall, ToolResult, ToolUse, TurnEnd, TurnRef,
};

/// One message of a session's stream.
///
/// It goes through serde both ways. A reader skips the fields that it does not know, and takes an event of an unknown
/// type as [`EventKind::Unknown`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// It rises by one from each event to the next.
    pub seq: u64,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The turn that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnRef>,
    /// What is open once the cause of this event has had all its effects.
    pub outstanding: Counts,
    /// When it happened, in milliseconds since the Unix epoch. Deltas have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<u64>,
    /// The command's `ref`, on its direct reply.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Value>,
}

impl Event {
    /// The whole stream of a session that could not be started.
    pub fn lone_error(fault: Fault) -> Self {
        let at = Some(unix_milliseconds(SystemTime::now()));
        Self { seq: 1, at, ..Self::new(None, EventKind::Error(fault.into_fatal())) }
    }

    /// An event that has yet to be numbered, counted and dated.
    pub(crate) fn new(turn: Option<TurnRef>, kind: EventKind) -> Self {
        Self { seq: 0, kind, turn, outstanding: Counts::default(), at: None, reference: None }
    }

    /// Roughly the bytes that it holds.
    pub(crate) fn weight(&self) -> usize {
        // Serialising reads every byte, which is too slow for the most frequent events and for a large prompt.
        let payload = match &self.kind {
            EventKind::Text { text }
            | EventKind::Thinking { text }
            | EventKind::TextDelta { text }
            | EventKind::ThinkingDelta { text } => text.len(),
            EventKind::Ack(ack) => ack.weight(),
            kind => json_length(kind),
        };
        size_of::<Self>() + payload + self.reference.as_ref().map_or(0, json_length)
    }
}

fn json_length(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

pub(crate) fn unix_milliseconds(date: SystemTime) -> u64 {
    date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The agent can take a prompt. Always first.
    Ready(Box<Ready>),
    /// A command was accepted.
    Ack(Box<Ack>),
    /// The agent began a turn.
    TurnStart {
        /// The task that woke it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caused_by: Option<TaskId>,
    },
    /// A whole block of the answer.
    Text {
        /// The block.
        text: String,
    },
    /// A whole block of reasoning.
    Thinking {
        /// The block.
        text: String,
    },
    /// A piece of the answer, on request. The whole `text` still follows.
    TextDelta {
        /// The piece.
        text: String,
    },
    /// A piece of reasoning, on request.
    ThinkingDelta {
        /// The piece.
        text: String,
    },
    /// The agent called a tool.
    ToolUse(Box<ToolUse>),
    /// A tool answered.
    ToolResult(Box<ToolResult>),
    /// A turn ended. Every accepted prompt gets exactly one.
    TurnEnd(Box<TurnEnd>),
    /// A background task began.
    TaskStart(TaskStart),
    /// A subagent said or did something.
    TaskEvent(Box<TaskEvent>),
    /// The agent's to-do list, whole, each time that it changes.
    Plan {
        /// Its items, in order.
        items: Vec<PlanItem>,
    },
    /// A background task ended.
    TaskEnd(TaskEnd),
    /// A process lost its parent.
    OrphanStart {
        /// The orphan.
        process: Process,
    },
    /// An orphan ended, or was left behind.
    OrphanEnd(OrphanEnd),
    /// The reply to `status`.
    State(Box<State>),
    /// The agent asks a question, or for an approval.
    InputRequest {
        /// What it asks.
        request: Box<InputRequest>,
        /// The task that asks, in place of a turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// A request is no longer open.
    InputResolved {
        /// The request.
        request: RequestId,
        /// Why.
        reason: Resolution,
        /// The task that asked, in place of a turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// The model calls a tool of the host's.
    ToolCall {
        /// The call.
        call: Box<ToolCall>,
        /// The task that calls, in place of a turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// The agent waits for a hook of the client's.
    HookCall {
        /// The call.
        call: Box<HookCall>,
        /// The task that calls, in place of a turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// A `tool_call` or a `hook_call` is no longer open.
    CallEnd {
        /// The call.
        call: HostCallId,
        /// Why.
        reason: Resolution,
    },
    /// A steer ended. Every accepted steer gets exactly one.
    Steered(Steered),
    /// The agent has changed its settings, as `configure` asked.
    Configured {
        /// What has changed.
        #[serde(flatten)]
        change: Box<Configuration>,
        /// How tools are guarded from now on.
        permissions: Box<Permissions>,
    },
    /// What can be chosen, and what is. A session that asks gets it soon after `ready`, and whole after each change.
    Catalog(Box<Catalog>),
    /// Something worth knowing that changes no count.
    Notice(Notice),
    /// The conversation has a new id, as after `/clear`.
    Session {
        /// The id to resume from now on.
        session_id: String,
    },
    /// A rejected command, or the reason why the session is ending.
    Error(Fault),
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl EventKind {
    /// Whether it is a piece of a block that follows whole.
    pub fn is_delta(&self) -> bool {
        matches!(self, Self::TextDelta { .. } | Self::ThinkingDelta { .. })
    }
}
