//! Finds the objects in a photo with an SSD detector, prints them and draws their boxes.
//!
//! ```sh
//! python3 -m models build ssd_mobilenet_frames photos
//! cargo run --release --example detect target/models/ssd_mobilenet_frames target/models/photos/coffee.png
//! ```
#![forbid(unsafe_code)]

mod detection;
mod drawing;

use std::fs;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use detection::Detection;
use dlr::Model;
use dlr_examples::{Labels, exit_status, open_photo};
use image::imageops::{FilterType, resize};
use image::{ImageFormat, RgbImage};

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (folder, photo, picture) = match &arguments[..] {
        [folder, photo] => (folder, photo, Path::new("detections.png")),
        [folder, photo, picture] => (folder, photo, picture.as_path()),
        _ => bail!("usage: detect MODEL_FOLDER PHOTO [PICTURE]"),
    };
    let photo = open_photo(photo)?;
    let detections = detect(folder, &photo)?;
    let drawn = drawing::with_boxes(photo, &detections);
    save(&drawn, picture).with_context(|| format!("cannot write {}", picture.display()))?;

    let mut out = io::stdout();
    writeln!(
        out,
        "{:<16} {:>6} {:>6} {:>6} {:>6} {:>6}",
        "Object", "Score", "Left", "Top", "Right", "Bottom"
    )?;
    for Detection { label, score, left, top, right, bottom } in &detections {
        writeln!(out, "{label:<16} {score:>6.3} {left:>6} {top:>6} {right:>6} {bottom:>6}")?;
    }
    Ok(writeln!(out, "wrote {}", picture.display())?)
}

fn save(picture: &RgbImage, path: &Path) -> Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, ImageFormat::from_path(path)?)?;
    Ok(fs::write(path, bytes.into_inner())?)
}

/// For any model with the inputs and outputs of TensorFlow's object detection API.
fn detect(folder: &Path, photo: &RgbImage) -> Result<Vec<Detection>> {
    let mut model = Model::load(folder)?;
    set_photo(&mut model, photo).with_context(|| folder.display().to_string())?;

    let outputs = model.run()?;
    let count = outputs.slice::<f32>("num_detections:0")?.first().map_or(0, |&count| count as usize);
    let classes: &[f32] = outputs.slice("detection_classes:0")?;
    let scores: &[f32] = outputs.slice("detection_scores:0")?;
    let (boxes, _) = outputs.slice::<f32>("detection_boxes:0")?.as_chunks();

    let labels = Labels::of_model(folder)?;
    // Boxes are fractions of the network's image, and the region says where that lies in the photo.
    let (x, y, width, height) = match outputs.slice::<f32>("image_tensor_region") {
        Ok(&[x, y, width, height, ..]) => (x, y, width, height),
        _ => (0.0, 0.0, photo.width() as f32, photo.height() as f32),
    };
    let pixel = |place: f32, size: u32| (place as i32).clamp(0, size as i32 - 1);
    let found = classes.iter().zip(scores).zip(boxes).take(count);
    let detections = found.map(|((&class, &score), &[top, left, bottom, right])| Detection {
        label: labels.name(class as usize),
        score,
        left: pixel(x + left * width, photo.width()),
        top: pixel(y + top * height, photo.height()),
        right: pixel(x + right * width, photo.width()),
        bottom: pixel(y + bottom * height, photo.height()),
    });
    Ok(detections.collect())
}

/// A model that was compiled with `--frames` takes the photo as it is. Any other, such as one from
/// SageMaker Neo, needs it resized.
fn set_photo(model: &mut Model, photo: &RgbImage) -> Result<()> {
    if let Ok(pixels) = model.artifact().metadata::<String>("Frames.0.pixels") {
        ensure!(pixels == "rgb", "expected a detector for rgb frames, found one for {pixels}");
        let shape = [1, photo.height() as usize, photo.width() as usize, 3];
        return Ok(model.set_input("image_tensor", &shape, photo.as_raw())?);
    }
    let Some(&[1, height, width, 3]) = model.input_info().first().and_then(|input| input.shape()) else {
        bail!("expected a detector that takes frames, or whose input has the shape [1, HEIGHT, WIDTH, 3]");
    };
    let pixels = resize(photo, width.try_into()?, height.try_into()?, FilterType::Triangle);
    Ok(model.set_input("image_tensor", &[1, height, width, 3], pixels.as_raw())?)
}

#[cfg(test)]
mod tests {
    use dlr_examples::built;
    use image::codecs::jpeg::JpegEncoder;
    use image::imageops::rotate270;

    use super::*;

    #[test]
    fn finds_and_frames_the_cup_and_the_table() -> Result<()> {
        let photo = open_photo(&built("photos")?.join("coffee.png"))?;
        let found = detect(&built("ssd_mobilenet_frames")?, &photo)?;
        assert_eq!(found.iter().map(|object| &object.label).collect::<Vec<_>>(), ["cup", "dining table"]);

        let cup = &found[0];
        let drawn = drawing::with_boxes(photo.clone(), &found);
        let changed = |x: i32, y: i32| drawn[(x as u32, y as u32)] != photo[(x as u32, y as u32)];
        assert!(changed(cup.right, cup.bottom));
        assert!(!changed(cup.left.midpoint(cup.right), cup.top.midpoint(cup.bottom)));
        Ok(())
    }

    #[test]
    fn boxes_are_in_the_pixels_of_the_frame() -> Result<()> {
        // The photo has the network's size, and fitting the wide one gives that same photo back.
        let photo = open_photo(&built("photos")?.join("astronaut.png"))?;
        let wide = RgbImage::from_fn(2 * photo.width(), photo.height(), |x, y| photo[(x / 2, y)]);
        let plain = detect(&built("ssd_mobilenet")?, &photo)?.remove(0);
        let framed = detect(&built("ssd_mobilenet_frames")?, &wide)?.remove(0);
        assert_eq!(
            [framed.left / 2, framed.top, framed.right / 2, framed.bottom],
            [plain.left, plain.top, plain.right, plain.bottom]
        );
        Ok(())
    }

    #[test]
    fn a_photo_taken_sideways_is_turned_upright() -> Result<()> {
        // A JPEG segment with one tag, Orientation (0x112): 6 is a quarter turn clockwise.
        const EXIF: &[u8] =
            b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("sideways.jpg");
        let mut jpeg = Vec::new();
        let encoder = JpegEncoder::new_with_quality(&mut jpeg, 95);
        rotate270(&open_photo(&built("photos")?.join("chelsea.png"))?).write_with_encoder(encoder)?;
        let (start_marker, rest) = jpeg.split_at(2);
        fs::write(&path, [start_marker, EXIF, rest].concat())?;

        let photo = open_photo(&path)?;
        assert!(photo.width() > photo.height());
        assert_eq!(detect(&built("ssd_mobilenet_frames")?, &photo)?[0].label, "cat");
        Ok(())
    }
}
