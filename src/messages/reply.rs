//! A client's reply to a question or an approval.

use std::{collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// A client's reply to a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WireReply", into = "WireReply")]
#[non_exhaustive]
pub enum Reply {
    /// One answer for each question, by question id.
    Answers(BTreeMap<String, Answer>),
    /// Allow an approval's operation, once.
    Allow,
    /// Allow it, and the same again for the rest of the session. Nothing is written to the user's settings.
    AllowForSession,
    /// Allow it with other arguments, where the approval has an [`input`](super::Approval::input).
    AllowEdited {
        /// The whole of the new arguments.
        input: Value,
        /// Whether the same operation gets the same edit for the rest of the session.
        for_session: bool,
    },
    /// Refuse an approval's operation.
    Deny,
    /// Refuse it, with a reason that the model sees.
    DenyWith(String),
    /// Decline to answer. This denies an approval.
    Dismiss,
}

/// A client's reply to a request: one of `answers`, `allow`, `deny` and `dismiss`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("oneOf" = ["answers", "allow", "deny", "dismiss"].map(|field| json!({ "required": [field] }))))]
struct WireReply {
    /// One answer for each question, by question id.
    #[serde(skip_serializing_if = "Option::is_none")]
    answers: Option<BTreeMap<String, Answer>>,
    /// Allow an approval's operation: once, or for the rest of the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "true_or_session")]
    allow: Option<Value>,
    /// With `allow`, the arguments to run the operation with.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Value>,
    /// Refuse an approval's operation. The model sees the reason, which may be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    deny: Option<String>,
    /// Decline to answer. This denies an approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("const" = true))]
    dismiss: bool,
}

fn true_or_session(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "enum": [true, "session"] })
}

impl From<Reply> for WireReply {
    fn from(reply: Reply) -> Self {
        let allow = |for_session| Some(if for_session { json!("session") } else { json!(true) });
        let nothing = Self::default();
        match reply {
            Reply::Answers(answers) => Self { answers: Some(answers), ..nothing },
            Reply::Allow => Self { allow: allow(false), ..nothing },
            Reply::AllowForSession => Self { allow: allow(true), ..nothing },
            Reply::AllowEdited { input, for_session } => {
                Self { allow: allow(for_session), input: Some(input), ..nothing }
            }
            Reply::Deny => Self { deny: Some(String::new()), ..nothing },
            Reply::DenyWith(reason) => Self { deny: Some(reason), ..nothing },
            Reply::Dismiss => Self { dismiss: true, ..nothing },
        }
    }
}

impl TryFrom<WireReply> for Reply {
    type Error = &'static str;

    fn try_from(WireReply { answers, allow, input, deny, dismiss }: WireReply) -> Result<Self, Self::Error> {
        Ok(match (answers, allow, input, deny, dismiss) {
            (Some(answers), None, None, None, false) => Self::Answers(answers),
            (None, Some(allow), None, None, false) if allow == true => Self::Allow,
            (None, Some(allow), None, None, false) if allow == "session" => Self::AllowForSession,
            (None, Some(allow), Some(input), None, false) if allow == true || allow == "session" => {
                Self::AllowEdited { input, for_session: allow == "session" }
            }
            (None, None, None, Some(reason), false) if reason.is_empty() => Self::Deny,
            (None, None, None, Some(reason), false) => Self::DenyWith(reason),
            (None, None, None, None, true) => Self::Dismiss,
            _ => return Err("a reply needs exactly one of answers, allow, deny and dismiss"),
        })
    }
}

/// The answer to one question. It may be a secret, so `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Option ids.
    Choices(#[serde(deserialize_with = "read_or_empty")] Vec<String>),
    /// Free text.
    Text(#[serde(deserialize_with = "read_or_empty")] String),
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Answer(..)")
    }
}

/// A value of the wrong type becomes an empty answer, which fits no question.
fn read_or_empty<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}
