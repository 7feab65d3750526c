//! Names what a photo shows, with ResNet-18.
//!
//! `cargo run --release --example classify [PHOTO]`. The first run builds the model.
#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use dlr::Model;
use dlr_examples::{Labels, built, exit_status, open_photo};
use image::RgbImage;
use image::imageops::{FilterType, crop_imm, resize};

const SIDE: usize = 224;
/// The statistics of ImageNet's red, green and blue, by which the model's inputs were normalised.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Result<()> {
    let photo = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => built("photos")?.join("chelsea.png"),
        [photo] if photo != "--help" => PathBuf::from(photo),
        _ => bail!("usage: classify [PHOTO]"),
    };
    let photo = open_photo(&photo)?;
    for (label, probability) in top_five(&built("resnet18")?, &photo)? {
        writeln!(io::stdout(), "{:5.1}%  {label}", 100.0 * probability)?;
    }
    Ok(())
}

fn top_five(folder: &Path, photo: &RgbImage) -> Result<Vec<(String, f32)>> {
    let mut model = Model::load(folder)?;

    // The model's own buffer is filled in place, one colour plane after another.
    let planes = model.input_mut::<f32>("image", &[1, 3, SIDE, SIDE])?;
    let square = middle_square(photo);
    for (channel, plane) in planes.chunks_exact_mut(SIDE * SIDE).enumerate() {
        for (value, pixel) in plane.iter_mut().zip(square.pixels()) {
            *value = (f32::from(pixel[channel]) / 255.0 - MEAN[channel]) / DEVIATION[channel];
        }
    }

    let logits: &[f32] = model.run()?.slice("logits")?;

    let mut classes: Vec<_> = (0..logits.len()).collect();
    classes.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    let weight = |class: usize| (logits[class] - logits[classes[0]]).exp();
    let total: f32 = (0..logits.len()).map(weight).sum();
    let labels = Labels::of_model(folder)?;
    Ok(classes.iter().take(5).map(|&class| (labels.name(class), weight(class) / total)).collect())
}

fn middle_square(photo: &RgbImage) -> RgbImage {
    let side = photo.width().min(photo.height());
    let middle = crop_imm(photo, (photo.width() - side) / 2, (photo.height() - side) / 2, side, side);
    resize(&*middle, SIDE as u32, SIDE as u32, FilterType::CatmullRom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_cat() -> Result<()> {
        let best = top_five(&built("resnet18")?, &open_photo(&built("photos")?.join("chelsea.png"))?)?;
        assert!(best.len() == 5 && best[0].0.ends_with(" cat"), "{best:?}");
        Ok(())
    }
}
