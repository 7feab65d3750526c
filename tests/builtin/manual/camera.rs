use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};

use dlr::Model;

/// A 1080p frame in NV12: 1,080 rows of luma, and half as many of chroma.
const FRAME: [usize; 3] = [1, 1080 * 3 / 2, 1920];

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the model's path")?;
    watch(Model::load(path)?, io::stdin().lock(), io::stdout().lock())
}

pub fn watch(mut model: Model, mut camera: impl Read, mut log: impl Write) -> Result<(), Box<dyn Error>> {
    loop {
        match camera.read_exact(model.input_mut("image_tensor", &FRAME)?) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            result => result?,
        }
        let outputs = model.run()?;
        // The boxes are fractions of the network's image, and the region is that image in the frame.
        let region: &[f32] = outputs.slice("image_tensor_region")?;
        let in_frame = |x: f32, y: f32| (region[0] + x * region[2], region[1] + y * region[3]);
        let scores: &[f32] = outputs.slice("detection_scores:0")?;
        let (boxes, _) = outputs.slice::<f32>("detection_boxes:0")?.as_chunks();
        for (&[top, left, bottom, right], _) in boxes.iter().zip(scores).filter(|(_, score)| **score > 0.5) {
            write!(log, "{:.0?} to {:.0?}; ", in_frame(left, top), in_frame(right, bottom))?;
        }
        writeln!(log)?;
    }
}
