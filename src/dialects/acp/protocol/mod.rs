//! Version 1 of the Agent Client Protocol, as both its sides write and read it.
//!
//! The types are lenient, since agents add values and fields in every release. Whatever is unknown is kept or skipped.

mod content;
mod permission;
mod rpc;
mod session;
mod tool_call;
mod update;

pub(crate) use self::{content::*, permission::*, rpc::*, session::*, tool_call::*, update::*};

/// The version that we speak.
pub(crate) const VERSION: u64 = 1;
