//! What is given to an agent.

use std::{fmt, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;

use super::{ErrorCode, Fault};

const LARGEST_IMAGE: u64 = 20 << 20;

/// A prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[non_exhaustive]
pub struct Prompt {
    /// Its text.
    pub text: String,
    /// Images to show with it.
    #[schemars(skip)]
    pub images: Vec<Image>,
    /// What was taken out of the text because the agent cannot carry it.
    #[schemars(skip)]
    pub altered: Vec<String>,
}

impl Prompt {
    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.bytes.len()).sum::<usize>()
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

/// An image of at most 20 MiB.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    media_type: &'static str,
    bytes: Vec<u8>,
}

impl Image {
    /// From the contents of an image file, which also tell its format.
    pub fn new(bytes: Vec<u8>) -> Result<Self, Fault> {
        check_size(bytes.len() as u64)?;
        let format = infer::get(&bytes).filter(|format| format.matcher_type() == infer::MatcherType::Image);
        let format = format.ok_or_else(|| Fault::new(ErrorCode::BadPrompt, "not an image"))?;
        Ok(Self { media_type: format.mime_type(), bytes })
    }

    /// From a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Fault> {
        let path = path.as_ref();
        let unreadable = |error: std::io::Error| Fault::new(ErrorCode::BadPrompt, error.to_string());
        let read = || {
            check_size(path.metadata().map_err(unreadable)?.len())?;
            Self::new(std::fs::read(path).map_err(unreadable)?)
        };
        read().map_err(|fault| Fault::new(fault.code, format!("{}: {fault}", path.display())))
    }

    /// Its format, such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }

    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same in base 64.
    pub fn base64(&self) -> String {
        STANDARD.encode(&self.bytes)
    }
}

fn check_size(bytes: u64) -> Result<(), Fault> {
    match bytes > LARGEST_IMAGE {
        true => Err(Fault::new(ErrorCode::TooLarge, format!("an image holds at most {} MiB", LARGEST_IMAGE >> 20))),
        false => Ok(()),
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} bytes)", self.media_type, self.bytes.len())
    }
}
