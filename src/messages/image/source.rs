//! An image on the wire.

use std::path::PathBuf;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Image;
use crate::messages::{ErrorCode, Fault};

/// An image in PNG, JPEG, GIF or WebP format.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Image")]
pub(crate) enum ImageSource {
    /// The image itself.
    Data {
        /// The file's contents, in base64.
        data: String,
    },
    /// A file. Only a session that is served on stdio reads it.
    Path {
        /// Its path, which may be relative to that program's working directory.
        path: PathBuf,
    },
}

impl ImageSource {
    /// Reads the `images` of a `submit`.
    pub(crate) fn list(images: &Value) -> Result<Vec<Self>, Fault> {
        let message = r#"'images' must be a list, each of {"data": base64} or {"path": file}"#;
        Vec::deserialize(images).map_err(|_| Fault::new(ErrorCode::BadCommand, message))
    }

    /// Opens no file, since the client may be someone who has no right to this machine's files.
    pub(crate) fn decode(self) -> Result<Image, Fault> {
        let Self::Data { data } = self else {
            let message = "'images' takes no 'path' here; send the file's contents as 'data', in base64";
            return Err(Fault::new(ErrorCode::Unsupported, message));
        };
        match STANDARD_PAD_INDIFFERENT.decode(data) {
            Ok(bytes) => Image::new(bytes),
            Err(error) => Err(Fault::new(ErrorCode::BadPrompt, format!("an image's 'data' is not base64: {error}"))
                .with_source(error)),
        }
    }
}

impl TryFrom<ImageSource> for Image {
    type Error = Fault;

    fn try_from(source: ImageSource) -> Result<Self, Fault> {
        source.decode()
    }
}

impl From<Image> for ImageSource {
    fn from(image: Image) -> Self {
        Self::Data { data: image.base64() }
    }
}
