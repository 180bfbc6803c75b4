//! JSON-RPC 2.0, one message to a line.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::messages::json;

/// A request, a notification or a response. Its payload is parsed once the method is known.
#[derive(Debug, Deserialize)]
pub(crate) struct Message<'a> {
    /// It is absent from a notification.
    pub(crate) id: Option<Value>,
    /// It is absent from a response.
    pub(crate) method: Option<String>,
    #[serde(borrow)]
    pub(crate) params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) result: Option<&'a RawValue>,
    pub(crate) error: Option<RpcError>,
}

/// Parses a message's `params` or `result`. One that is absent or null counts as an empty object.
pub(crate) fn payload<T: DeserializeOwned>(raw: Option<&RawValue>) -> serde_json::Result<T> {
    json::parse(raw.map_or("{}", RawValue::get).as_bytes())
}

/// Why a request failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RpcError {
    pub(crate) code: i64,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) data: Value,
}

impl RpcError {
    pub(crate) const PARSE_ERROR: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL_ERROR: i64 = -32603;
    pub(crate) const AUTH_REQUIRED: i64 = -32000;
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;

    pub(crate) fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }
}

#[derive(Serialize)]
struct Outgoing<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(flatten)]
    body: Body<'a, T>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body<'a, T> {
    Params(&'a T),
    Result(&'a T),
    Error(&'a T),
}

fn line<T: Serialize>(id: Option<&Value>, method: Option<&str>, body: Body<'_, T>) -> Vec<u8> {
    let message = Outgoing { jsonrpc: "2.0", id, method, body };
    let mut line = serde_json::to_vec(&message).expect("the protocol's types have only text for keys and paths");
    line.push(b'\n');
    line
}

/// A request, with its newline.
pub(crate) fn request_line(id: u64, method: &str, params: &impl Serialize) -> Vec<u8> {
    line(Some(&id.into()), Some(method), Body::Params(params))
}

/// A notification, with its newline.
pub(crate) fn notification_line(method: &str, params: &impl Serialize) -> Vec<u8> {
    line(None, Some(method), Body::Params(params))
}

/// The response to a request that succeeded, with its newline.
pub(crate) fn result_line(id: &Value, result: &impl Serialize) -> Vec<u8> {
    line(Some(id), None, Body::Result(result))
}

/// The response to a request that failed, with its newline.
pub(crate) fn error_line(id: &Value, error: &RpcError) -> Vec<u8> {
    line(Some(id), None, Body::Error(error))
}
