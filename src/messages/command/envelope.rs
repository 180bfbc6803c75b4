//! A command as one line of the wire, with the `ref` that its reply carries.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::{Value, value::RawValue};

use super::{Command, Fields, refusal::malformed};
use crate::messages::{ErrorCode, Fault, json};

/// A parsed value takes up to a few hundred bytes, however short its text. No command needs this many.
const MOST_VALUES: usize = 100_000;

/// A command, or the reason why it is none, with the `ref` that its reply carries.
///
/// Any JSON object deserialises to one, since a refusal needs its `ref` too. One that holds a refusal does not serialise.
///
/// ```
/// use turnwise::messages::{Command, Envelope};
///
/// let line = r#"{"type":"submit","text":"hi","ref":7}"#;
/// let envelope = Envelope::parse(line.as_bytes()).unwrap();
/// assert_eq!(envelope.command, Ok(Command::Submit("hi".into())));
/// assert_eq!(serde_json::to_string(&envelope).unwrap(), line);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Command", description = "One line of a session's input.")]
#[allow(clippy::exhaustive_structs, reason = "it only pairs a command with the client's reference")]
pub struct Envelope {
    /// The command. A fault takes the same path, so that its `error` keeps its place in the stream.
    #[serde(flatten, serialize_with = "write_command", deserialize_with = "read_command")]
    #[schemars(with = "Command")]
    pub command: Result<Command, Fault>,
    /// Any JSON value but null. The direct reply repeats it.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Value>,
}

impl From<Command> for Envelope {
    fn from(command: Command) -> Self {
        Self { command: Ok(command), reference: None }
    }
}

impl From<Fault> for Envelope {
    fn from(fault: Fault) -> Self {
        Self { command: Err(fault), reference: None }
    }
}

impl Envelope {
    /// Reads one line of the wire. A blank line is `None`.
    ///
    /// It opens no file, so an image by `path` is refused. An image by `data` is decoded, which blocks meanwhile.
    pub fn parse(line: &[u8]) -> Option<Self> {
        Self::parse_with(line, Command::from_fields)
    }

    /// The same, where `read` makes the command from the line's fields.
    pub(crate) fn parse_with(line: &[u8], read: impl FnOnce(Fields) -> Result<Command, Fault>) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if line.is_empty() {
            return None;
        }
        if has_too_many_values(line) {
            let fault = Fault::new(ErrorCode::TooLarge, format!("stdin line has more than {MOST_VALUES} JSON values"));
            return Some(Self { command: Err(fault), reference: reference_alone(line) });
        }
        Some(match json::parse(line) {
            Ok(Value::Object(mut fields)) => {
                let reference = fields.remove("ref").filter(|token| !token.is_null());
                Self { command: read(fields), reference }
            }
            Ok(_) => malformed("stdin line is not a JSON object").into(),
            Err(_) => malformed("stdin line is not JSON").into(),
        })
    }
}

fn write_command<S: Serializer>(command: &Result<Command, Fault>, serializer: S) -> Result<S::Ok, S::Error> {
    command.as_ref().map_err(ser::Error::custom)?.serialize(serializer)
}

fn read_command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Result<Command, Fault>, D::Error> {
    Fields::deserialize(deserializer).map(Command::from_fields)
}

fn has_too_many_values(json: &[u8]) -> bool {
    // Every value but the first follows one of these marks, and they can be counted many times faster than values.
    let marks = || b",[{".iter().map(|mark| memchr::memchr_iter(*mark, json).count()).sum::<usize>();
    json.len() > MOST_VALUES && marks() >= MOST_VALUES && json::count_values(json) > MOST_VALUES
}

/// Reads a line's `ref` and skips the rest, unless it is the `ref` that is too large.
fn reference_alone(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow, rename = "ref")]
        reference: Option<&'a RawValue>,
    }
    let reference = serde_json::from_slice::<Line>(line).ok()?.reference?.get().as_bytes();
    if has_too_many_values(reference) { None } else { json::parse(reference).ok() }
}
