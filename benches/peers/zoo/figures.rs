//! What is measured of a model.

use crate::peer::Peer;
use crate::statistics::geometric_mean;

/// The runtimes, ours first. The last runs only the models that have a `.tflite` file.
pub const PEERS: [Peer; 4] = [Peer::Builtin, Peer::Onnxruntime, Peer::OpenVino, Peer::LiteRt];
pub const THREADS: [usize; 2] = [1, 2];

/// One figure for each of the [`PEERS`] that run the model, of which less is better.
pub struct Figures(pub Vec<f64>);

impl Figures {
    /// Returns the best peer's figure divided by ours.
    pub fn ratio(&self) -> f64 {
        self.0[1..].iter().copied().fold(f64::INFINITY, f64::min) / self.0[0]
    }
}

pub struct Timing {
    pub case: String,
    pub threads: usize,
    pub seconds: Figures,
    pub operations: f64,
}

pub struct Measured {
    pub name: String,
    pub timings: Vec<Timing>,
    /// The time from the start of the load to the end of the first run.
    pub load_seconds: Figures,
    pub peak_bytes: Figures,
    /// How a peer's outputs differ from those of a case. Its time is reported all the same.
    pub disagreements: Vec<String>,
}

impl Measured {
    /// Returns the geometric mean of the ratios over all sizes and thread counts.
    pub fn ratio(&self) -> f64 {
        geometric_mean(self.timings.iter().map(|timing| timing.seconds.ratio()))
    }
}
