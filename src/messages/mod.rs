//! The vocabulary. Commands and events are the client's side, and the wire; observations and actions are the
//! dialect's side. This module knows nothing else in the crate.

mod ack;
mod catalog;
mod command;
mod configuration;
mod content;
mod error;
mod event;
mod feature;
mod host;
mod ids;
mod image;
mod input;
pub(crate) mod json;
mod json_schema;
mod notice;
mod observation;
mod prompt;
mod ready;
mod reply;
mod state;
mod steer;
mod task;
mod timeouts;
mod tool;
mod turn;
mod wire_schema;

pub use self::image::Image;
pub(crate) use self::image::ImageSource;
pub use ack::{Ack, CommandKind};
pub use catalog::{Catalog, ModeEntry, ModelEntry, SlashCommand};
pub use command::{Command, Envelope};
pub use configuration::{Configuration, Sandbox};
pub use content::{Content, PlanItem, PlanStatus, TaskContent, TaskEvent};
pub(crate) use error::Source;
pub use error::{ErrorCode, Fault};
pub(crate) use event::unix_milliseconds;
pub use event::{Event, EventKind};
pub use feature::{Feature, Features};
pub use host::{
    Clearance, FinishedCall, Handler, Hook, HookCall, HostAnswer, HostCall, HostOptions, HostReply, HostRequest,
    OpenCall, PendingCall, PolicyDecision, Stopping, ToolCall, ToolOutput, ToolSpec,
};
pub use ids::{HostCallId, RequestId, SteerId, TaskId, TurnId};
pub use input::{Approval, Choice, InputRequest, OpenRequest, Question, RequestKind, RequestState, Resolution};
pub use json_schema::Schema;
pub(crate) use json_schema::SchemaForm;
pub use notice::{Notice, NoticeKind};
pub use observation::{Action, Ask, Asked, Decision, Ending, Observation, Observations, TaskOutput, Ticket};
pub use prompt::{Document, Prompt};
pub use ready::{Capabilities, Permissions, Ready};
pub use reply::{Answer, Reply};
pub use state::{Counts, State};
pub use steer::{SteerState, Steered};
pub use task::{OpenTask, OrphanEnd, OrphanStatus, Process, TaskEnd, TaskKind, TaskRef, TaskStart, TaskStatus};
pub use timeouts::Timeouts;
pub use tool::{FileChange, FileDiff, ToolAction, ToolResult, ToolStatus, ToolUse};
pub use turn::{Basis, ContextUse, Failure, OpenTurn, Outcome, TurnEnd, TurnKind, TurnRef, TurnState, Usage};
pub use wire_schema::wire_schema;
