//! What a client asks of a session. Serde reads and writes it, and `refusal` words what is wrong with one.

mod envelope;
mod refusal;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

pub use self::envelope::Envelope;
use super::{Configuration, Fault, HostCallId, Prompt, Reply, RequestId, TaskId, ToolOutput, TurnId};

/// The fields of a command's JSON object.
type Fields = Map<String, Value>;

/// What a client asks of a session.
///
/// It goes through serde both ways. A reader skips the fields that it does not know, but refuses those that would change
/// the command's meaning, such as `attachments` on `submit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Command {
    /// Queue a prompt.
    Submit(#[serde(deserialize_with = "read_prompt")] Prompt),
    /// List what is open.
    Status,
    /// Withdraw or interrupt a turn.
    Cancel {
        /// The turn.
        turn: TurnId,
    },
    /// Reply to a question or an approval.
    Answer {
        /// The request.
        #[serde(deserialize_with = "read_request_id")]
        request: RequestId,
        /// The reply.
        #[serde(flatten, deserialize_with = "read_reply")]
        reply: Reply,
    },
    /// Stop a background task.
    StopTask {
        /// The task.
        #[serde(deserialize_with = "read_task_id")]
        task: TaskId,
    },
    /// Send a message into a turn.
    Steer {
        /// The turn.
        turn: TurnId,
        /// The message.
        #[serde(flatten, serialize_with = "write_steer", deserialize_with = "read_steer")]
        #[schemars(with = "SteerText")]
        text: String,
    },
    /// Change the settings, from the next turn on.
    Configure(#[serde(deserialize_with = "read_configuration")] Configuration),
    /// Reply to a `tool_call`.
    ToolReply {
        /// The call.
        call: HostCallId,
        /// What the tool gives the model.
        #[serde(flatten)]
        output: ToolOutput,
    },
    /// Reply to a `hook_call`.
    HookReply {
        /// The call.
        call: HostCallId,
        /// What the model is told. Without it, the agent carries on as it meant to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
}

impl Command {
    /// The command that these fields spell, or the refusal in the wire's words.
    pub(crate) fn from_fields(fields: Fields) -> Result<Self, Fault> {
        Self::deserialize(&fields).map_err(|error| refusal::explain(&fields, &error))
    }
}

fn read_prompt<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Prompt, D::Error> {
    let mut fields = Fields::deserialize(deserializer)?;
    fields.retain(|_, value| !value.is_null());
    refusal::check_nothing_is_dropped(&fields).map_err(de::Error::custom)?;
    Prompt::deserialize(fields).map_err(de::Error::custom)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct SteerText<'a> {
    /// The message.
    text: Cow<'a, str>,
}

fn write_steer<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    SteerText { text: text.into() }.serialize(serializer)
}

/// It sees the command's other fields too, so that none is dropped in silence.
fn read_steer<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let fields = Fields::deserialize(deserializer)?;
    refusal::check_steer_is_only_text(&fields).map_err(de::Error::custom)?;
    Ok(SteerText::deserialize(fields).map_err(de::Error::custom)?.text.into_owned())
}

fn read_configuration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Configuration, D::Error> {
    let fields = Fields::deserialize(deserializer)?;
    refusal::check_settings_are_known(&fields).map_err(de::Error::custom)?;
    Configuration::deserialize(fields).map_err(de::Error::custom)
}

/// Serde alone would take the first of two replies, and would refuse an answer that has an unknown field.
fn read_reply<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Reply, D::Error> {
    let mut fields = Fields::deserialize(deserializer)?;
    let name = refusal::sole_reply(&fields).map_err(de::Error::custom)?;
    fields.retain(|field, _| field == name || field == "input");
    if let Some(Value::Object(answers)) = fields.get_mut("answers") {
        for answer in answers.values_mut().filter_map(Value::as_object_mut) {
            answer.retain(|field, _| field == "choices" || field == "text");
        }
    }
    Reply::deserialize(fields).map_err(de::Error::custom)
}

/// Numbering starts at 1, so the tracker refuses 0 as it does any id that it never gave out.
fn read_request_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RequestId, D::Error> {
    Ok(read_id(deserializer)?.parse().unwrap_or(RequestId(0)))
}

fn read_task_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TaskId, D::Error> {
    read_id(deserializer).map(TaskId)
}

fn read_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?;
    if id.is_empty() { Err(de::Error::custom("the id is empty")) } else { Ok(id) }
}
