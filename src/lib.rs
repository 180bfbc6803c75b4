//! Turnwise.

mod sys;
#[cfg(feature = "testkit")]
pub mod testkit;
