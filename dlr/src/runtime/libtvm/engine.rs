//! Loading and running a model on libtvm.

use std::ffi::CStr;

use std::sync::Arc;

use super::api::{Array, NAME, Tvm};
use super::graph::GraphExecutor;
use super::vm::Vm;
use crate::artifact::{Artifact, ModelKind, Program};
use crate::engine::{Device, Engine, EngineLibrary, Input, LoadOptions, MemoryUsage, RunControl, Session};
use crate::host::{Allocator, Budget};
use crate::runtime::vendor::{self, Kernels, LibraryFile, Output};
use crate::value::{DType, ErrorKind, Result, TensorView, ensure};

/// Empties the pools. It belongs to the memory manager that keeps an allocator of each kind; in the
/// one before, the first VM chose for the whole process.
const CLEAR_POOLS: &CStr = c"vm.builtin.memory_manager.clear";

pub(crate) fn open(file: &LibraryFile) -> Result<impl Engine + use<>> {
    Tvm::load(file)
}

impl Engine for &'static Tvm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn library(&self) -> Option<&EngineLibrary> {
        Some(&self.library.file)
    }

    fn supports(&self, artifact: &Artifact) -> Result<()> {
        ensure!(
            artifact.kind() != ModelKind::Treelite,
            Unsupported,
            "this is a Treelite model; use the built-in runtime or libdlr"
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
        let library = tvm.load_module(&vendor::path_string(&staging.path().join(vendor::KERNELS))?)?;
        let kernels = Kernels::new(kernels, device, tvm.last_error());
        let executor = match artifact.program() {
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
    fn run(&mut self, inputs: &[Input], control: RunControl) -> Result<usize> {
        vendor::check_control(NAME, &control)?;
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

    fn fork(&self, threads: Option<usize>, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        vendor::check_threads(NAME, threads)?;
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
