//! The fronts, which adapt a client to a session.

pub mod acp;
pub mod proxy;
pub mod stdio;
