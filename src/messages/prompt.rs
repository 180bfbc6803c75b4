//! What is given to an agent.

use schemars::JsonSchema;

use super::{ErrorCode, Fault, Image};

/// A prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[non_exhaustive]
pub struct Prompt {
    /// Its text.
    pub text: String,
    /// Images to show with it.
    #[schemars(skip)]
    pub images: Vec<Image>,
    /// The client's own name for it, of at most 256 bytes. A prompt with the key of an earlier one runs nothing.
    #[schemars(skip)]
    pub key: Option<String>,
    /// What was taken out because the agent cannot carry it.
    #[schemars(skip)]
    pub altered: Vec<String>,
}

impl Prompt {
    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Names it, so that it runs once however often it is submitted.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.bytes().len()).sum::<usize>()
    }

    pub(crate) fn check_not_blank(&self) -> Result<(), Fault> {
        match self.text.trim().is_empty() {
            true => Err(Fault::new(ErrorCode::BadPrompt, "submit needs a non-empty 'text'")),
            false => Ok(()),
        }
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
