//! The choice of an engine, and the checks that come before any engine loads a model.

use std::fmt;
#[cfg(any(feature = "libdlr", feature = "libtvm"))]
use std::path::Path;
use std::sync::Arc;

use super::isolated::Worker;
#[cfg(feature = "libdlr")]
use super::libdlr;
#[cfg(feature = "libtvm")]
use super::libtvm;
#[cfg(any(feature = "libdlr", feature = "libtvm"))]
use super::vendor::LibraryFile;
use super::{builtin, requirements, systems};
use crate::artifact::Artifact;
use crate::engine::{Engine, LoadOptions, Session};
use crate::host::Budget;
use crate::value::{Result, error};

/// The engine that runs a [`Model`](crate::Model). It is cheap to clone.
#[derive(Clone)]
pub struct Runtime {
    engine: Arc<dyn Engine>,
    worker: Option<Worker>,
}

impl Runtime {
    /// This crate's own runtime, which runs models for the CPU, CUDA and OpenCL: Relay from TVM 0.7 to
    /// 0.19, Relax from 0.16 to 0.27, and forests from Treelite 0.32 to 3.9.
    pub fn builtin() -> Self {
        Self::in_process(builtin::Builtin)
    }

    /// Amazon's DLR, from the `libdlr.so` at `path`. It runs GPU, TensorRT and Treelite models, and
    /// VM models from the one version of TVM that it was built with.
    ///
    /// This runs the library's code, which is trusted like that of a linked library. A private copy
    /// is loaded, once for any number of calls, and stays loaded until the process ends.
    ///
    /// # Errors
    /// [`Library`](crate::ErrorKind::Library), if the file is missing, damaged, for another machine
    /// or not DLR. Nothing is remembered of a failure.
    #[cfg(feature = "libdlr")]
    pub fn libdlr(path: impl AsRef<Path>) -> Result<Self> {
        systems::check_vendor_host()?;
        Ok(Self::in_process(libdlr::open(&LibraryFile::read(path.as_ref())?)?))
    }

    /// As [`libdlr`](Self::libdlr), with the `libdlr.so` in the model's own folder or archive.
    /// That file is loaded into this process even if the runtime is then [isolated](Self::isolated).
    ///
    /// # Errors
    /// As for [`libdlr`](Self::libdlr), and if the model has no such file or it differs from the manifest.
    #[cfg(feature = "libdlr")]
    pub fn bundled_libdlr(artifact: &Artifact) -> Result<Self> {
        systems::check_vendor_host()?;
        Ok(Self::in_process(libdlr::open_bundled(artifact)?))
    }

    /// Apache TVM's own runtime, from the `libtvm_runtime.so` at `path`. It runs models for a GPU or
    /// an external code generator, and VM models from the one version of TVM that it belongs to.
    ///
    /// This runs the library's code, which is trusted like that of a linked library. A private copy
    /// is loaded, once for any number of calls, and stays loaded until the process ends.
    ///
    /// # Errors
    /// [`Library`](crate::ErrorKind::Library), if the file is missing, damaged, for another machine
    /// or not the runtime of TVM 0.7 to 0.19. Nothing is remembered of a failure.
    #[cfg(feature = "libtvm")]
    pub fn libtvm(path: impl AsRef<Path>) -> Result<Self> {
        systems::check_vendor_host()?;
        Ok(Self::in_process(libtvm::open(&LibraryFile::read(path.as_ref())?)?))
    }

    /// The same runtime, with each model and each fork in a process of its own, which `worker` starts.
    ///
    /// A kernel that crashes fails its run with [`Crashed`](crate::ErrorKind::Crashed), and a deadline or
    /// a cancellation stops one that never returns. The next run gets a new process, with the same model,
    /// inputs and state. No kernel runs in this process, but a vendor's library has been loaded here too,
    /// even one that came with the model. This contains faults, and is no sandbox against a hostile library.
    ///
    /// ```
    /// use dlr::{Artifact, Model, Runtime, Worker};
    ///
    /// Worker::serve(); // at the top of `main`
    /// # std::env::set_current_dir(dlr_testkit::fixtures())?;
    /// let runtime = Runtime::builtin().isolated(Worker::this_program());
    /// let mut model = Model::builder().runtime(runtime).load(&Artifact::open("add")?)?;
    /// model.set_input("a", &[2, 3], &[1.0_f32; 6])?;
    /// model.set_input("b", &[2, 3], &[2.0_f32; 6])?;
    /// assert_eq!(model.run()?.slice::<f32>("sum")?, [3.0; 6]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn isolated(self, worker: Worker) -> Self {
        Self { worker: Some(worker), ..self }
    }

    /// Whether its models run in [worker processes](Self::isolated).
    pub fn is_isolated(&self) -> bool {
        self.worker.is_some()
    }

    /// `builtin`, `libdlr` or `libtvm`, isolated or not.
    pub fn name(&self) -> &str {
        self.engine.name()
    }

    /// Whether this runtime can run the model on this machine. No code of the model runs, so a
    /// system library, driver or GPU that it needs and the machine lacks shows only when it is loaded.
    ///
    /// # Errors
    /// If it cannot. The error says what the model needs and how to provide it, or which part
    /// differs from the manifest.
    pub fn supports(&self, artifact: &Artifact) -> Result<()> {
        artifact.check_damage()?;
        self.check(&artifact.with_weights()?, None).map_err(|error| error.within(artifact.path().display()))
    }

    pub(crate) fn load(
        &self,
        artifact: &Artifact,
        options: &LoadOptions,
        budget: &Arc<Budget>,
    ) -> Result<Box<dyn Session>> {
        self.check(artifact, options.cpu_check)
            .and_then(|()| requirements::check_device(artifact, options.device))
            .and_then(|()| match &self.worker {
                _ if artifact.is_mapped() && (self.is_isolated() || options.device.gpu().is_some()) => {
                    Err(error!(
                        Unsupported,
                        "a worker or a GPU cannot use mapped weights; open the model without mapping"
                    ))
                }
                Some(worker) => worker.load(&self.engine, artifact, options, budget),
                None => self.engine.load(artifact, options, budget),
            })
            .map_err(|error| error.within(artifact.path().display()))
    }

    /// Returns this engine's error for a model that it does not support, if another engine might
    /// run that model on this machine.
    #[cfg(feature = "libdlr")]
    pub(super) fn refusal_of_engine(&self, artifact: &Artifact) -> Option<crate::value::Error> {
        requirements::check_platform(artifact).and(requirements::check_model(artifact)).ok()?;
        let refusal = self.engine.supports(artifact).err()?;
        (refusal.kind() == crate::value::ErrorKind::Unsupported)
            .then(|| refusal.within(artifact.path().display()))
    }

    fn in_process(engine: impl Engine + 'static) -> Self {
        Self { engine: Arc::new(engine), worker: None }
    }

    fn check(&self, artifact: &Artifact, cpu_check: Option<bool>) -> Result<()> {
        systems::check_host()?;
        artifact.check_variant()?;
        requirements::check_platform(artifact)?;
        requirements::check_model(artifact)?;
        self.engine.supports(artifact)?;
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
        let mut tuple = f.debug_tuple("Runtime");
        tuple.field(&self.name());
        self.worker.iter().for_each(|worker| _ = tuple.field(worker));
        tuple.finish()
    }
}
