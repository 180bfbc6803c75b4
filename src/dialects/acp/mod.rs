//! Any agent that speaks the Agent Client Protocol.

pub(crate) mod protocol;
