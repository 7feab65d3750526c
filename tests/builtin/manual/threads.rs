use std::thread;

use dlr::{Model, Result, Tensor};

/// The outputs for each frame, in order.
pub fn run_all(model: &Model, frames: &[Tensor], cores: usize) -> Result<Vec<Vec<Tensor>>> {
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for share in frames.chunks(frames.len().div_ceil(cores).max(1)) {
            let mut fork = model.fork_with_threads(1)?;
            let run = move |frame| fork.run_on([(0, frame)])?.to_tensors();
            workers.push(scope.spawn(move || share.iter().map(run).collect::<Vec<_>>()));
        }
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    })
}
