//! The ways in which a stream can break the protocol.

/// A broken invariant, and where in the stream it showed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at message {position}: {violation}")]
#[non_exhaustive]
pub struct Breach {
    /// The number of messages read. But for a stored stream, that is the `seq` that the last of them should have.
    pub position: u64,
    /// What is wrong.
    pub violation: Violation,
}

/// A broken invariant. A string names the id, field or count concerned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum Violation {
    #[error("seq is not the next number")]
    Sequence,
    #[error("{0} is missing, has the wrong type or has a value outside the protocol")]
    Field(&'static str),
    #[error("a stream opens with its only `ready`, or is a lone `error`")]
    Opening,
    #[error("the count {0} is missing, unknown or not in every message")]
    CountKey(String),
    #[error("the count {0} is not a natural number")]
    CountValue(String),
    #[error("the count {0} did not match what was open when the event ended")]
    CountLate(String),
    #[error("the stream ends with the count {0} above zero")]
    CountLeft(String),
    #[error("turn {0} changed its kind")]
    KindChanged(String),
    #[error("turn {0} first appears on neither a user turn's `ack`, a `steered` nor an unowned turn's `turn_start`")]
    TurnUnannounced(String),
    #[error("turn {0} is named after its `turn_end`")]
    TurnEnded(String),
    #[error("turn {0} has content or a request before its `turn_start`")]
    TurnNotStarted(String),
    #[error("turn {0} starts while a turn is running")]
    TurnsOverlap(String),
    #[error("the outcome does not go with the basis {0}")]
    OutcomeAgainstBasis(String),
    #[error("task {0} is named but was never announced")]
    TaskUnannounced(String),
    #[error("task {0} is named, without a turn, while it is not live")]
    TaskNotLive(String),
    #[error("a tool's status {0} does not go with its `is_error`")]
    StatusAgainstIsError(String),
    #[error("the path {0} is not absolute")]
    RelativePath(String),
    #[error("`{0}` follows a fatal `error`, and is no closing event")]
    AfterFatal(String),
    #[error("`{0}` follows an `error` with `ends_work`, before all that was running has ended")]
    WorkGoesOn(String),
    #[error("steer {0} has joined a turn that is not running")]
    JoinedNoTurn(String),
    #[error("a steer was dropped, though its turn was not cancelled and the session goes on")]
    DroppedWithoutCause,
    #[error("{0} is announced twice")]
    Repeated(String),
    #[error("{0} ends or is answered, but is not open")]
    NotOpen(String),
    #[error("{0} never ends")]
    NeverEnds(String),
}
