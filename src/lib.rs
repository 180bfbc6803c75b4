#![doc = include_str!("../README.md")]
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the store and its commands use some of the core"))]

mod actors;
pub mod dialects;
mod driver;
pub mod env;
#[cfg(feature = "cli")]
mod fronts;
mod host;
#[cfg(feature = "install")]
pub mod install;
mod journal;
pub mod messages;
mod pool;
#[cfg(feature = "store")]
pub mod store;
mod sys;
#[cfg(feature = "testkit")]
pub mod testkit;
pub mod tracker;

pub use actors::Runtime;
#[cfg(feature = "acp")]
pub use dialects::acp::Acp;
pub use dialects::{
    Conversation, McpServer, Options, Replay, Sandbox, Subagent, Trust,
    claude::{Claude, ClaudeTui},
    codex::{Codex, CodexExec},
};
pub use driver::{
    AgentLaunch, Asking, Driver, Events, ForRun, ForSession, PastEvents, PendingVerdict, Progress, Request, RunError,
    RunErrorKind, RunStream, Session, SteerOutcome, Turn, Verdict, VerdictFold, Wrapper,
};
pub use env::Isolated;
#[cfg(feature = "cli")]
pub use fronts::{acp, proxy, stdio};
pub use messages::{
    Answer, Approval, Configuration, ContextUse, Counts, ErrorCode, Event, EventKind, Failure, Fault, Feature,
    Features, FileChange, FileDiff, FinishedCall, Image, InputRequest, Outcome, PendingCall, PlanItem, PlanStatus,
    PolicyDecision, Prompt, Reply, RequestId, Stopping, TaskContent, TaskEvent, TaskId, Timeouts, ToolAction,
    ToolOutput, ToolResult, ToolSpec, ToolStatus, ToolUse, TurnEnd, TurnId, Usage,
};
pub use pool::{Pool, PoolOptions, PoolStats, PooledSession, Subscription, Update};
pub use sys::keeper::Containment;
pub use tracker::Shutdown;

#[cfg(all(doctest, feature = "schema", feature = "testkit"))]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/runs.md")]
#[doc = include_str!("../docs/sessions.md")]
#[doc = include_str!("../docs/credentials.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/vocabulary.md")]
#[doc = include_str!("../docs/control.md")]
#[doc = include_str!("../docs/history.md")]
#[doc = include_str!("../docs/pool.md")]
#[doc = include_str!("../docs/confinement.md")]
#[doc = include_str!("../docs/tracing.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/dialects.md")]
struct TheManualCompiles;

#[cfg(all(doctest, feature = "store"))]
#[doc = include_str!("../docs/store.md")]
struct ThePageOnStoresCompiles;
