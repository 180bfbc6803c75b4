//! Messages from the editor. They are parsed on the thread that reads them, since an image takes long to decode.

use std::{
    io::{self, Read},
    thread,
};

use futures::executor::block_on;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::params::{Call, SessionParams};
use crate::{
    dialects::acp::protocol::{Message, RpcError, payload},
    fronts::stdio::Signals,
    journal::credits::Credits,
    messages::json,
    sys::{
        blocking::Blocking,
        lines::{self, Frame, Framer, READ_SIZE},
    },
};

/// There is room for two of the largest images.
const LONGEST_LINE: usize = 64 << 20;
/// How many parsed messages may wait for the connection.
const READ_AHEAD: usize = 16;

pub(super) enum Incoming {
    /// A request, or the error that answers it.
    Request { id: Value, call: Result<Call, RpcError> },
    /// The notification `session/cancel`, with the session's id.
    Cancel(String),
    /// The response to a request of ours. An error has no result.
    Response { id: u64, result: Option<Box<RawValue>> },
    /// The editor has gone, or a signal has come.
    End,
}

pub(super) fn channel() -> (Sender<Incoming>, Receiver<Incoming>) {
    mpsc::channel(READ_AHEAD)
}

/// The threads are not joined, since neither of their waits can be cancelled.
pub(super) fn start(connection: Sender<Incoming>, mut signals: Signals, unwritten: Credits) {
    let on_signal = connection.clone();
    thread::spawn(move || {
        signals.wait();
        _ = on_signal.blocking_send(Incoming::End);
    });
    thread::spawn(move || {
        let mut stdin = Blocking(io::stdin());
        let mut buffer = vec![0; READ_SIZE];
        let mut framer = Framer::new(LONGEST_LINE);
        while let Ok(size @ 1..) = stdin.read(&mut buffer) {
            framer.push(&buffer[..size], |frame| pass_on(frame, &connection));
            block_on(unwritten.room_for_replies());
        }
        if let Some(frame) = framer.finish() {
            pass_on(frame, &connection);
        }
        _ = connection.blocking_send(Incoming::End);
    });
}

fn pass_on(frame: Frame, connection: &Sender<Incoming>) {
    let Frame::Lines(bytes) = frame else {
        let why = format!("the line is longer than {} MiB", LONGEST_LINE >> 20);
        _ = connection.blocking_send(invalid(Value::Null, why));
        return;
    };
    for incoming in lines::split(&bytes).filter_map(parse) {
        _ = connection.blocking_send(incoming);
    }
}

fn invalid(id: Value, why: impl Into<String>) -> Incoming {
    Incoming::Request { id, call: Err(RpcError::new(RpcError::INVALID_REQUEST, why)) }
}

/// Gives nothing for a message that needs neither an answer nor an action, such as an unknown notification.
fn parse(line: &[u8]) -> Option<Incoming> {
    // Serde would take a list for the fields in their order.
    let message = line.starts_with(b"{").then(|| serde_json::from_slice::<Message<'_>>(line).ok()).flatten();
    let Some(Message { id, method, params, result, error }) = message else {
        return Some(refusal_of(line));
    };
    match (id, method) {
        (Some(id), Some(method)) if is_id(&id) => Some(Incoming::Request { id, call: Call::parse(&method, params) }),
        (Some(_), Some(_)) => Some(invalid(Value::Null, "an `id` is a string or an integer")),
        (None, Some(method)) if method == "session/cancel" => {
            payload::<SessionParams>(params).ok().map(|params| Incoming::Cancel(params.session_id))
        }
        (None, Some(_)) => None,
        (Some(id), None) => Some(Incoming::Response { id: id.as_u64()?, result: result.map(RawValue::to_owned) }),
        // To answer an error could begin an endless exchange.
        (None, None) if error.is_some() => None,
        (None, None) => Some(invalid(Value::Null, "the message has no `method`")),
    }
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_i64() || id.is_u64()
}

/// What to make of a line that is no message.
fn refusal_of(line: &[u8]) -> Incoming {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Head {
        id: Value,
        method: Option<Value>,
    }
    if let Err(error) = serde_json::from_slice::<&RawValue>(line) {
        let error = RpcError::new(RpcError::PARSE_ERROR, format!("the line is not JSON: {error}"));
        return Incoming::Request { id: Value::Null, call: Err(error) };
    }
    if !line.starts_with(b"{") {
        return invalid(Value::Null, "a message is one JSON object");
    }
    let Head { id, method } = json::parse(line).unwrap_or_default();
    match (id.as_u64(), method) {
        // An unreadable error still ends the wait for its request.
        (Some(id), None) => Incoming::Response { id, result: None },
        _ => invalid(if is_id(&id) { id } else { Value::Null }, "the message is not valid JSON-RPC"),
    }
}
