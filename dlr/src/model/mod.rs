//! A loaded model: the same calls on every runtime.
#![forbid(unsafe_code)]

mod builder;
mod control;
mod inputs;
mod options;
mod outputs;
mod report;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub use builder::ModelBuilder;
pub(crate) use control::Interrupt;
pub use control::{CancelToken, RunOptions};
pub(crate) use inputs::Input;
pub use options::{Allocator, Device};
pub use outputs::{OutputIter, Outputs};
pub use report::{KernelCall, MemoryUsage, Profile};

use crate::artifact::Signature;
use crate::error::{bail, ensure, error};
use crate::host::Budget;
use crate::info::{Selector, default_output_name};
use crate::runtime::{Oversight, Session};
use crate::{
    Artifact, DType, Element, Error, ErrorKind, Key, Result, Runtime, TensorInfo, TensorView, tensor,
};

/// A model that is ready to run.
///
/// Inputs persist between runs. A rejected input changes nothing, and a failed run leaves the model
/// usable. Running takes `&mut self`; to run on several threads at once, give each a [`fork`](Self::fork).
pub struct Model {
    session: Box<dyn Session>,
    signature: Arc<Signature>,
    inputs: Vec<Input>,
    budget: Arc<Budget>,
    /// `None` unless the last run succeeded.
    output_count: Option<usize>,
    /// Stand-ins for the outputs of a model that declares none.
    undeclared_outputs: Vec<TensorInfo>,
    runtime: Runtime,
    device: Device,
}

