//! What passes between a dialect and the tracker: facts one way, actions the other.

use std::{fmt, path::PathBuf};

use serde_json::Value;

use super::{
    Approval, Basis, Catalog, Configuration, Content, ContextUse, Failure, Fault, Feature, HostCall, HostReply, Notice,
    OrphanEnd, Outcome, Permissions, PlanItem, Process, Prompt, Question, Resolution, TaskId, TaskStart, TaskStatus,
    TurnEnd, Usage,
};

/// A fact about the agent. The tracker tolerates any fact at any time, repeated or out of place.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Observation {
    /// The agent can take a prompt.
    Ready {
        /// Its id for the conversation.
        session_id: String,
        /// Whether the folder's own settings are in force.
        project_trusted: bool,
    },
    /// How tools are really guarded, where a policy can overrule what was asked for. It counts only before `Ready`.
    Permissions(Permissions),
    /// The handshake has shown that the agent lacks a feature that its provider lists. It counts only before `Ready`.
    ///
    /// The tracker then refuses the commands that need the feature. The dialect must itself refuse an option or a prompt
    /// that was taken before.
    Lacks(Feature),
    /// The conversation has a new id.
    SessionChanged(String),
    /// The agent began on the delivered prompt, perhaps in the middle of a turn of its own.
    PromptAccepted(Ticket),
    /// The delivered prompt ended without a turn.
    PromptRefused(Ticket, Ending),
    /// The agent began a turn by itself.
    TurnOpened {
        /// The task that woke it.
        caused_by: Option<TaskId>,
    },
    /// The running turn produced something.
    Content(Content),
    /// A subagent produced something. Report it before the end of its task, or of the turn that waits for it.
    TaskContent {
        /// The subagent.
        task: TaskId,
        /// The call that launched it.
        tool_use_id: Option<String>,
        /// What it produced.
        content: Content,
    },
    /// The agent's to-do list is now this.
    Plan(Vec<PlanItem>),
    /// The model's context is now this full.
    Context(ContextUse),
    /// The running turn used this much more.
    Used(Usage),
    /// This model is answering.
    Model(String),
    /// This tool was refused.
    Denied(String),
    /// A sign of life, and nothing else.
    Activity,
    /// Whether the agent says that it is working, as when a hook of the user's runs before a turn. While it does,
    /// only the `stall` timeout ends the wait for it to start up, to take a prompt or to react to a task.
    Busy(bool),
    /// The dialect has its own evidence that the running turn is stuck.
    Stuck(Ending),
    /// The running turn is over.
    TurnEnded(Ending),
    /// A background task began.
    TaskStarted(TaskStart),
    /// The model did not choose to put this task in the background, and still waits for its result. So does a run.
    TaskAwaited(TaskId),
    /// A background task ended.
    TaskEnded {
        /// The task.
        id: TaskId,
        /// How it ended.
        status: TaskStatus,
        /// Its command's exit code.
        exit_code: Option<i32>,
        /// Its output.
        output: Option<TaskOutput>,
        /// Whether the agent has yet to react. The task then stays counted until the same ending is reported
        /// without this flag, or the agent stays idle and silent for a short time.
        wakes: bool,
    },
    /// Whether the agent has any wake-up scheduled.
    Scheduled(bool),
    /// The agent has changed to this permission mode, which one that takes over after parking must be given.
    PermissionMode(String),
    /// The agent waits for a person.
    InputAsked(Box<Asked>),
    /// The agent has the answer, or no longer wants one.
    InputClosed {
        /// The request's [`Asked::key`].
        key: String,
        /// `Answered` counts only if the client has answered.
        reason: Resolution,
    },
    /// The agent waits for the host's tool, policy or hook.
    HostCalled(Box<HostCall>),
    /// The agent no longer waits for the call with this [`HostCall::key`].
    HostCallWithdrawn(String),
    /// The agent has taken this steer into its conversation. If its turn has ended, the agent is beginning another on it.
    SteerTaken(Ticket),
    /// The agent does not have this steer, and never will take it. Every steer is reported as taken or as returned.
    SteerReturned(Ticket),
    /// The agent has made the whole change of settings, or has refused it and keeps the old ones.
    /// A change that it has made comes with how tools are now guarded, if that differs.
    Configured(Result<Option<Permissions>, Fault>),
    /// What can be chosen is now this. Where the options ask for it, report it at the start and after each `Configured`.
    Catalog(Box<Catalog>),
    /// A process lost its parent.
    OrphanStarted(Process),
    /// An orphan ended.
    OrphanEnded(OrphanEnd),
    /// Something worth knowing.
    Notice(Notice),
    /// Something went wrong, and the session goes on.
    Error(Fault),
    /// The agent takes no more prompts, so the session finishes and its exit is no failure.
    Finished,
    /// The session cannot go on.
    Failed(Fault),
    /// The agent and its keeper are gone, and every source has been read to its end.
    Gone,
}

/// Ties a delivered prompt or a steer to its acceptance, so that a late one is never credited to the next prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_structs, reason = "an id is only its value")]
pub struct Ticket(pub u64);

/// How a turn ended, as a dialect sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending(pub(crate) Box<TurnEnd>);

