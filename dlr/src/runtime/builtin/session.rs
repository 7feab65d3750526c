//! One model on the built-in runtime: the owner of everything that the machine points at.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use super::heap::Heap;
use super::machine::{Machine, Stack};
use super::module::Module;
use super::replay::{Replay, Step};
use super::results::Results;
use crate::artifact::MovedWeights;
use crate::engine::{Input, Interrupt, MemoryUsage, RunControl, Session};
use crate::format::device::Location;
use crate::host::{Allocator, Budget, Context, ExitDelay, GpuSession};
use crate::value::{ErrorKind, Result, TensorView};

pub(super) struct VmSession {
    heap: Heap,
    stack: Stack,
    results: Results,
    replay: Replay,
    context: Context,
    allocator: Allocator,
    threads: usize,
    budget: Arc<Budget>,
    /// Whether earlier runs may have left memory behind.
    has_run: bool,
    /// Last, so that the threads are gone before the kernels are.
    module: Arc<Module>,
}

// SAFETY: every pointer that is still followed after a run leads into `heap`, `context` or `module`, which
// move with the session. Through a shared reference, they are only read, and the GPU's
// stream is not used.
unsafe impl Send for VmSession {}
// SAFETY: as for `Send`.
unsafe impl Sync for VmSession {}

impl VmSession {
    pub fn new(
        module: Arc<Module>,
        allocator: Allocator,
        threads: usize,
        budget: &Arc<Budget>,
    ) -> Result<Self> {
        let pool_threads = if module.uses_threads { threads } else { 1 };
        let mut context = Context::new(allocator, budget, pool_threads, module.uses_barrier);
        if let Some(program) = &module.gpu {
            context.pool().attach(GpuSession::new(program, budget)?);
        }
        Ok(Self {
            // SAFETY: the session keeps the module, which owns that data.
            heap: unsafe { Heap::new(&module.fixed, &module.program, budget)? },
            stack: Stack::new(budget),
            results: Results::new(budget),
            replay: Replay::new(budget),
            context,
            allocator,
            threads,
            budget: Arc::clone(budget),
            has_run: false,
            module,
        })
    }

    #[inline]
    fn reset(&mut self) {
        self.replay.invalidate();
        self.results.reset();
        self.stack.reset();
        self.heap.reset();
        self.context.reset();
    }

    #[inline]
    fn attempt(&mut self, inputs: &[Input], control: &mut RunControl) -> Result<usize> {
        if self.module.gpu.is_some() {
            return self.attempt_on_gpu(inputs, control);
        }
        self.reset();
        let Self { heap, stack, results, context, module, .. } = self;
        for input in inputs.iter().filter_map(Input::view) {
            // SAFETY: the inputs are borrowed for the whole run, and `collect` copies any that are returned.
            stack.push(unsafe { heap.borrow(input, module.program.bool_type)? })?;
        }
        let result = Machine { module, heap, stack, context, control }.run()?;
        // SAFETY: there is no GPU.
        let count = unsafe { results.collect(result, heap, context.pool())? };
        self.finish_run().map(|()| count)
    }

    /// Leaves no work queued, even if the run fails.
    #[inline(never)]
    fn attempt_on_gpu(&mut self, inputs: &[Input], control: &mut RunControl) -> Result<usize> {
        let _delay = ExitDelay::begin();
        self.queue_and_wait(inputs, control).inspect_err(|_| self.reset())
    }

    /// Queues the uploads of the inputs, the kernels and the downloads of the outputs, and then waits. After
    /// a failure, the reset waits.
    fn queue_and_wait(&mut self, inputs: &[Input], control: &mut RunControl) -> Result<usize> {
        let started = Instant::now();
        self.context.pool().needed_gpu()?.begin_run()?;
        let may_replay =
            self.allocator == Allocator::Pooled && !self.module.input_locations.contains(&Location::Host);
        let step = if may_replay { self.replay.choose(inputs, control)? } else { Step::Interpret };
        // SAFETY: the wait follows at once.
        let count = unsafe {
            match step {
                Step::Replay => self.queue_replay(inputs, control)?,
                _ => self.queue_program(inputs, control, step == Step::Record)?,
            }
        };
        self.context.pool().needed_gpu()?.wait()?;
        // Recording takes time that a replay does not.
        if step != Step::Record {
            self.replay.last_duration = started.elapsed();
        }
        control.interrupt.iter().try_for_each(Interrupt::check)?;
        self.finish_run().map(|()| count)
    }

