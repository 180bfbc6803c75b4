//! Questions and approvals: what the agent asks of a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{FileDiff, RequestId, TaskRef, ToolAction, TurnRef};

/// The agent waits for an answer or an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct InputRequest {
    /// The request.
    pub id: RequestId,
    /// Whether the agent does nothing else meanwhile.
    pub blocking: bool,
    /// When the request is dismissed unanswered, in ISO 8601.
    pub expires_at: String,
    /// What is asked. An approval is shown as one question.
    pub questions: Vec<Question>,
    /// When the agent means to go on without an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_resolution_ms: Option<u64>,
    /// Present on an approval.
    #[serde(flatten)]
    pub kind: Option<RequestKind>,
}

impl InputRequest {
    /// The operation to allow or deny, if this is an approval.
    pub fn approval(&self) -> Option<&Approval> {
        self.kind.as_ref().map(|RequestKind::Permission(approval)| approval)
    }
}

/// What a request is, when it is more than questions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestKind {
    /// An approval.
    Permission(Approval),
}

/// One operation that needs a person's consent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// The agent's own name for the tool that would run.
    #[serde(default)]
    pub tool: String,
    /// What it would do, as text to show.
    #[serde(default)]
    pub operation: String,
    /// What it would do, to judge it by.
    #[serde(default)]
    pub action: ToolAction,
    /// The call that waits, where the agent tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use_id: Option<String>,
    /// The agent's own reason for asking, or its warning. Show it to whoever decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The call's arguments. They are present exactly when a reply can edit them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// The changes that an edit would make, as far as the call tells. Their line numbers may not be the file's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<FileDiff>,
    /// False when the agent offers only refusal.
    #[serde(default)]
    pub allowable: bool,
    /// The agent's own description.
    #[serde(rename = "permission")]
    pub native: Map<String, Value>,
}

impl Approval {
    /// An operation that can be allowed.
    pub fn new(tool: impl Into<String>, operation: impl Into<String>, action: ToolAction) -> Self {
        let (tool, operation) = (tool.into(), operation.into());
        Self {
            tool,
            operation,
            action,
            tool_use_id: None,
            reason: None,
            input: None,
            diffs: Vec::new(),
            allowable: true,
            native: Map::new(),
        }
    }
}

/// One question of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// `q-1`, `q-2` and so on. The tracker numbers questions; a dialect leaves this empty.
    pub id: String,
    /// A short label.
    pub header: String,
    /// The question.
    pub question: String,
    /// The choices on offer.
    pub options: Vec<Choice>,
    /// Whether several may be chosen.
    pub multi_select: bool,
    /// Whether free text is an answer.
    pub allow_text: bool,
    /// Whether the answer should be hidden as it is typed.
    pub secret: bool,
}

/// One option of a question.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Choice {
    /// `o-1`, `o-2` and so on. The tracker numbers options; a dialect leaves this empty.
    pub id: String,
    /// Its name.
    pub label: String,
    /// What choosing it means.
    pub description: String,
}

/// Why a request, or a call to the host, is no longer open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// It has its answer. For a request of the agent's, the agent has confirmed that.
    Answered,
    /// The client dismissed it, or has finished.
    Dismissed,
    /// Its deadline passed.
    Expired,
    /// Its turn was cancelled.
    Cancelled,
    /// The agent dropped it, or its turn or task ended.
    BackendClosed,
    /// The session ended, the question tool failed, or a closure panicked.
    Error,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// An open request, as `state` lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OpenRequest {
    /// The request.
    #[serde(flatten)]
    pub request: InputRequest,
    /// The turn that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnRef>,
    /// The task that made it, in place of a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    /// Whether it can still be answered.
    pub state: RequestState,
}

/// How far an open request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestState {
    /// It waits for an answer.
    Pending,
    /// The answer is on its way to the agent.
    Answering,
}