impl Model {
    /// Opens a folder, an archive or a single library, and loads it on the built-in runtime.
    /// This runs native code from the model's library.
    ///
    /// # Errors
    /// Those of [`Artifact::open`] and [`ModelBuilder::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().load(&Artifact::open(path)?)
    }

    /// Starts a load with options.
    pub fn builder() -> ModelBuilder {
        ModelBuilder::new()
    }

    fn new(
        session: Box<dyn Session>,
        signature: Arc<Signature>,
        budget: Arc<Budget>,
        runtime: Runtime,
        device: Device,
    ) -> Self {
        let inputs = signature.inputs.iter().map(|_| Input::default()).collect();
        Self {
            session,
            signature,
            inputs,
            budget,
            output_count: None,
            undeclared_outputs: Vec::new(),
            runtime,
            device,
        }
    }

    /// Another model with the same options, its own buffers and threads, and no inputs set. On the
    /// built-in runtime it shares the weights and the code.
    ///
    /// # Errors
    /// If the system refuses the threads or the memory.
    pub fn fork(&self) -> Result<Self> {
        let budget = Budget::new(self.budget.limit());
        let session = self.session.fork(&budget)?;
        Ok(Self::new(session, Arc::clone(&self.signature), budget, self.runtime.clone(), self.device))
    }

    /// The declared inputs.
    pub fn input_info(&self) -> &[TensorInfo] {
        &self.signature.inputs
    }

    /// The declared outputs. A VM model without metadata declares none: even their number is
    /// known only from a run.
    pub fn output_info(&self) -> Option<&[TensorInfo]> {
        self.signature.outputs.as_deref()
    }

    /// The runtime that the model was loaded on.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The device that the model computes on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The allocator that is in effect, or `None` if the runtime cannot tell.
    pub fn allocator(&self) -> Option<Allocator> {
        self.session.allocator()
    }

    /// How many threads compute, the caller's included, or `None` if the runtime cannot tell.
    pub fn threads(&self) -> Option<usize> {
        self.session.threads()
    }

    /// The model's memory figures, or `None` if the runtime cannot tell.
    pub fn memory(&self) -> Option<MemoryUsage> {
        self.session.memory()
    }

    /// Copies `elements`, in row-major order, into an input.
    ///
    /// # Errors
    /// If there is no such input, the dtype, the rank or a fixed dimension is not the declared one,
    /// the shape does not hold exactly that many elements, or memory runs out.
    pub fn set_input<T: Element>(&mut self, key: impl Key, shape: &[usize], elements: &[T]) -> Result<()> {
        let index = self.find_input(key.selector())?;
        let tensor = inputs::check(&self.signature.inputs[index], T::DTYPE, shape)
            .and_then(|()| TensorView::new(shape, elements))
            .map_err(|error| self.about_input(index, error))?;
        self.store(index, tensor)
    }

    /// Copies a tensor of any dtype, such as another model's output, into an input.
    ///
    /// # Errors
    /// As for [`set_input`](Self::set_input).
    pub fn set_input_tensor<'t>(&mut self, key: impl Key, tensor: impl Into<TensorView<'t>>) -> Result<()> {
        let (index, tensor) = (self.find_input(key.selector())?, tensor.into());
        inputs::check(&self.signature.inputs[index], tensor.dtype(), tensor.shape())
            .and_then(|()| {
                if tensor.dtype() == DType::Bool { tensor.as_slice::<bool>().map(drop) } else { Ok(()) }
            })
            .map_err(|error| self.about_input(index, error))?;
        self.store(index, tensor)
    }

    /// An input's own buffer, to be filled in place. The input counts as set. It holds its previous
    /// value if that had the same dtype and shape, and otherwise zeros.
    ///
    /// The buffer cannot be written while the model runs:
    ///
    /// ```compile_fail,E0499
    /// # fn demo(mut model: dlr::Model) -> dlr::Result<()> {
    /// let pixels = model.input_mut::<u8>(0, &[4])?;
    /// model.run()?;
    /// pixels[0] = 1;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`set_input`](Self::set_input).
    pub fn input_mut<T: Element>(&mut self, key: impl Key, shape: &[usize]) -> Result<&mut [T]> {
        let index = self.find_input(key.selector())?;
        let len = inputs::check(&self.signature.inputs[index], T::DTYPE, shape)
            .and_then(|()| tensor::byte_count(T::DTYPE, shape))
            .map_err(|error| self.about_input(index, error))?;
        if !self.inputs[index].view().is_some_and(|old| old.dtype() == T::DTYPE && old.shape() == shape) {
            self.prepare(index, T::DTYPE, shape, len)?.fill(0);
        }
        T::from_bytes_mut(self.inputs[index].bytes_mut())
            .ok_or_else(|| error!(Execution, "a kernel has overwritten input {index} with invalid values"))
    }

    /// An input's current value.
    ///
    /// # Errors
    /// If there is no such input, or it has not been set.
    pub fn input(&self, key: impl Key) -> Result<TensorView<'_>> {
        let index = self.find_input(key.selector())?;
        self.inputs[index]
            .view()
            .ok_or_else(|| error!(InputNotSet, "input {} has not been set", self.signature.inputs[index]))
    }

    /// Runs the model on its current inputs.
    ///
    /// # Errors
    /// If an input has not been set, a kernel or the program fails, or memory runs out.
    pub fn run(&mut self) -> Result<Outputs<'_>> {
        self.execute(Oversight::default())?;
        self.last_outputs()
    }

    /// Runs the model until it is done, cancelled or out of time.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), [`Cancelled`](ErrorKind::Cancelled) and
    /// [`DeadlineExceeded`](ErrorKind::DeadlineExceeded). Only the built-in runtime can stop a run,
    /// so the others refuse such options.
    pub fn run_with(&mut self, options: &RunOptions) -> Result<Outputs<'_>> {
        self.execute(Oversight { interrupt: options.start(), calls: None })?;
        self.last_outputs()
    }

    /// Runs the model and times each kernel. The results are in [`last_outputs`](Self::last_outputs).
    ///
    /// # Errors
    /// Those of [`run`](Self::run). Only the built-in runtime can profile.
    pub fn profile(&mut self) -> Result<Profile> {
        let (mut calls, start) = (Vec::new(), Instant::now());
        self.execute(Oversight { interrupt: None, calls: Some(&mut calls) })?;
        Ok(Profile { total: start.elapsed(), calls })
    }

    /// The results of the last run. Setting an input does not change them, though it releases them
    /// if it could not otherwise fit the memory limit.
    ///
    /// # Errors
    /// If the model has not run, its last run failed, or its memory has been released since.
    pub fn last_outputs(&self) -> Result<Outputs<'_>> {
        let Some(count) = self.output_count else {
            bail!(
                NotRun,
                "there are no outputs: the model has not run, or its last run failed or was released"
            );
        };
        Ok(Outputs::new(&*self.session, &self.output_info().unwrap_or(&self.undeclared_outputs)[..count]))
    }

    /// Frees the pool and the last outputs, as far as the runtime allows. The inputs stay.
    pub fn release_memory(&mut self) {
        self.output_count = None;
        self.session.release_memory();
    }

    fn execute(&mut self, oversight: Oversight) -> Result<()> {
        self.output_count = None;
        (0..self.inputs.len()).try_for_each(|index| self.input(index).map(drop))?;
        let found = self.session.run(&self.inputs, oversight)?;
        match &self.signature.outputs {
            Some(declared) => {
                let expected = declared.len();
                ensure!(
                    found == expected,
                    InvalidModel,
                    "the metadata lists {expected} outputs, but the model returned {found}"
                );
            }
            None => {
                let more = self.undeclared_outputs.len()..found;
                self.undeclared_outputs
                    .extend(more.map(|index| TensorInfo::new(default_output_name(index), None, None)));
            }
        }
        self.output_count = Some(found);
        Ok(())
    }

    #[inline]
    fn find_input(&self, key: Selector) -> Result<usize> {
        key.find("input", &self.signature.inputs).map_err(|error| match key {
            Selector::Name(name) if self.signature.weights.iter().any(|weight| weight == name) => {
                error!(
                    NotFound,
                    "{name:?} is a weight; to make it an input, list it in the metadata's Model.Inputs"
                )
            }
            _ => error,
        })
    }

    fn about_input(&self, index: usize, error: Error) -> Error {
        error.within(format_args!("input {:?}", self.signature.inputs[index].name()))
    }

    #[inline]
    fn store(&mut self, index: usize, tensor: TensorView) -> Result<()> {
        let bytes = tensor.as_bytes();
        self.prepare(index, tensor.dtype(), tensor.shape(), bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn prepare(&mut self, index: usize, dtype: DType, shape: &[usize], len: usize) -> Result<&mut [u8]> {
        if let Err(error) = self.inputs[index].prepare(dtype, shape, len, &self.budget) {
            // What earlier runs left behind must not keep out an input that fits the limit.
            let others =
                self.inputs.iter().map(Input::capacity).sum::<usize>() - self.inputs[index].capacity();
            let fits = self.budget.limit().is_some_and(|limit| others.saturating_add(len) <= limit);
            if error.kind() != ErrorKind::OutOfMemory || !fits {
                return Err(self.about_input(index, error));
            }
            self.release_memory();
            self.inputs[index]
                .prepare(dtype, shape, len, &self.budget)
                .map_err(|error| self.about_input(index, error))?;
        }
        Ok(self.inputs[index].bytes_mut())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("runtime", &self.runtime)
            .field("inputs", &self.input_info())
            .field("outputs", &self.output_info())
            .finish_non_exhaustive()
    }
}
