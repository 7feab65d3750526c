//! A model that is ready to run.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use super::outputs::Outputs;
use super::state::{Binding, State, find_feeding_output};
use crate::artifact::Artifact;
use crate::engine::{
    Device, Input, MemoryUsage, Profile, RunControl, RunOptions, Session, check_thread_count,
};
use crate::host::{Allocator, Budget};
use crate::runtime::Runtime;
use crate::value::{
    DType, Element, Error, ErrorKind, Key, Result, Selector, Tensor, TensorInfo, TensorView, bail,
    byte_count, default_output_name, ensure, error,
};

/// A model that is ready to run.
///
/// Inputs persist between runs. A rejected input changes nothing, and a failed run leaves the model
/// usable. Running takes `&mut self`; to run on several threads at once, give each a [`fork`](Self::fork).
pub struct Model {
    session: Box<dyn Session>,
    artifact: Artifact,
    inputs: Vec<Input>,
    state: State,
    budget: Arc<Budget>,
    /// `None` unless the last run succeeded.
    output_count: Option<usize>,
    /// Stand-ins for the outputs of a model that declares none.
    undeclared_outputs: Vec<TensorInfo>,
    runtime: Runtime,
    device: Device,
}

impl Model {
    pub(super) fn new(
        session: Box<dyn Session>,
        artifact: &Artifact,
        budget: Arc<Budget>,
        runtime: &Runtime,
        device: Device,
    ) -> Self {
        Self {
            session,
            artifact: artifact.clone(),
            inputs: artifact.input_info().iter().map(|_| Input::default()).collect(),
            state: State::default(),
            budget,
            output_count: None,
            undeclared_outputs: Vec::new(),
            runtime: runtime.clone(),
            device,
        }
    }

    /// Another model with the same options, its own buffers and threads, and no inputs set, apart
    /// from [state](Self::bind_state), which starts anew. On the built-in runtime it shares the
    /// weights and the code.
    ///
    /// # Errors
    /// If the system refuses the threads or the memory.
    pub fn fork(&self) -> Result<Self> {
        self.fork_on(None)
    }

    /// As [`fork`](Self::fork), with that many threads, the caller's included.
    ///
    /// # Errors
    /// Those of `fork`, and if `threads` is 0 or past the limit. Only the built-in runtime can choose.
    pub fn fork_with_threads(&self, threads: usize) -> Result<Self> {
        check_thread_count(threads)?;
        self.fork_on(Some(threads))
    }

    fn fork_on(&self, threads: Option<usize>) -> Result<Self> {
        let budget = Budget::new(self.budget.limit());
        let session = self.session.fork(threads, &budget)?;
        let mut fork = Self::new(session, &self.artifact, budget, &self.runtime, self.device);
        self.state.bindings().try_for_each(|binding| fork.bind(binding.clone()))?;
        Ok(fork)
    }

    /// What the model was loaded from, with its metadata.
    pub fn artifact(&self) -> &Artifact {
        &self.artifact
    }

    /// The declared inputs.
    #[inline]
    pub fn input_info(&self) -> &[TensorInfo] {
        &self.artifact.signature().inputs
    }

    /// The declared outputs. A VM model without metadata declares none: even their number is
    /// known only from a run.
    #[inline]
    pub fn output_info(&self) -> Option<&[TensorInfo]> {
        self.artifact.signature().outputs.as_deref()
    }

    /// One declared input.
    ///
    /// # Errors
    /// As for [`Artifact::input_info_of`].
    pub fn input_info_of(&self, key: impl Key) -> Result<&TensorInfo> {
        self.artifact.input_info_of(key)
    }

    /// One declared output.
    ///
    /// # Errors
    /// As for [`Artifact::output_info_of`].
    pub fn output_info_of(&self, key: impl Key) -> Result<&TensorInfo> {
        self.artifact.output_info_of(key)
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
        let tensor = self.input_info()[index]
            .check_form(T::DTYPE, shape)
            .and_then(|()| TensorView::new(shape, elements))
            .map_err(|error| self.about_input(index, error))?;
        self.store(index, tensor)
    }

