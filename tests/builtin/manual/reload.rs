use std::path::Path;
use std::sync::mpsc::{Receiver, Sender};

use dlr::{Artifact, Model, TensorInfo};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// On a thread of its own, whenever the files have changed. `inputs` is `model.input_info().to_vec()`.
pub fn offer(path: &Path, inputs: &[TensorInfo], updates: &Sender<Model>) -> Result<(), Failure> {
    let artifact = Artifact::open(path)?;
    if artifact.input_info() != inputs {
        return Err("the new model takes other inputs".into());
    }
    let model = Model::builder().verify(true).load(&artifact)?;
    Ok(updates.send(model)?)
}

/// In the loop, before each frame. It never waits for a load.
pub fn adopt(model: &mut Model, updates: &Receiver<Model>) {
    if let Some(newest) = updates.try_iter().last() {
        *model = newest;
    }
}
