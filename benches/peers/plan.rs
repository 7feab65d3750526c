//! What is compared with what.

use crate::peer::Peer;

/// One network, in the forms that the peers read.
#[derive(Clone, Copy)]
pub enum Work {
    /// The names that the models tool builds it under, for TVM 0.19 and for the other peer.
    Built {
        compiled: &'static str,
        for_libdlr: &'static str,
    },
    /// Compiled with this project's schedules. The ONNX file has the same name after `onnx_`.
    Tuned(&'static str),
    Fixture(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aspect {
    Latency,
    /// Load time and peak memory, in fresh processes.
    Footprint,
    /// CPU time when frames come slowly.
    Idling,
    Forks,
    AgainstOnnxruntime,
}

pub struct Comparison {
    pub aspect: Aspect,
    pub name: &'static str,
    pub work: Work,
    pub threads: usize,
}

impl Comparison {
    /// The first is the one that the others are compared with.
    pub fn peers(&self) -> &'static [Peer] {
        match self.aspect {
            Aspect::Latency | Aspect::Footprint | Aspect::Idling => &[Peer::Builtin, Peer::Tvm, Peer::Libdlr],
            Aspect::Forks => &[Peer::TwoForks, Peer::OneFork],
            Aspect::AgainstOnnxruntime => &[Peer::Builtin, Peer::Onnxruntime],
        }
    }

    pub fn label(&self) -> String {
        format!("{}, {} thread{}", self.name, self.threads, if self.threads == 1 { "" } else { "s" })
    }

    pub fn title(&self) -> String {
        let aspect = match self.aspect {
            Aspect::Latency => "latency",
            Aspect::Footprint => "load and memory",
            Aspect::Idling => "CPU time",
            Aspect::Forks => "forks",
            Aspect::AgainstOnnxruntime => "onnxruntime",
        };
        format!("{aspect}: {}", self.label())
    }
}

pub fn comparisons() -> Vec<Comparison> {
    use Aspect::*;
    let built = |compiled, for_libdlr| Work::Built { compiled, for_libdlr };
    let (ssd, minilm) =
        (built("ssd_mobilenet_default", "ssd_mobilenet_g1"), built("minilm_default", "minilm_g1"));
    let table: [(_, _, _, &[usize]); 12] = [
        (Latency, "SSD", ssd, &[1, 2]),
        (Latency, "MiniLM", minilm, &[2]),
        (Latency, "ResNet-18 graph", built("resnet18_graph", "resnet18_graph"), &[2]),
        (Latency, "Dense and softmax on [1, 16]", Work::Fixture("dense_softmax"), &[2]),
        (Latency, "While loop of 1,000 steps", Work::Fixture("while_loop"), &[2]),
        (Footprint, "SSD", ssd, &[2]),
        (Footprint, "MiniLM", minilm, &[2]),
        (Idling, "SSD", ssd, &[2]),
        (Forks, "Tuned SSD", Work::Tuned("ssd_mobilenet"), &[1]),
        (AgainstOnnxruntime, "Tuned SSD", Work::Tuned("ssd_mobilenet"), &[1, 2]),
        (AgainstOnnxruntime, "Tuned ResNet-18", Work::Tuned("resnet18"), &[1, 2]),
        (AgainstOnnxruntime, "Tuned MiniLM", Work::Tuned("minilm"), &[1, 2]),
    ];
    let each_count = |(aspect, name, work, counts): (_, _, _, &'static [usize])| {
        counts.iter().map(move |&threads| Comparison { aspect, name, work, threads })
    };
    table.into_iter().flat_map(each_count).collect()
}
