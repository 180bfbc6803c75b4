//! The Agent Client Protocol on five real agents and a real client. Most of them need Node 24.

#[path = "behaviour/mod.rs"]
mod acp_behaviour;
mod acpx;
mod agents;
mod kit;
mod quirks;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../library/support/mod.rs"]
mod support;
