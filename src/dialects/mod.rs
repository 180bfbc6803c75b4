//! What is particular to each agent.
//!
//! A [`Provider`] turns a caller's [`Options`] into a command line and a [`Dialect`]. It may read the agent's
//! files to do so, and writes none. The dialect is a pure state machine that the generic dialect actor hosts.
//! A third party adds an agent through these two traits alone; `docs/dialects.md` has a whole example.

#[cfg(feature = "acp")]
pub mod acp;
mod binary;
mod capabilities;
mod checks;
pub mod claude;
pub mod codex;
mod dialect;
mod folder;
mod history;
mod mcp;
mod options;
mod paths;
mod pending_requests;
mod plan;
mod playback;
mod provider;
mod replay;
mod sharing;
mod translator;

pub use capabilities::{ConcurrencyLimit, ConcurrencyLimiter, ConversationFiles, PromptFilter};
pub(crate) use checks::{check_word, prepare, prepare_command, require, resolve_model, schema_form};
pub use dialect::{Call, CallId, Dialect, Effect, Effects, Exit, Input, Lookup};
pub(crate) use folder::repository_folders;
pub use history::{AgentProgram, Conversation, HistoryReader, LineExchange};
pub use mcp::{McpEntry, McpProtocol, McpServer, McpTransport};
pub use options::{History, Options, Subagent, Trust};
pub use plan::{Connection, ConversationLock, Helpers, Launch, Plan, Site};
pub use provider::Provider;
pub use replay::Replay;
pub use sharing::{GuestId, Route, Sharer, Switchboard};
pub(crate) use translator::Translator;

pub use crate::messages::{Sandbox, Schema};