impl Ending {
    fn new(basis: Basis, outcome: Outcome) -> Self {
        Self(Box::new(TurnEnd {
            basis: Basis(basis.0.into()),
            outcome,
            usage: Usage::default(),
            error: None,
            failure: None,
            resets_at: None,
            model: None,
            structured: None,
            denied: Vec::new(),
            awaited: Vec::new(),
            answer: None,
            changed_files: Vec::new(),
            context: None,
        }))
    }

    /// The agent finished.
    pub fn success(basis: Basis) -> Self {
        Self::new(basis, Outcome::Success)
    }

    /// The agent was interrupted.
    pub fn cancelled(basis: Basis) -> Self {
        Self::new(basis, Outcome::Cancelled)
    }

    /// The turn failed.
    pub fn failed(basis: Basis, failure: Failure, error: impl Into<String>) -> Self {
        let mut ending = Self::new(basis, Outcome::Error);
        (ending.0.failure, ending.0.error) = (Some(failure), Some(error.into()));
        ending
    }

    /// Adds when the exhausted limit resets, in seconds since the Unix epoch.
    pub fn resets_at(mut self, time: Option<u64>) -> Self {
        self.0.resets_at = time;
        self
    }

    /// Adds the final answer, whole. Without one, the last block of text stands for it.
    pub fn answer(mut self, text: Option<String>) -> Self {
        self.0.answer = text;
        self
    }

    /// Adds the structured answer.
    pub fn structured(mut self, answer: Option<Value>) -> Self {
        self.0.structured = answer;
        self
    }
}

/// A task's output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskOutput {
    /// The output, or its end.
    Text(String),
    /// The file that holds it. The dialect actor reads its end, since a dialect does no I/O.
    File(PathBuf),
}

/// A request as the agent made it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Asked {
    /// The dialect's own name for it.
    pub key: String,
    /// What is asked.
    pub ask: Ask,
    /// Whether the agent does nothing else meanwhile.
    pub blocking: bool,
    /// The background task that asks, if it is not the running turn.
    pub task: Option<TaskId>,
    /// When the agent means to go on without an answer.
    pub auto_resolution_ms: Option<u64>,
    /// What else must be the same for a grant to cover an approval, such as the folder that a command runs in.
    pub circumstances: String,
}

impl Asked {
    /// A request of the running turn, which does nothing else until it has the answer.
    pub fn new(key: impl Into<String>, ask: Ask) -> Self {
        Self {
            key: key.into(),
            ask,
            blocking: true,
            task: None,
            auto_resolution_ms: None,
            circumstances: String::new(),
        }
    }
}

/// What the agent asks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "it travels in a boxed `Asked`")]
pub enum Ask {
    /// Questions.
    Questions(Vec<Question>),
    /// Consent to one operation.
    Approval(Approval),
}

/// Observations in groups, one group for each line or signal of the agent's.
///
/// The events of a group all carry the counts as they stand after the whole group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observations {
    pub(crate) facts: Vec<Observation>,
    /// The length of `facts` at the end of each group.
    pub(crate) group_ends: Vec<usize>,
}

impl Observations {
    /// Adds to the open group.
    pub fn push(&mut self, fact: Observation) {
        self.facts.push(fact);
    }

    /// Closes the open group.
    pub fn end_group(&mut self) {
        if self.group_ends.last().copied().unwrap_or(0) < self.facts.len() {
            self.group_ends.push(self.facts.len());
        }
    }
}

/// Makes one group.
impl FromIterator<Observation> for Observations {
    fn from_iter<I: IntoIterator<Item = Observation>>(facts: I) -> Self {
        Self { facts: facts.into_iter().collect(), group_ends: Vec::new() }
    }
}

/// What the tracker wants of the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Give it this prompt as soon as it can take one. No other is outstanding.
    Deliver(Ticket, Prompt),
    /// The delivered prompt's turn has been ended. If the agent has it already, keep it from doing the work.
    Withdraw,
    /// Interrupt the running turn.
    Interrupt {
        /// How many `TurnEnded` facts the tracker had seen. If more were sent, the turn is over and the
        /// interrupt never reaches the dialect.
        ends_seen: u64,
    },
    /// Reply to a request.
    Resolve {
        /// The request's [`Asked::key`].
        key: String,
        /// The reply.
        decision: Decision,
    },
    /// Stop this task.
    StopTask(TaskId),
    /// Put this message into the running turn. An interrupt must take back those that the agent has not yet taken.
    Steer {
        /// Names the steer.
        ticket: Ticket,
        /// The message.
        text: String,
        /// As for an interrupt. If the turn is over, the steer is returned and never reaches the dialect.
        ends_seen: u64,
    },
    /// Change the settings, and report [`Observation::Configured`]. No prompt is delivered before that.
    Configure(Configuration),
    /// Reply to a call to the host.
    Reply {
        /// The call's [`HostCall::key`].
        key: String,
        /// The reply.
        reply: HostReply,
    },
}

/// The reply to a request, validated. It may hold a secret, so `Debug` shows only its kind.
#[derive(Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[non_exhaustive]
pub enum Decision {
    /// Allow the operation, once.
    Allow,
    /// Allow it with these arguments. Only an approval that has an [`input`](Approval::input) gets this.
    AllowEdited(Value),
    /// Refuse the operation, or decline to answer.
    Deny,
    /// Refuse the operation, and tell the model why.
    DenyWith(String),
    /// For each question in order, the chosen labels or the text.
    Answers(Vec<Vec<String>>),
}

impl Decision {
    /// Whether it refuses.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Deny | Self::DenyWith(_))
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.into())
    }
}
