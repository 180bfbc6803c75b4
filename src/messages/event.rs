//! What a session tells its client. Serialised, an [`Event`] is one line of the wire.

use std::io;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{
    Fault, InputRequest, OpenRequest, OpenTask, OpenTurn, OrphanEnd, Process, RequestId, Resolution, TaskEnd, TaskId,
    TaskRef, TaskStart, TurnEnd, TurnRef,
};

/// One message of a session's stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// 1, 2, 3 and so on, without gaps.
    pub seq: u64,
    /// The turn that it belongs to.
    pub turn: Option<TurnRef>,
    /// What is open once the cause of this event has had all its effects.
    pub outstanding: Counts,
    /// What happened.
    pub kind: EventKind,
    /// The command's `ref`, on its direct reply.
    pub reference: Option<Value>,
}

impl Event {
    /// The whole stream of a session that could not be started.
    pub fn lone_error(fault: Fault) -> Self {
        Self { seq: 1, turn: None, outstanding: Counts::default(), kind: EventKind::Error(fault), reference: None }
    }

    /// Roughly the bytes that it holds.
    pub(crate) fn weight(&self) -> usize {
        struct Scale(usize);
        impl io::Write for Scale {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0 += bytes.len();
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut scale = Scale(size_of::<Self>());
        _ = serde_json::to_writer(&mut scale, &(&self.kind, &self.reference));
        scale.0
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The wire puts the envelope between `type` and the payload, which a tagged enum cannot.
        #[derive(Serialize)]
        struct Line<'a> {
            seq: u64,
            r#type: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            turn: Option<TurnRef>,
            outstanding: Counts,
            #[serde(flatten)]
            payload: &'a EventKind,
            #[serde(skip_serializing_if = "Option::is_none")]
            r#ref: Option<&'a Value>,
        }
        let Self { seq, turn, outstanding, kind, reference } = self;
        let (r#type, r#ref) = (kind.into(), reference.as_ref());
        Line { seq: *seq, r#type, turn: *turn, outstanding: *outstanding, payload: kind, r#ref }.serialize(serializer)
    }
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(untagged)]
#[schemars(!untagged, tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The agent can take a prompt. Always first.
    Ready(Ready),
    /// A command was accepted.
    Ack(Ack),
    /// The agent began a turn.
    TurnStart {
        /// The task that woke it.
        #[serde(skip_serializing_if = "Option::is_none")]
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
    ToolUse(ToolUse),
    /// A tool answered.
    ToolResult(ToolResult),
    /// A turn ended. Every accepted prompt gets exactly one.
    TurnEnd(Box<TurnEnd>),
    /// A background task began.
    TaskStart(TaskStart),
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
        #[serde(skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// A request is no longer open.
    InputResolved {
        /// The request.
        request: RequestId,
        /// Why.
        reason: Resolution,
        /// The task that asked, in place of a turn.
        #[serde(skip_serializing_if = "Option::is_none")]
        task: Option<TaskRef>,
    },
    /// Something worth knowing that changes no count.
    Notice(Notice),
    /// The conversation has a new id, as after `/clear`.
    Session {
        /// The id to resume from now on.
        session_id: String,
    },
    /// A rejected command, or the reason why the session is ending.
    Error(Fault),
}

/// The numbers of open things. All are zero exactly when nothing is running or about to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Counts {
    /// Submitted turns, queued ones included.
    pub user: u32,
    /// Running turns that the agent started.
    pub unowned: u32,
    /// Background shells, and tasks of unknown kind.
    pub background: u32,
    /// Monitors.
    pub monitor: u32,
    /// Subagents.
    pub agent: u32,
    /// Orphans, where the platform lets us see them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphan: Option<u32>,
    /// Open requests, when the client takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<u32>,
}

impl Counts {
    /// Whether every count is zero.
    pub fn is_idle(&self) -> bool {
        let Self { user, unowned, background, monitor, agent, orphan, input } = *self;
        [user, unowned, background, monitor, agent, orphan.unwrap_or(0), input.unwrap_or(0)] == [0; 7]
    }
}

/// What a session is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Ready {
    /// The agent's id for the conversation, to resume it by.
    pub session_id: String,
    /// The agent's name.
    pub agent: String,
    /// Present when the client takes requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
    /// How tools are guarded.
    pub permissions: Permissions,
    /// Whether the folder's own settings, hooks and MCP servers are in force.
    pub project_trusted: bool,
}

/// The requests that a client may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Capabilities {
    /// Questions.
    pub user_input: bool,
    /// Approvals.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub permission_approvals: bool,
}

/// How tools are guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Permissions {
    /// Whether tools run without asking.
    pub bypass: bool,
}

/// The acceptance of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Ack {
    /// The request that was answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestId>,
    /// The task concerned, in place of a turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    /// What the agent cannot carry, and was therefore taken out of the prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<String>,
}

/// What a turn produces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A whole block of the answer.
    Text(String),
    /// A whole block of reasoning.
    Thinking(String),
    /// A piece of the answer.
    TextDelta(String),
    /// A piece of reasoning.
    ThinkingDelta(String),
    /// A tool call.
    ToolUse(ToolUse),
    /// A tool's answer.
    ToolResult(ToolResult),
}

impl From<Content> for EventKind {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => Self::Text { text },
            Content::Thinking(text) => Self::Thinking { text },
            Content::TextDelta(text) => Self::TextDelta { text },
            Content::ThinkingDelta(text) => Self::ThinkingDelta { text },
            Content::ToolUse(call) => Self::ToolUse(call),
            Content::ToolResult(result) => Self::ToolResult(result),
        }
    }
}

/// A tool call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ToolUse {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub input: Value,
    /// Pairs the call with its result.
    pub tool_use_id: String,
}

/// A tool's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ToolResult {
    /// The call that it answers.
    pub tool_use_id: String,
    /// As the agent gave it: a string, blocks or an object.
    pub content: Value,
    /// Whether the tool failed or was refused.
    pub is_error: bool,
}

/// Everything that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct State {
    /// The running turn, then the queued ones.
    pub turns: Vec<OpenTurn>,
    /// Live tasks.
    pub tasks: Vec<OpenTask>,
    /// Open requests, when the client takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<Vec<OpenRequest>>,
    /// Live orphans, where the platform lets us see them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Vec<Process>>,
}

/// Something worth knowing that changes no count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// The details.
    pub text: String,
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A model request failed and will be repeated.
    Retry,
    /// Another model answers than the one asked for.
    ModelFallback,
    /// A line from the agent could not be read.
    UnreadableLine,
    /// A line from the agent was past the limit, and is lost.
    OversizedLine,
    /// The agent compacted the conversation by itself.
    Compacted,
    /// The output limit or a broken stream cut a reply short. The next text goes on from the last.
    Continued,
    /// The turn waits for another process that uses the same login.
    Waiting,
    /// The folder is not trusted, and the text names what was left out of it.
    Untrusted,
    /// Any other warning from or about the agent.
    Warning,
}