    /// Copies a tensor of any dtype, such as another model's output, into an input.
    ///
    /// # Errors
    /// As for [`set_input`](Self::set_input).
    pub fn set_input_tensor<'t>(&mut self, key: impl Key, tensor: impl Into<TensorView<'t>>) -> Result<()> {
        let tensor = tensor.into();
        let index = self.check_input(key.selector(), tensor)?;
        self.store(index, tensor)
    }

    /// Copies several tensors into their inputs. If one of them is rejected, none is copied.
    ///
    /// # Errors
    /// As for [`set_input`](Self::set_input). If memory runs out, the earlier ones have been set.
    pub fn set_inputs<'t, K: Key, T: Into<TensorView<'t>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (K, T), IntoIter: Clone>,
    ) -> Result<()> {
        let mut inputs = inputs.into_iter();
        inputs
            .clone()
            .try_for_each(|(key, tensor)| self.check_input(key.selector(), tensor.into()).map(drop))?;
        inputs.try_for_each(|(key, tensor)| self.set_input_tensor(key, tensor))
    }

    /// Unsets the inputs, so that a run cannot use a stale one. [State](Self::bind_state) stays, and
    /// so do the buffers, until [`release_memory`](Self::release_memory).
    pub fn clear_inputs(&mut self) {
        let plain = self.inputs.iter_mut().enumerate().filter(|(index, _)| !self.state.feeds(*index));
        plain.for_each(|(_, input)| input.clear());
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
        let len = self.input_info()[index]
            .check_form(T::DTYPE, shape)
            .and_then(|()| byte_count(T::DTYPE, shape))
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
            .ok_or_else(|| error!(InputNotSet, "input {} has not been set", self.input_info()[index]))
    }

    /// Makes `output` of each run the `input` of the next, starting from `initial`, as a streaming
    /// model's state needs. A run that fails leaves all the state as it was.
    ///
    /// The input can still be read and set, to save a stream and resume it. Binding it again replaces
    /// its binding.
    ///
    /// ```
    /// # std::env::set_current_dir(dlr_testkit::fixtures())?;
    /// use dlr::{DType, Model, Tensor};
    ///
    /// let mut total = Model::load("add")?;
    /// total.bind_state("sum", "b", &Tensor::zeros(DType::F32, &[2, 3])?)?;
    /// total.set_input("a", &[2, 3], &[1.0_f32; 6])?;
    /// total.run()?;
    /// assert_eq!(total.run()?.slice::<f32>("sum")?, [2.0; 6]);
    /// total.reset_state()?;
    /// assert_eq!(total.run()?.slice::<f32>("sum")?, [1.0; 6]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such output or input, their declarations disagree, or the input does not take
    /// `initial`. What is not declared is checked in each run.
    pub fn bind_state<'t>(
        &mut self,
        output: impl Key,
        input: impl Key,
        initial: impl Into<TensorView<'t>>,
    ) -> Result<()> {
        let initial = initial.into();
        let input = self.check_input(input.selector(), initial)?;
        let output = find_feeding_output(output.selector(), self.output_info(), &self.input_info()[input])?;
        self.bind(Binding { output, input, initial: Arc::new(Tensor::try_copy(initial)?) })
    }

    /// Sets all the [state](Self::bind_state) back to its initial values, for a new stream.
    ///
    /// # Errors
    /// If memory runs out. The state is then unchanged.
    pub fn reset_state(&mut self) -> Result<()> {
        self.stage_initial_state()?;
        self.advance_state();
        Ok(())
    }

    /// Sets `inputs` and runs the model. Any other input keeps its value.
    ///
    /// ```
    /// # std::env::set_current_dir(dlr_testkit::fixtures())?;
    /// use dlr::{Model, TensorView};
    ///
    /// let mut model = Model::load("add")?;
    /// let outputs = model.run_on([
    ///     ("a", TensorView::new(&[2, 3], &[1.0_f32; 6])?),
    ///     ("b", TensorView::new(&[2, 3], &[2.0_f32; 6])?),
    /// ])?;
    /// assert_eq!(outputs.slice::<f32>("sum")?, [3.0; 6]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`set_inputs`](Self::set_inputs) and [`run`](Self::run).
    pub fn run_on<'t, K: Key, T: Into<TensorView<'t>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (K, T), IntoIter: Clone>,
    ) -> Result<Outputs<'_>> {
        self.set_inputs(inputs)?;
        self.run()
    }

    /// Runs the model on its current inputs.
    ///
    /// # Errors
    /// If an input has not been set, a kernel or the program fails, or memory runs out.
    pub fn run(&mut self) -> Result<Outputs<'_>> {
        self.execute(RunControl::default())?;
        self.last_outputs()
    }

    /// Runs the model until it is done, cancelled or out of time.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), [`Cancelled`](ErrorKind::Cancelled) and
    /// [`DeadlineExceeded`](ErrorKind::DeadlineExceeded). Only the built-in runtime can stop a run,
    /// so the others refuse such options.
    pub fn run_with(&mut self, options: &RunOptions) -> Result<Outputs<'_>> {
        self.execute(RunControl { interrupt: options.start(), calls: None })?;
        self.last_outputs()
    }

    /// Runs the model and times each kernel. The results are in [`last_outputs`](Self::last_outputs).
    ///
    /// # Errors
    /// Those of [`run`](Self::run). Only the built-in runtime can profile.
    pub fn profile(&mut self) -> Result<Profile> {
        let mut calls = Vec::new();
        let start = Instant::now();
        self.execute(RunControl { interrupt: None, calls: Some(&mut calls) })?;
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

    /// Frees the pool and the last outputs, as far as the runtime allows. The inputs that are set stay.
    pub fn release_memory(&mut self) {
        self.output_count = None;
        self.session.release_memory();
        self.state.release_memory();
        self.inputs.iter_mut().for_each(Input::release_if_clear);
    }

    #[inline]
    fn execute(&mut self, control: RunControl) -> Result<()> {
        self.compute(control)?;
        self.advance_state();
        Ok(())
    }

    /// A run, with its new state staged.
    pub(super) fn compute(&mut self, mut control: RunControl) -> Result<()> {
        self.output_count = None;
        let mut count = self.run_session(control.reborrow())?;
        if let Err(error) = self.stage_state(count) {
            self.make_room(error)?;
            control.calls.iter_mut().for_each(|calls| calls.clear());
            count = self.run_session(control)?;
            self.stage_state(count)?;
        }
        self.output_count = Some(count);
        Ok(())
    }

    /// Returns the number of outputs.
    #[inline]
    fn run_session(&mut self, control: RunControl) -> Result<usize> {
        (0..self.inputs.len()).try_for_each(|index| self.input(index).map(drop))?;
        let found = self.session.run(&self.inputs, control)?;
        match &self.artifact.signature().outputs {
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
        Ok(found)
    }

    #[inline]
    fn stage_state(&mut self, output_count: usize) -> Result<()> {
        let signature = self.artifact.signature();
        let names = signature.outputs.as_deref().unwrap_or(&self.undeclared_outputs);
        let mut stage = |session: &dyn Session| {
            self.state.stage(
                Some(Outputs::new(session, &names[..output_count])),
                &signature.inputs,
                &self.budget,
            )
        };
        stage(&*self.session).or_else(|_| {
            self.session.release_reserve();
            stage(&*self.session)
        })
    }

    pub(super) fn stage_initial_state(&mut self) -> Result<()> {
        let stage = |it: &mut Self| it.state.stage(None, &it.artifact.signature().inputs, &it.budget);
        stage(self).or_else(|error| self.make_room(error).and_then(|()| stage(self)))
    }

    /// What earlier runs left behind must not keep out state that fits the limit.
    #[cold]
    fn make_room(&mut self, error: Error) -> Result<()> {
        (error.kind() == ErrorKind::OutOfMemory).then(|| self.release_memory()).ok_or(error)
    }

    /// Only after new state has been staged.
    #[inline]
    pub(super) fn advance_state(&mut self) {
        self.state.commit(&mut self.inputs);
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    fn bind(&mut self, binding: Binding) -> Result<()> {
        self.store(binding.input, binding.initial.view())?;
        self.state.bind(binding);
        Ok(())
    }

    #[inline]
    fn find_input(&self, key: Selector) -> Result<usize> {
        self.artifact.signature().find_input(key)
    }

    #[inline]
    fn check_input(&self, key: Selector, tensor: TensorView) -> Result<usize> {
        let index = self.find_input(key)?;
        self.input_info()[index].check(tensor).map_err(|error| self.about_input(index, error))?;
        Ok(index)
    }

    fn about_input(&self, index: usize, error: Error) -> Error {
        error.within(format_args!("input {:?}", self.input_info()[index].name()))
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
            let kept = self
                .inputs
                .iter()
                .enumerate()
                .filter(|(other, input)| *other != index && input.view().is_some());
            let others: usize = kept.map(|(_, input)| input.capacity()).sum();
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
