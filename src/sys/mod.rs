//! The only unsafe or OS-specific code.
#![allow(unsafe_code)]

pub(crate) mod entry;
