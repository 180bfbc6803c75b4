//! A client's reply to a question or an approval.

use std::{collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
};
use serde_json::Value;

/// A client's reply to a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reply {
    /// One answer for each question, by question id.
    Answers(BTreeMap<String, Answer>),
    /// Allow an approval's operation, once.
    #[serde(serialize_with = "write_true", deserialize_with = "read_true")]
    #[schemars(schema_with = "only_true")]
    Allow,
    /// Refuse an approval's operation.
    #[serde(serialize_with = "write_empty_text", deserialize_with = "read_empty_text")]
    #[schemars(schema_with = "only_empty_text")]
    Deny,
    /// Decline to answer. This denies an approval.
    #[serde(serialize_with = "write_true", deserialize_with = "read_true")]
    #[schemars(schema_with = "only_true")]
    Dismiss,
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

fn write_true<S: Serializer>(serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(true)
}

fn read_true<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    if bool::deserialize(deserializer)? { Ok(()) } else { Err(de::Error::custom("expected true")) }
}

fn only_true(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "const": true })
}

fn write_empty_text<S: Serializer>(serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("")
}

fn read_empty_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    if String::deserialize(deserializer)?.is_empty() { Ok(()) } else { Err(de::Error::custom("expected no reason")) }
}

fn only_empty_text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "const": "" })
}
