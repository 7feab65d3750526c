//! Where a model's time and memory go.

use std::sync::Arc;
use std::time::Duration;

/// The timing of one run, from [`Model::profile`](crate::Model::profile).
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) total: Duration,
    pub(crate) calls: Vec<KernelCall>,
}

impl Profile {
    /// How long the run took.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// Every call of a kernel, in order.
    pub fn calls(&self) -> &[KernelCall] {
        &self.calls
    }

    /// The time spent outside kernels: interpreting, allocating and reading the clock.
    pub fn overhead(&self) -> Duration {
        self.total.saturating_sub(self.calls.iter().map(KernelCall::duration).sum())
    }
}

/// One call of a kernel in a [`Profile`].
#[derive(Clone, Debug)]
pub struct KernelCall {
    pub(crate) name: Arc<str>,
    pub(crate) start: Duration,
    pub(crate) duration: Duration,
}

impl KernelCall {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How long after the start of the run it was called.
    pub fn start(&self) -> Duration {
        self.start
    }

    /// How long it took, with its parallel tasks and callbacks.
    pub fn duration(&self) -> Duration {
        self.duration
    }
}

/// A model's memory figures, from [`Model::memory`](crate::Model::memory).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUsage {
    pub(crate) weights: usize,
    pub(crate) held: usize,
    pub(crate) pooled: usize,
    pub(crate) peak: usize,
    pub(crate) allocations: usize,
}

impl MemoryUsage {
    /// The weights, which forks share. They are in none of the other figures.
    pub fn weight_bytes(&self) -> usize {
        self.weights
    }

    /// All that the model holds now: inputs, outputs, the pool and the VM's own tables. This is
    /// what the memory limit bounds.
    pub fn held_bytes(&self) -> usize {
        self.held
    }

    /// The part of [`held_bytes`](Self::held_bytes) that is the pool, with the outputs that lie in
    /// it. It is 0 with the naive allocator.
    pub fn pooled_bytes(&self) -> usize {
        self.pooled
    }

    /// The most that [`held_bytes`](Self::held_bytes) has been.
    pub fn peak_bytes(&self) -> usize {
        self.peak
    }

    /// How many times the model has asked the system for memory.
    pub fn allocations(&self) -> u64 {
        self.allocations as u64
    }
}
