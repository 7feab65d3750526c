//! The engines that a model can run on, behind one pair of private traits.

mod builtin;
#[cfg(all(feature = "cpu-check", target_arch = "x86_64"))]
mod cpu;
#[cfg(feature = "libdlr")]
mod libdlr;
#[cfg(feature = "libtvm")]
mod libtvm;
mod requirements;
#[cfg(any(feature = "libdlr", feature = "libtvm"))]
mod vendor;

use std::sync::Arc;
use std::{env, fmt};

use crate::host::Budget;
use crate::model::{Input, Interrupt};
use crate::{Allocator, Artifact, Device, KernelCall, MemoryUsage, Result, TensorView};

/// The engine that runs a [`Model`](crate::Model). It is cheap to clone.
#[derive(Clone)]
pub struct Runtime(Arc<dyn Engine>);

impl Runtime {
    /// The Relay VM and graph executor of this crate, which run CPU models of any TVM version.
    pub fn builtin() -> Self {
        Self(Arc::new(builtin::Builtin))
    }

    /// `builtin`, `libdlr` or `libtvm`.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Whether this runtime can run the model on this machine. No code of the model runs, so a
    /// system library that it needs and the machine lacks shows only when it is loaded.
    ///
    /// # Errors
    /// What the model needs, and the way out.
    pub fn supports(&self, artifact: &Artifact) -> Result<()> {
        self.check(artifact, None).map_err(|error| error.within(artifact.path().display()))
    }

    pub(crate) fn load(
        &self,
        artifact: &Artifact,
        options: &LoadOptions,
        budget: &Arc<Budget>,
    ) -> Result<Box<dyn Session>> {
        self.check(artifact, options.cpu_check)
            .and_then(|()| requirements::check_device(artifact, options.device))
            .and_then(|()| self.0.load(artifact, options, budget))
            .map_err(|error| error.within(artifact.path().display()))
    }

    fn check(&self, artifact: &Artifact, cpu_check: Option<bool>) -> Result<()> {
        requirements::check_platform(artifact)?;
        requirements::check_model(artifact)?;
        self.0.supports(artifact)?;
        requirements::check_weights(artifact)?;
        requirements::check_cpu(artifact, cpu_check)
    }
}

/// The built-in runtime.
impl Default for Runtime {
    fn default() -> Self {
        Self::builtin()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.name()).finish()
    }
}

/// What the builder was told. An engine must honour each `Some`, or refuse the load.
#[derive(Clone, Debug, Default)]
pub(crate) struct LoadOptions {
    pub device: Device,
    pub allocator: Option<Allocator>,
    pub threads: Option<usize>,
    pub memory_limit: Option<usize>,
    pub cpu_check: Option<bool>,
}

impl LoadOptions {
    fn environment_wants_naive() -> bool {
        env::var_os("DLR_RELAYVM_ALLOCATOR").is_some_and(|value| value == "naive")
    }

    /// The builder's choice, or else the wish of the environment or the metadata.
    pub fn wanted_allocator(&self, artifact: &Artifact) -> Allocator {
        self.allocator.unwrap_or_else(|| {
            let by_environment = Self::environment_wants_naive();
            let by_metadata = artifact.metadata_text("Model.RelayVMAllocator") == Some("naive");
            if by_environment || by_metadata { Allocator::Naive } else { Allocator::Pooled }
        })
    }
}

trait Engine: Send + Sync {
    fn name(&self) -> &'static str;

    /// The refusals that are particular to this engine; `requirements` has those that all share.
    fn supports(&self, artifact: &Artifact) -> Result<()>;

    /// Called only for an artifact that has passed every check.
    fn load(
        &self,
        artifact: &Artifact,
        options: &LoadOptions,
        budget: &Arc<Budget>,
    ) -> Result<Box<dyn Session>>;
}

/// One loaded model on one engine.
pub(crate) trait Session: Send + Sync {
    /// Runs on `inputs`, which are all set and agree with what is declared. Returns the number of
    /// outputs. None of them may point into `inputs`, which can change while they are still read.
    fn run(&mut self, inputs: &[Input], oversight: Oversight) -> Result<usize>;

    /// Called only after a successful run, with an index below its count.
    fn output(&self, index: usize) -> TensorView<'_>;

    fn fork(&self, budget: &Arc<Budget>) -> Result<Box<dyn Session>>;

    fn release_memory(&mut self);

    fn allocator(&self) -> Option<Allocator>;

    fn threads(&self) -> Option<usize>;

    fn memory(&self) -> Option<MemoryUsage>;
}

/// What a run must do besides computing. A session must honour each `Some`, or refuse the run.
#[derive(Default)]
pub(crate) struct Oversight<'a> {
    pub interrupt: Option<Interrupt<'a>>,
    pub calls: Option<&'a mut Vec<KernelCall>>,
}
