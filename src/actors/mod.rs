//! The actors of a session. They move bytes and messages; the logic is in the dialects and the tracker.
//!
//! ```text
//! keeper <-> Supervisor --+
//! stdout  -> PipeReader --+
//! pty     -> PtyReader ---+-> DialectActor --Observed--> TrackerActor --Emit--> Output -> client
//! files   -> Tailer ------+     |    ^-------Actions--------+  ^  ^
//! helpers <-> Calls ------+     +-> Writer -> agent            |  +-- Do, End (client)
//!                                                        InputTimeouts
//! ```
//!
//! Some sessions have more: a [`permit`] for a login that serves one process at a time, a [`seat`] in a pool, and a
//! shared [`server`] in place of a process of their own.
//!
//! Messages go by `do_send`, which ignores mailbox capacity, so [`credits`] bounds the bytes in flight.

#[cfg(feature = "cli")]
pub(crate) mod abandon;
pub(crate) mod agent;
mod calls;
mod conversation;
pub(crate) mod credits;
mod crew;
mod dialect;
pub(crate) mod output;
mod pauses;
mod permit;
pub(crate) mod process;
mod reader;
mod runtime;
mod scratch_guard;
pub(crate) mod seat;
pub(crate) mod server;
pub(crate) mod session;
mod supervisor;
mod tailer;
pub(crate) mod timeouts;
pub(crate) mod tracker;
mod writer;

pub use runtime::Runtime;

/// Declares a message that has no reply, which all of ours are: a dropped `send` would cancel its message.
macro_rules! message {
    ($($name:ty),+) => {
        $(impl actix::Message for $name {
            type Result = ();
        })+
    };
}
pub(crate) use message;
