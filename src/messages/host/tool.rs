//! The host's own tools: how one is declared, called and answered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Handler;
use crate::messages::{HostCallId, Image, Schema};

/// A tool of the host's. It deserialises from `{name, description, input_schema}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tool, with `name`, `description` and `input_schema`")]
#[non_exhaustive]
pub struct ToolSpec {
    /// Up to 48 letters, digits, `_` and `-`.
    pub name: String,
    /// What the model is told about it.
    pub description: String,
    /// The JSON Schema of its arguments, which describes an object.
    #[serde(alias = "inputSchema")]
    pub input_schema: Schema,
    /// Who answers its calls.
    #[serde(skip)]
    pub handler: Handler,
}

impl ToolSpec {
    /// A tool whose calls the client answers.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: input_schema.into(),
            handler: Handler::Client,
        }
    }
}

/// A call of one of the host's tools. Its arguments fit the tool's schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call.
    pub id: HostCallId,
    /// The tool's name as the host gave it.
    pub name: String,
    /// Its arguments.
    pub input: Value,
    /// The id in the call's `tool_use` event, where the agent tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use_id: Option<String>,
    /// Who answers it. It is left out where the client does.
    #[serde(default, skip_serializing_if = "is_client")]
    pub handler: Handler,
}

fn is_client(handler: &Handler) -> bool {
    *handler == Handler::Client
}

/// What a tool gives the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WireOutput", into = "WireOutput")]
#[non_exhaustive]
pub struct ToolOutput {
    /// Its text.
    pub text: String,
    /// Images to show with it.
    pub images: Vec<Image>,
    /// Whether the tool failed. The text then says why.
    pub is_error: bool,
}

impl ToolOutput {
    /// A result in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A result as JSON text. A value that does not serialise is the tool's error.
    pub fn json(value: &impl Serialize) -> Self {
        serde_json::to_string(value).map_or_else(|error| Self::error(error.to_string()), Self::text)
    }

    /// A failure, with the reason that the model sees.
    pub fn error(reason: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(reason) }
    }

    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        Self::json(&value)
    }
}

impl From<Image> for ToolOutput {
    fn from(image: Image) -> Self {
        Self::default().image(image)
    }
}

impl<T: Into<ToolOutput>, E: std::fmt::Display> From<Result<T, E>> for ToolOutput {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(|error| Self::error(error.to_string()), Into::into)
    }
}

/// What a tool gives the model: `text` or `error`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{ "required": ["text"] }, { "required": ["error"] }]))]
struct WireOutput {
    /// The result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// Why the tool failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Images to show with either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    images: Option<Vec<Image>>,
}

impl TryFrom<WireOutput> for ToolOutput {
    type Error = &'static str;

    fn try_from(WireOutput { text, error, images }: WireOutput) -> Result<Self, Self::Error> {
        let output = match (text, error) {
            (Some(text), None) => Self::text(text),
            (None, Some(reason)) => Self::error(reason),
            _ => return Err("tool_reply needs 'text' or 'error', and not both"),
        };
        Ok(Self { images: images.unwrap_or_default(), ..output })
    }
}

impl From<ToolOutput> for WireOutput {
    fn from(ToolOutput { text, images, is_error }: ToolOutput) -> Self {
        let images = Some(images).filter(|images| !images.is_empty());
        match is_error {
            true => Self { text: None, error: Some(text), images },
            false => Self { text: Some(text), error: None, images },
        }
    }
}
