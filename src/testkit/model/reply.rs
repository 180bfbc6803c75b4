//! A streamed reply, apart from its vendor.

use serde_json::Value;

/// A part of a streamed reply.
pub(super) enum Part {
    /// A server-sent event, named by its `type` if it has one.
    Event(Value),
    /// The event that carries the step's text, which the step may repeat, pace and hold.
    Text(Value),
    /// The marker that ends a stream of Chat Completions.
    Done,
}

pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}
