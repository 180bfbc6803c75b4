//! An image reaches the model, or is refused before anything starts.

use std::io::Cursor;

use image::{DynamicImage, Frame, ImageFormat, Rgb, RgbImage, codecs::gif::GifEncoder};
use turnwise::{EventKind, Image, Progress, messages::ErrorCode};

use crate::*;

const FORMATS: [ImageFormat; 4] = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

fn picture() -> DynamicImage {
    RgbImage::from_fn(12, 12, |x, y| Rgb([(x * 97) as u8, (y * 59) as u8, (x * y * 31) as u8])).into()
}

fn encoded(picture: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn animation() -> Vec<u8> {
    let mut file = Vec::new();
    let frames = [picture(), picture().fliph()].map(|picture| Frame::new(picture.into_rgba8()));
    GifEncoder::new(&mut file).encode_frames(frames).unwrap();
    file
}

#[test]
fn an_image_that_is_cut_anywhere_is_refused() {
    for file in FORMATS.map(|format| encoded(&picture(), format)).into_iter().chain([animation()]) {
        let whole = Image::new(file.clone()).unwrap();
        for length in 0..file.len() {
            assert!(Image::new(file[..length].to_vec()).is_err(), "{whole:?} cut to {length}");
        }
        let half = Image::new(file[..file.len() / 2].to_vec()).unwrap_err();
        assert!(half.message.contains("cut short"), "{half}");
        // Cameras and editors add their own data after the end.
        Image::new([&file[..], b"a trailer"].concat()).unwrap();
    }
}

#[test]
fn damaged_pixels_are_refused() {
    let mut file = encoded(&picture(), ImageFormat::Png);
    file[60..90].fill(0);
    assert!(Image::new(file).unwrap_err().message.contains("damaged"));
}

#[test]
fn a_thumbnail_does_not_pass_for_the_end_of_a_jpeg() {
    let file = encoded(&picture(), ImageFormat::Jpeg);
    let length = u16::try_from(file.len() + 2).unwrap().to_be_bytes();
    let with_thumbnail = [&file[..2], b"\xFF\xE3", &length, &file, &file[2..]].concat();
    Image::new(with_thumbnail.clone()).unwrap();
    Image::new(with_thumbnail[..with_thumbnail.len() - 20].to_vec()).unwrap_err();
}

#[test]
fn a_small_file_of_a_huge_image_is_refused_by_its_dimensions() {
    let mut file = encoded(&picture(), ImageFormat::Gif);
    file[6..10].fill(0xFF);
    let fault = Image::new(file).unwrap_err();
    assert!(fault.code == ErrorCode::TooLarge && fault.message.contains("65535 by 65535"), "{fault}");
    assert_eq!(Image::read("/dev/zero").unwrap_err().code, ErrorCode::TooLarge);
}

#[tokio::test]
async fn every_image_that_is_taken_reaches_the_model() {
    let mut files = FORMATS.map(|format| encoded(&picture(), format)).to_vec();
    files.push(encoded(&picture().into_rgb16().into(), ImageFormat::Png));
    files.push(encoded(&DynamicImage::new_luma8(30_000, 2), ImageFormat::Png));
    files.push(animation());
    for agent in Agent::HEADLESS {
        let (bed, driver) = agent.start();
        let request = files.iter().fold(driver.run("Look."), |run, file| run.image(Image::new(file.clone()).unwrap()));
        let mut run = request.stream().await.unwrap();
        let mut altered = Vec::new();
        while let Some(Progress::Event(event)) = run.next().await {
            if let EventKind::Ack(ack) = event.kind {
                altered = ack.altered;
            }
        }
        assert_eq!(altered, ["an image's frames after the first"]);
        let mark = if agent == Agent::Claude { r#""media_type":"image/"# } else { "data:image/" };
        assert_eq!(last_request(&bed).to_string().matches(mark).count(), files.len(), "{agent:?}");
    }
}
