//! What the forks of a model share: its kernels, its weights and its program.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ptr;
use std::sync::Arc;

use dlr_sys::abi::{TVMValue, kDLCPU, kTVMArgInt, kTVMNullptr};
use dlr_sys::{Kernel, KernelLibrary};

use super::gpu_weights::{PlacedWeight, load_program};
use super::heap::FixedTensor;
use super::kernel_call::Entry as KernelEntry;
use super::library::open_library;
use super::program::Program;
use super::scalars::first_integer;
use super::write_detection::ObservedWrites;
use super::{graph, lower};
use crate::artifact::{self, Artifact, MovedWeights, Weight};
use crate::engine::LoadOptions;
use crate::format::blob::Generation;
use crate::format::device::Location;
use crate::format::graph::{Argument, Entry};
use crate::format::library::LINKED_PARAMS;
use crate::host::{self, ExitDelay, GpuProgram};
use crate::value::{Result, bail, ensure, error};

pub(super) struct Module {
    pub program: Program,
    /// The function that gives only what is to be appended to each cache.
    pub appending_entry: Option<u32>,
    pub kernels: Vec<(KernelEntry, Arc<str>)>,
    pub observed_writes: ObservedWrites,
    pub gpu: Option<Arc<GpuProgram>>,
    /// Where the program wants each input.
    pub input_locations: Vec<Location>,
    /// The program's constants. They point into the three owners below.
    pub fixed: Vec<FixedTensor>,
    pub moved_weights: MovedWeights,
    pub weight_bytes: usize,
    pub uses_threads: bool,
    pub uses_barrier: bool,
    _weights: Vec<Weight>,
    /// For a GPU, these take the place of the weights in the model's files.
    _placed_weights: Vec<Arc<PlacedWeight>>,
    _library: KernelLibrary,
}

// SAFETY: the pointers lead to memory that the module owns and never writes. Kernels are trusted to write
// only their results, and may run on any thread and at once: TVM's own runtime shares them so.
unsafe impl Send for Module {}
// SAFETY: as for `Send`.
unsafe impl Sync for Module {}

