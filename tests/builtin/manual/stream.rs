use dlr::{DType, Model, Result, Tensor};

/// Once: the output "stateN" of each run is the input "state" of the next.
pub fn prepare(model: &mut Model) -> Result<()> {
    model.bind_state("stateN", "state", &Tensor::zeros(DType::F32, &[2, 1, 128])?)
}

/// How likely each 512 samples of a recording are to be speech.
pub fn listen(model: &mut Model, recording: &[f32]) -> Result<Vec<f32>> {
    model.reset_state()?;
    let mut likelihoods = Vec::new();
    for chunk in recording.chunks_exact(512) {
        model.set_input("input", &[1, 512], chunk)?;
        likelihoods.push(model.run()?.slice::<f32>("output")?[0]);
    }
    Ok(likelihoods)
}