    /// Interprets the program, and returns the number of outputs.
    ///
    /// # Safety
    /// The GPU must be waited for before the inputs change or the heap is used again, even if this fails.
    unsafe fn queue_program(
        &mut self,
        inputs: &[Input],
        control: &mut RunControl,
        records: bool,
    ) -> Result<usize> {
        self.reset();
        let Self { heap, stack, results, replay, context, module, .. } = self;
        let gpu = context.pool().needed_gpu()?;
        for (index, (input, location)) in inputs.iter().zip(&module.input_locations).enumerate() {
            let Some(view) = input.view() else { continue };
            // SAFETY: the inputs are borrowed for the whole run, which ends with a wait, and `collect` copies
            // any that are returned. The GPU's copy of one is kept until the next run.
            unsafe {
                let value = heap.borrow(view, module.program.bool_type)?;
                if *location == Location::Gpu {
                    let copy = gpu.input(index, view.as_bytes(), input.version())?;
                    heap.place_on_gpu(value, gpu.device(), copy);
                }
                stack.push(value)?;
            }
        }
        if records {
            gpu.start_recording();
        }
        let result = Machine { module, heap, stack, context, control }.run()?;
        let is_recorded = records && context.pool().needed_gpu()?.finish_recording();
        // SAFETY: passed on to the caller.
        let count = unsafe { results.collect(result, heap, context.pool())? };
        if records {
            replay.finish_recording(is_recorded && results.are_all_from_the_gpu(heap));
        }
        Ok(count)
    }

    /// Repeats the recorded run on new inputs. Its values are still on the heap, and get the new outputs.
    ///
    /// # Safety
    /// As for [`queue_program`](Self::queue_program). The step must have been chosen for these inputs.
    unsafe fn queue_replay(&mut self, inputs: &[Input], control: &RunControl) -> Result<usize> {
        control.interrupt.iter().try_for_each(Interrupt::check)?;
        let gpu = self.context.pool().needed_gpu()?;
        // SAFETY: a reset would have ended the recording, and the inputs have the recorded shapes. The rest
        // is passed on to the caller.
        unsafe {
            for (index, input) in inputs.iter().enumerate() {
                let Some(view) = input.view() else { continue };
                gpu.input(index, view.as_bytes(), input.version())?;
            }
            gpu.replay()?;
            self.results.download_again(&mut self.heap, self.context.pool())
        }
    }

    #[inline]
    fn finish_run(&mut self) -> Result<()> {
        let Self { heap, results, context, .. } = self;
        if self.allocator == Allocator::Naive {
            results.keep(heap, context.pool())?;
        }
        context.finish_run();
        Ok(())
    }
}

impl Session for VmSession {
    fn run(&mut self, inputs: &[Input], mut control: RunControl) -> Result<usize> {
        loop {
            let had_run = std::mem::replace(&mut self.has_run, true);
            let error = match self.attempt(inputs, &mut control) {
                Ok(count) => return Ok(count),
                Err(error) => error,
            };
            self.reset();
            if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::LimitExceeded) {
                self.release_memory();
            }
            // A pool that was sized for other shapes must not fail a run that fits without it.
            if error.kind() != ErrorKind::OutOfMemory || !had_run {
                return Err(error);
            }
            control.calls.iter_mut().for_each(|calls| calls.clear());
        }
    }

    fn output(&self, index: usize) -> TensorView<'_> {
        self.results.get(index, &self.heap)
    }

    fn fork(&self, threads: Option<usize>, budget: &Arc<Budget>) -> Result<Box<dyn Session>> {
        let threads = threads.unwrap_or(self.threads);
        Ok(Box::new(Self::new(Arc::clone(&self.module), self.allocator, threads, budget)?))
    }

    fn can_append(&self) -> bool {
        self.module.gpu.is_none()
    }

    fn release_memory(&mut self) {
        self.results = Results::new(&self.budget);
        self.replay = Replay::new(&self.budget);
        self.stack = Stack::new(&self.budget);
        self.heap.release_tables(&self.budget);
        self.context.release();
        self.has_run = false;
    }

    fn release_reserve(&mut self) {
        self.context.release_reserve();
    }

    fn moved_weights(&self) -> Option<&MovedWeights> {
        Some(&self.module.moved_weights).filter(|moved| !moved.is_empty())
    }

    fn allocator(&self) -> Option<Allocator> {
        Some(self.allocator)
    }

    fn threads(&self) -> Option<usize> {
        Some(self.threads)
    }

    fn memory(&self) -> Option<MemoryUsage> {
        let weights = self.module.weight_bytes;
        let pooled = self.context.pooled_bytes();
        let budget = &self.budget;
        Some(MemoryUsage {
            weights,
            pooled,
            held: budget.held(),
            peak: budget.peak(),
            allocations: budget.allocations(),
        })
    }
}
