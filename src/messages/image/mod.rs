//! An image that is shown with a prompt.

#[cfg(feature = "images")]
mod decode;
mod source;

use std::{fmt, fs::File, io::Read, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::source::ImageSource;
use super::{ErrorCode, Fault};

const LARGEST_FILE: u64 = 20 << 20;

/// A whole image in PNG, JPEG, GIF or WebP format, of at most 20 MiB and 100 million pixels.
///
/// An agent drops an image that it cannot decode, and answers without it. So making one decodes it once, which blocks
/// for as long as that takes. It needs the `images` feature.
///
/// It serialises as `{"data": …}`, in base64. Deserialising opens no file, so it refuses `{"path": …}`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "ImageSource", into = "ImageSource")]
#[schemars(inline, description = "")]
pub struct Image {
    // Without this, serde would borrow the field from its input.
    #[serde(skip)]
    media_type: &'static str,
    is_animated: bool,
    bytes: Vec<u8>,
}

impl Image {
    /// From the contents of an image file, which also tell its format.
    pub fn new(bytes: Vec<u8>) -> Result<Self, Fault> {
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Fault::new(ErrorCode::TooLarge, format!("an image holds at most {} MiB", LARGEST_FILE >> 20)));
        }
        #[cfg(feature = "images")]
        return decode::checked(bytes).map_err(Fault::from);
        #[cfg(not(feature = "images"))]
        Err(Fault::unsupported("this build", "images; turn on the `images` feature"))
    }

    /// From a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Fault> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        // A pipe or a device has no size to ask for.
        let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        let image = match read {
            Ok(_) => Self::new(bytes),
            Err(error) => Err(Fault::new(ErrorCode::BadPrompt, error.to_string()).with_source(error)),
        };
        image.map_err(|fault| Fault { message: format!("{}: {fault}", path.display()), ..fault })
    }

    /// Its format, such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }

    /// Whether it has more than one frame. A model sees only the first.
    pub fn is_animated(&self) -> bool {
        self.is_animated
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

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} bytes)", self.media_type, self.bytes.len())
    }
}
