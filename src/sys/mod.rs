//! The only unsafe or OS-specific code: the keeper, the helpers that share its entry, descriptors and framing.
#![allow(unsafe_code)]

#[cfg(feature = "cli")]
pub(crate) mod blocking;
pub(crate) mod entry;
pub(crate) mod helper;
pub(crate) mod keeper;
pub(crate) mod lines;
pub(crate) mod lock;
pub(crate) mod scratch;
pub(crate) mod stdio;
pub(crate) mod watch;
