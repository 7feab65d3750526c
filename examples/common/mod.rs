//! What both examples need: the photo, the labels and an exit status.

use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};

/// A PNG or JPEG file, turned upright: cameras store a photo as the sensor saw it.
pub fn open_photo(path: &Path) -> Result<DynamicImage> {
    let decode = || -> ImageResult<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut photo = DynamicImage::from_decoder(decoder)?;
        photo.apply_orientation(orientation);
        Ok(photo)
    };
    decode().with_context(|| format!("cannot read {} as a PNG or JPEG photo", path.display()))
}

/// The names of a model's classes, from the list in its `labels.json`.
pub struct Labels(Vec<String>);

impl Labels {
    pub fn of_model(folder: &Path) -> Result<Self> {
        let path = folder.join("labels.json");
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let names = serde_json::from_slice(&bytes);
        names.map(Self).with_context(|| format!("{}: expected a list of names", path.display()))
    }

    /// The name, safe to print, or the number of a class that has none.
    pub fn name(&self, class: usize) -> String {
        match self.0.get(class) {
            Some(name) if !name.is_empty() => name.replace(char::is_control, " "),
            _ => format!("class {class}"),
        }
    }
}

/// Prints a failure on one line.
pub fn exit_status(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        // The library's messages already include their causes.
        _ if error.is::<dlr::Error>() => eprintln!("error: {error}"),
        _ => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}
