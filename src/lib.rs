#![doc = include_str!("../README.md")]

mod actors;
pub mod dialects;
mod driver;
pub mod env;
pub mod messages;
#[cfg(feature = "cli")]
pub mod proxy;
mod sys;
#[cfg(feature = "testkit")]
pub mod testkit;
pub mod tracker;

pub use actors::Runtime;
pub use dialects::{Sandbox, Trust, claude::Claude, codex::Codex};
pub use driver::{Driver, Events, Replay, Session, SessionBuilder, Turn};
pub use messages::{Event, EventKind, Failure, Fault, Outcome, TurnEnd};
pub use sys::keeper::Containment;
pub use tracker::Shutdown;
