//! The only unsafe or OS-specific code: the keeper, the helpers that share its entry, descriptors and framing.
#![allow(unsafe_code)]

pub(crate) mod beneath;
pub(crate) mod blocking;
pub(crate) mod entry;
pub(crate) mod fence;
pub(crate) mod helper;
pub(crate) mod keeper;
pub(crate) mod lines;
pub(crate) mod lock;
mod process_table;
pub(crate) mod program;
#[cfg(feature = "cli")]
pub(crate) mod reader;
pub(crate) mod scratch;
#[cfg(feature = "cli")]
pub(crate) mod signals;
#[cfg(feature = "store")]
pub(crate) mod state_folder;
pub(crate) mod stdio;
pub(crate) mod temporary_home;
pub(crate) mod watch;
