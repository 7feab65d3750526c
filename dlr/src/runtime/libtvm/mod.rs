//! Apache TVM's runtime, through its C API.

mod api;
mod graph;
mod vm;

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use api::{Argument, Array, Tvm};
use graph::GraphExecutor;
use vm::Vm;

use super::vendor::{self, Kernels, LibraryFile, Output};
use super::{Engine, LoadOptions, Oversight, Runtime, Session};
use crate::artifact::Program;
use crate::error::ensure;
use crate::host::Budget;
use crate::model::Input;
use crate::{Allocator, Artifact, DType, Device, ErrorKind, MemoryUsage, ModelKind, Result, TensorView};

const NAME: &str = "libtvm";

/// Empties the pools. It belongs to the memory manager that keeps an allocator of each kind; in the
/// one before, the first VM chose for the whole process.
const CLEAR_POOLS: &CStr = c"vm.builtin.memory_manager.clear";

impl Runtime {
    /// Apache TVM's own runtime, from the `libtvm_runtime.so` at `path`. It runs models for a GPU or
    /// an external code generator, and VM models from the one version of TVM that it belongs to.
    ///
    /// This runs the library's code, which is trusted like that of a linked library. A private copy
    /// is loaded, once for any number of calls, and stays loaded until the process ends.
    ///
    /// # Errors
    /// [`Library`](ErrorKind::Library), if the file is missing, damaged, for another machine or not
    /// the runtime of TVM 0.7 to 0.19. Nothing is remembered of a failure.
    pub fn libtvm(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Arc::new(Tvm::load(&LibraryFile::read(path.as_ref())?)?)))
    }
}

impl Engine for &'static Tvm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn supports(&self, artifact: &Artifact) -> Result<()> {
        ensure!(
            artifact.kind() != ModelKind::Treelite,
            Unsupported,
            "this is a Treelite model, which only libdlr runs"
        );
        let registers =
            |name: &str| vendor::c_string(name.as_bytes()).is_ok_and(|name| self.find(&name).is_some());
        vendor::check_model(&self.library, artifact, registers)
    }

    fn load(&self, artifact: &Artifact, options: &LoadOptions, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        vendor::check_options(NAME, options)?;
        let only_pooled = match artifact.kind() {
            ModelKind::Graph => Some("a graph keeps all its buffers"),
            _ => self
                .find(CLEAR_POOLS)
                .is_none()
                .then_some("this release has one allocator for the whole process"),
        };
        let allocator = match (only_pooled, options.allocator) {
            (None, _) => options.wanted_allocator(artifact),
            (Some(_), None | Some(Allocator::Pooled)) => Allocator::Pooled,
            (Some(reason), Some(asked)) => return Err(vendor::refuse_allocator(NAME, asked, reason)),
        };
        Ok(Box::new(TvmSession::new(self, artifact, options.device, allocator)?))
    }
}

/// The type and number of `device`, and then of the CPU, where shapes are computed.
fn with_host<'a>(device: Device) -> impl Iterator<Item = [Argument<'a>; 2]> {
    let devices = [device].into_iter().chain((device != Device::Cpu).then_some(Device::Cpu));
    devices
        .map(Device::raw)
        .map(|raw| [raw.device_type, raw.device_id].map(|number| Argument::Int(number.into())))
}

/// The fields are in the order in which they must be dropped.
struct TvmSession {
    outputs: Vec<Output<Array>>,
    executor: Executor,
    kernels: Kernels,
    tvm: &'static Tvm,
    artifact: Artifact,
    device: Device,
    allocator: Allocator,
}

enum Executor {
    Vm(Vm),
    Graph(GraphExecutor),
}

impl TvmSession {
    fn new(tvm: &'static Tvm, artifact: &Artifact, device: Device, allocator: Allocator) -> Result<Self> {
        // A VM first touches its device in a run, and a missing one should fail the load.
        tvm.allocate(DType::U8, &[1], device)
            .map_err(|error| error.within(format_args!("device {device}")))?;
        let (mut staging, kernels) = tvm.library.stage_kernels(artifact)?;
        let library =
            tvm.load_module(&vendor::c_string(staging.path().join(vendor::KERNELS).as_os_str().as_bytes())?)?;
        let kernels = Kernels::new(kernels, device, tvm.last_error());
        let executor = match &artifact.0.program {
            Program::Graph { weights, .. } => {
                Executor::Graph(GraphExecutor::new(tvm, artifact, weights, &library, device)?)
            }
            _ => Executor::Vm(Vm::new(tvm, artifact, library, &mut staging, device, allocator)?),
        };
        Ok(Self {
            outputs: Vec::new(),
            executor,
            kernels,
            tvm,
            artifact: artifact.clone(),
            device,
            allocator,
        })
    }
}

impl Session for TvmSession {
    fn run(&mut self, inputs: &[Input], oversight: Oversight) -> Result<usize> {
        vendor::check_oversight(NAME, &oversight)?;
        self.outputs.clear();
        let inputs = vendor::views(inputs)?;
        self.kernels.running(|| match &mut self.executor {
            Executor::Vm(vm) => vm.run(&inputs, &mut self.outputs),
            Executor::Graph(graph) => graph.run(&inputs, &mut self.outputs),
        })?;
        Ok(self.outputs.len())
    }

    fn output(&self, index: usize) -> TensorView<'_> {
        self.outputs[index].view()
    }

    fn fork(&self, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        Ok(Box::new(Self::new(self.tvm, &self.artifact, self.device, self.allocator)?))
    }

    /// The pool is shared, so other models lose their idle buffers too.
    fn release_memory(&mut self) {
        self.outputs.clear();
        vendor::release_workspaces();
        if let Executor::Vm(vm) = &mut self.executor {
            vm.release_memory();
            if let Some(clear) = self.tvm.find(CLEAR_POOLS).filter(|_| self.allocator == Allocator::Pooled) {
                // A pool that cannot be emptied stays as it is.
                let _ = clear.call(&[], ErrorKind::Execution);
            }
        }
    }

    fn allocator(&self) -> Option<Allocator> {
        Some(self.allocator)
    }

    fn threads(&self) -> Option<usize> {
        None
    }

    fn memory(&self) -> Option<MemoryUsage> {
        None
    }
}

impl Drop for TvmSession {
    fn drop(&mut self) {
        self.release_memory();
    }
}