impl Module {
    pub fn load(artifact: &Artifact, options: &LoadOptions) -> Result<Self> {
        let _delay = options.device.gpu().map(|_| ExitDelay::begin());
        let gpu = load_program(artifact, options)?;
        let library = open_library(artifact)?;
        let missing = |name: &str| error!(InvalidModel, "kernel {name:?} cannot be found");
        let generation = match artifact.program() {
            artifact::Program::Relax(_) => artifact.library().blob.generation,
            _ => Generation::R1,
        };
        let kernels = artifact.kernels().iter().map(|kernel| {
            let symbol = generation.kernel_symbol(kernel.name());
            let entry = match generation {
                Generation::R1 => library.kernel(&symbol).map(KernelEntry::Packed),
                Generation::R2 | Generation::R3 => library.ffi_kernel(&symbol).map(KernelEntry::Ffi),
            };
            let entry = entry.or_else(|| host::Function::named(kernel.name()).ok().map(KernelEntry::Host));
            Ok((entry.ok_or_else(|| missing(&symbol))?, kernel.name().into()))
        });
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let calls_host = kernels.iter().any(|(entry, _)| matches!(entry, KernelEntry::Host(_)));

        // Whatever is not on the CPU is on the model's GPU, as is all that names no device.
        let locate = |device_type| match gpu {
            Some(_) if device_type != i64::from(kDLCPU) => Location::Gpu,
            _ => Location::Host,
        };
        let mut input_locations = Vec::new();
        let mut weight_locations = Vec::new();
        let (program, mut fixed, mut weights) = match artifact.program() {
            artifact::Program::Vm { executable, constants } => {
                let weights: Vec<_> = constants.iter().flatten().cloned().collect();
                ensure!(weights.len() == constants.len(), InvalidModel, "late-bound constants are missing");
                let scalars = weights.iter().map(|weight| first_integer(weight.dtype.bits, weight.bytes()));
                let locate = |device| locate(executable.device_type(device));
                input_locations.extend(executable.main().param_devices.iter().copied().map(locate));
                weight_locations.extend(executable.constant_devices.iter().copied().map(locate));
                let program =
                    lower::lower(&executable.functions, executable.main, scalars.collect(), &locate);
                (program, fixed_tensors(&weights), weights)
            }
            #[cfg(feature = "relax")]
            artifact::Program::Relax(artifact::Relax { executable: Some(executable), constants, .. }) => {
                (super::relax::lower(executable), fixed_tensors(constants), constants.clone())
            }
            artifact::Program::Graph { graph, weights: stored } => {
                let is_input: HashSet<_> = artifact.input_info().iter().map(|input| input.name()).collect();
                let (inputs, weights): (Vec<_>, Vec<_>) =
                    graph.arguments.iter().partition(|it| is_input.contains(&*it.name));
                let fixed = weights.iter().map(|&Argument { name, entry }| {
                    let entry = &graph.entries[*entry];
                    let data = match stored.get(name) {
                        Some(weight) => weight.bytes(),
                        None => {
                            let lookup =
                                library.kernel(LINKED_PARAMS).ok_or_else(|| missing(LINKED_PARAMS))?;
                            linked_weight(&library, lookup, name, entry)?
                        }
                    };
                    Ok(FixedTensor { dtype: entry.dtype, shape: entry.shape.clone(), data, gpu: None })
                });
                let main = graph::translate(graph, &inputs, &weights);
                input_locations.extend(main.param_devices.iter().copied().map(locate));
                weight_locations
                    .extend(weights.iter().map(|it| locate(graph::device_of(&graph.entries[it.entry]))));
                let program = lower::lower(&[main], 0, vec![None; weights.len()], &locate);
                (program, fixed.collect::<Result<Vec<_>>>()?, stored.values().cloned().collect())
            }
            _ => bail!(Unsupported, "the built-in VM cannot run a {} model", artifact.kind()),
        };

        input_locations.resize(artifact.input_info().len(), locate(0));
        weight_locations.resize(fixed.len(), locate(0));
        let mut placed_weights = Vec::new();
        let mut moved_weights = MovedWeights::new();
        if let Some(gpu) = &gpu {
            for (tensor, location) in fixed.iter_mut().zip(weight_locations) {
                let original = tensor.data;
                // SAFETY: the tensor points into one of `weights`, or into the library.
                let placed = Arc::new(unsafe { PlacedWeight::new(tensor, location, gpu)? });
                moved_weights.insert(original.addr(), (original.len(), placed.clone()));
                placed_weights.push(placed);
            }
            weights = Vec::new();
        }

        let uses = |callback| artifact.library().uses(callback);
        Ok(Self {
            observed_writes: ObservedWrites::new(program.unproven_parameters),
            appending_entry: appending_entry(artifact),
            program,
            kernels,
            gpu,
            input_locations,
            fixed,
            moved_weights,
            weight_bytes: artifact.weight_bytes(),
            uses_threads: calls_host
                || ["TVMBackendParallelLaunch", "TVMFuncCall", "TVMFFIFunctionCall"].into_iter().any(uses),
            uses_barrier: uses("TVMBackendParallelBarrier"),
            _weights: weights,
            _placed_weights: placed_weights,
            _library: library,
        })
    }
}

fn appending_entry(artifact: &Artifact) -> Option<u32> {
    let artifact::Program::Vm { executable, .. } = artifact.program() else { return None };
    executable.entry(artifact.signature().caches.function.as_ref()?).map(|function| function as u32)
}

fn fixed_tensors(weights: &[Weight]) -> Vec<FixedTensor> {
    weights
        .iter()
        .map(|it| FixedTensor { dtype: it.dtype, shape: it.shape.clone(), data: it.bytes(), gpu: None })
        .collect()
}

fn linked_weight(library: &KernelLibrary, lookup: Kernel, name: &str, entry: &Entry) -> Result<*const [u8]> {
    let mut id = TVMValue { v_int64: entry.storage };
    let mut id_code = kTVMArgInt;
    let mut found = TVMValue { v_int64: 0 };
    let mut found_code = kTVMNullptr;
    // SAFETY: the function takes one integer, and returns null or the address of that storage.
    let (status, start) = unsafe {
        (lookup(&mut id, &mut id_code, 1, &mut found, &mut found_code, ptr::null_mut()), found.v_handle)
    };
    let is_linked = status == 0 && found_code != kTVMNullptr && !start.is_null();
    ensure!(
        is_linked,
        InvalidModel,
        "weight {name:?} is missing: it is neither in the params nor in the library"
    );
    // The size is the graph's claim. A library does not record where one weight ends.
    let address = start.addr();
    let dtype = entry.dtype;
    let shape = &entry.shape;
    let fits = library.holds(address..address.saturating_add(entry.bytes));
    ensure!(
        fits && address.is_multiple_of(dtype.size()),
        InvalidModel,
        "weight {name:?}: the graph expects {dtype}{shape:?}, which the library's linked data cannot be"
    );
    Ok(ptr::slice_from_raw_parts(start.cast::<u8>(), entry.bytes))
}
