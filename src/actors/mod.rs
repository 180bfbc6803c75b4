//! The actors of a session. They move bytes and messages; the logic is in the dialects and the tracker.
//!
//! ```text
//! keeper <-> Supervisor --+
//! stdout  -> PipeReader --+
//! pty     -> PtyReader ---+-> DialectActor --Observed--> TrackerActor --Publish--> Output -> journal
//! files   -> Tailer ------+     |    ^-------Actions--------+  ^  ^
//! helpers <-> Calls ------+     +-> Writer -> agent            |  +-- ClientCommand, End (client)
//!                                                        InputTimeouts
//! ```
//!
//! Some sessions have more: a permit for a login that serves one process at a time, a link to their pool, and a
//! shared server in place of a process of their own.
//!
//! Messages go by `do_send`, which ignores mailbox capacity, so the journal's credits bound the bytes in flight.

pub(crate) mod agent;
mod group;
mod pace;
mod pauses;
mod runtime;
pub(crate) mod session;

pub use runtime::Runtime;
#[cfg(feature = "cli")]
pub(crate) use runtime::system_on_this_thread;

/// Declares a message that has no reply, which all of ours are: a dropped `send` would cancel its message.
macro_rules! message {
    ($($name:ty),+) => {
        $(impl actix::Message for $name {
            type Result = ();
        })+
    };
}
pub(crate) use message;
