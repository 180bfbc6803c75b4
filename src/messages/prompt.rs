//! What is given to an agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ErrorCode, Fault, Image, Schema};

/// A prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Prompt {
    /// Its text.
    pub text: String,
    /// Images to show with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Texts to show with it, such as files. No command or mention in them has any meaning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
    /// The client's own name for it, of at most 256 bytes. A prompt with the key of an earlier one runs nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A JSON Schema that this turn's answer must fit, in place of the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Box<Schema>>,
    /// What a provider took out because its agent cannot carry it. A session empties it first, so a client sets nothing here.
    #[serde(skip)]
    pub altered: Vec<String>,
}

impl Prompt {
    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Adds a text, and says where it is from.
    pub fn document(mut self, source: impl Into<String>, text: impl Into<String>) -> Self {
        self.documents.push(Document { source: source.into(), text: text.into() });
        self
    }

    /// Holds the answer of this turn alone to a JSON Schema.
    pub fn schema(mut self, schema: serde_json::Value) -> Self {
        self.schema = Some(Box::new(schema.into()));
        self
    }

    /// Names it, so that it runs once however often it is submitted.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub(crate) fn size(&self) -> usize {
        let images: usize = self.images.iter().map(|image| image.bytes().len()).sum();
        let documents: usize = self.documents.iter().map(|document| document.source.len() + document.text.len()).sum();
        self.text.len() + images + documents
    }

    pub(crate) fn check_not_blank(&self) -> Result<(), Fault> {
        match self.text.trim().is_empty() {
            true => Err(Fault::new(ErrorCode::BadPrompt, "submit needs a non-empty 'text'")),
            false => Ok(()),
        }
    }
}

/// A text that is shown with a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Document {
    /// Where it is from, such as a path or a URI.
    pub source: String,
    /// The text.
    pub text: String,
}

impl Document {
    /// How a tagged document begins.
    pub(crate) const OPENING: &str = "\n<document source=";

    /// The text between tags that name its source, for an agent that takes only text.
    pub fn tagged(&self) -> String {
        format!("{}{:?}>\n{}\n</document>\n", Self::OPENING, self.source, self.text)
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
