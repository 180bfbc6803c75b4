//! Checks that an image is whole, in bounded memory.

use std::io::Cursor;

use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, Limits,
    codecs::{gif::GifDecoder, jpeg::JpegDecoder, png::PngDecoder, webp::WebPDecoder},
};
use memchr::memmem;

use super::Image;
use crate::messages::{ErrorCode, Fault};

/// Claude cannot scale an image of about 270 million pixels down, and sends the model an apology in its place.
const MOST_PIXELS: u64 = 100_000_000;
const MOST_DECODED_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("not an image in PNG, JPEG, GIF or WebP format")]
    UnknownFormat,
    #[error("an image of type {0} cannot be shown to an agent; save it as PNG or JPEG")]
    OtherFormat(&'static str),
    #[error("the image is cut short or damaged")]
    Unfinished,
    #[error("the image is cut short or damaged: {0}")]
    Undecodable(#[from] ImageError),
    #[error("an image of {width} by {height} pixels is too large; scale it down")]
    TooLarge { width: u32, height: u32 },
}

impl From<Unusable> for Fault {
    fn from(unusable: Unusable) -> Self {
        let code = match unusable {
            Unusable::TooLarge { .. } => ErrorCode::TooLarge,
            _ => ErrorCode::BadPrompt,
        };
        Self::new(code, unusable.to_string())
    }
}

pub(super) fn checked(bytes: Vec<u8>) -> Result<Image, Unusable> {
    let format = image::guess_format(&bytes).map_err(|_| Unusable::UnknownFormat)?;
    let source = Cursor::new(&bytes);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    // The decoders stop after the first frame, and JPEG's paints what is missing grey. So the end is looked for too.
    let (decoder, is_finished, is_animated): (Box<dyn ImageDecoder>, _, _) = match format {
        ImageFormat::Png => {
            let decoder = PngDecoder::with_limits(source, limits.clone())?;
            let is_animated = decoder.is_apng()?;
            (Box::new(decoder), memmem::rfind(&bytes, b"IEND\xae\x42\x60\x82").is_some(), is_animated)
        }
        ImageFormat::Jpeg => (Box::new(JpegDecoder::new(source)?), jpeg_end(&bytes).is_some(), false),
        ImageFormat::Gif => {
            let frames = gif_frames(&bytes).ok_or(Unusable::Unfinished)?;
            (Box::new(GifDecoder::new(source)?), true, frames > 1)
        }
        ImageFormat::WebP => {
            let decoder = WebPDecoder::new(source)?;
            let is_animated = decoder.has_animation();
            (Box::new(decoder), riff_length(&bytes).is_some_and(|length| length <= bytes.len()), is_animated)
        }
        other => return Err(Unusable::OtherFormat(other.to_mime_type())),
    };
    if !is_finished {
        return Err(Unusable::Unfinished);
    }
    decode(decoder, limits)?;
    Ok(Image { media_type: format.to_mime_type(), is_animated, bytes })
}

fn decode(mut decoder: impl ImageDecoder, limits: Limits) -> Result<(), Unusable> {
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MOST_PIXELS || decoder.total_bytes() > MOST_DECODED_BYTES {
        return Err(Unusable::TooLarge { width, height });
    }
    decoder.set_limits(limits)?;
    DynamicImage::from_decoder(decoder)?;
    Ok(())
}

/// Where the end marker is, after the first scan. A thumbnail ahead of that has an end marker of its own.
fn jpeg_end(bytes: &[u8]) -> Option<usize> {
    const START_OF_SCAN: u8 = 0xDA;
    let mut at = 2;
    loop {
        match *bytes.get(at..)? {
            [0xFF, START_OF_SCAN, ..] => return memmem::find(&bytes[at..], b"\xFF\xD9").map(|offset| at + offset),
            [0xFF, marker, high, low, ..] if marker != 0xFF => at += 2 + usize::from(u16::from_be_bytes([high, low])),
            // Writers may pad between segments.
            _ => at += 1,
        }
    }
}

/// The number of frames, if the blocks lead to the trailer.
fn gif_frames(bytes: &[u8]) -> Option<usize> {
    let palette_length = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let mut at = 13 + palette_length(*bytes.get(10)?);
    let mut frames = 0;
    loop {
        match bytes.get(at)? {
            b';' => return Some(frames),
            b'!' => at += 2,
            b',' => {
                frames += 1;
                at += 11 + palette_length(*bytes.get(at + 9)?);
            }
            _ => return None,
        }
        // The data follows in pieces that each begin with their length, and an empty piece ends it.
        while *bytes.get(at)? != 0 {
            at += 1 + usize::from(bytes[at]);
        }
        at += 1;
    }
}

/// The length of the whole file, as its header states it.
fn riff_length(bytes: &[u8]) -> Option<usize> {
    let stated = u32::from_le_bytes(bytes.get(4..8)?.try_into().ok()?);
    usize::try_from(stated).ok()?.checked_add(8)
}
