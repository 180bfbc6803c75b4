//! What a session tells its client. Serialised, an [`Event`] is one line of the wire.

use std::{io, time::SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Configuration, Fault, Features, HookCall, HostCallId, InputRequest, OpenCall, OpenRequest, OpenTask, OpenTurn,
    OrphanEnd, PlanItem, Process, RequestId, Resolution, SteerId, Steered, TaskEnd, TaskEvent, TaskId, TaskRef,
    TaskStart, ToolCall, ToolResult, ToolUse, TurnEnd, TurnRef,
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

/// The numbers of open things. All are zero exactly when nothing is running or about to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphan: Option<u32>,
    /// Open requests, when the client takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<u32>,
    /// Open calls to the host's tools and the client's hooks. It is left out at zero.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub call: u32,
    /// Steers that have not ended. It is left out at zero.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steer: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Counts {
    /// Whether every count is zero.
    pub fn is_idle(&self) -> bool {
        let Self { user, unowned, background, monitor, agent, orphan, input, call, steer } = *self;
        [user, unowned, background, monitor, agent, orphan.unwrap_or(0), input.unwrap_or(0), call, steer] == [0; 9]
    }
}

/// What a session is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ready {
    /// Our own name for the session. It is fixed at opening, while `session_id` can change.
    #[serde(default)]
    pub key: String,
    /// The agent's id for the conversation, to resume it by.
    pub session_id: String,
    /// The agent's name.
    pub agent: String,
    /// What this session can do.
    #[serde(default)]
    pub features: Features,
    /// Present when the client takes requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
    /// How tools are guarded.
    pub permissions: Permissions,
    /// Whether the folder's own settings, hooks and MCP servers are in force.
    pub project_trusted: bool,
}

/// The requests that a client may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Capabilities {
    /// Questions.
    pub user_input: bool,
    /// Approvals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub permission_approvals: bool,
}

/// How tools are guarded: what holds, which may not be what was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Permissions {
    /// Whether tools run without asking.
    pub bypass: bool,
    /// The permission mode, where the agent has modes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// The sandbox, where the agent has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
}

/// The acceptance of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ack {
    /// The type of the command.
    #[serde(default)]
    pub command: CommandKind,
    /// The text of the prompt or the steer, as the agent gets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// The prompt's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether an earlier prompt had that key. The turn is then that prompt's, and may have ended. Nothing new runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// The request that was answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestId>,
    /// The id that the steer has been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steer: Option<SteerId>,
    /// The call that was replied to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<HostCallId>,
    /// The task concerned, in place of a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    /// What the agent cannot carry, and was therefore taken out of the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<String>,
}

impl Ack {
    pub(crate) fn of(command: CommandKind) -> Self {
        Self { command, ..Self::default() }
    }

    fn weight(&self) -> usize {
        let texts = self.prompt.iter().chain(&self.key).chain(&self.altered);
        size_of::<Self>() + texts.map(String::len).sum::<usize>()
    }
}

impl From<Ack> for EventKind {
    fn from(ack: Ack) -> Self {
        Self::Ack(Box::new(ack))
    }
}

/// The type of a command that gets an `ack`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommandKind {
    /// A prompt was queued.
    Submit,
    /// A turn is being withdrawn or interrupted.
    Cancel,
    /// A request was answered.
    Answer,
    /// A task is being stopped.
    StopTask,
    /// A message is on its way into a turn.
    Steer,
    /// The settings will change before the next turn.
    Configure,
    /// A tool's call was replied to.
    ToolReply,
    /// A hook's call was replied to.
    HookReply,
    /// One that a later version has added, or that an earlier one did not name.
    #[default]
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// Everything that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct State {
    /// The running turn, then the queued ones.
    pub turns: Vec<OpenTurn>,
    /// Live tasks.
    pub tasks: Vec<OpenTask>,
    /// Open requests, when the client takes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<Vec<OpenRequest>>,
    /// Live orphans, where the platform lets us see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Vec<Process>>,
    /// Open calls to the host's tools and the client's hooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<OpenCall>,
    /// Steers that have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<SteerId>,
}

/// Something worth knowing that changes no count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// The details.
    pub text: String,
}

impl Notice {
    /// A notice of this kind.
    pub fn new(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}
