//! What is measured of a model.

use crate::peer::Peer;
use crate::statistics::geometric_mean;

pub const PEERS: [Peer; 3] = [Peer::Builtin, Peer::Onnxruntime, Peer::OpenVino];
pub const THREADS: [usize; 2] = [1, 2];

/// One figure for each of [`PEERS`], of which less is better.
#[derive(Clone, Copy)]
pub struct Figures(pub [f64; 3]);

impl Figures {
    /// The better peer's over ours.
    pub fn ratio(self) -> f64 {
        let [ours, onnxruntime, openvino] = self.0;
        onnxruntime.min(openvino) / ours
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
    /// To the end of the first run.
    pub load_seconds: Figures,
    pub peak_bytes: Figures,
    /// How a peer's outputs miss those of a case. Its time counts all the same.
    pub disagreements: Vec<String>,
}

impl Measured {
    /// Over all its sizes and thread counts.
    pub fn ratio(&self) -> f64 {
        geometric_mean(self.timings.iter().map(|timing| timing.seconds.ratio()))
    }
}
