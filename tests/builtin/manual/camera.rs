use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};

use dlr::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the model's path")?;
    watch(Model::load(path)?, io::stdin().lock(), io::stdout().lock())
}

pub fn watch(mut model: Model, mut camera: impl Read, mut log: impl Write) -> Result<(), Box<dyn Error>> {
    // A copy, since the info borrows the model. Here it is [1, height, width, 3].
    let shape = model.input_info_of("image_tensor")?.shape().ok_or("expected a fixed shape")?.to_vec();
    loop {
        let pixels: &mut [u8] = model.input_mut("image_tensor", &shape)?;
        match camera.read_exact(pixels) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            result => result?,
        }
        let outputs = model.run()?;
        let scores: &[f32] = outputs.slice("detection_scores:0")?;
        writeln!(log, "{} objects", scores.iter().filter(|&&score| score > 0.5).count())?;
    }
}
