//! One forest on the built-in runtime: its memory, and the threads that share its rows.
#![forbid(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use zerocopy::FromBytes;

use super::forest::Forest;
use crate::engine::{Input, Interrupt, KernelCall, MemoryUsage, RunControl, Session};
use crate::host::{Allocation, Allocator, Budget, ThreadPool};
use crate::value::{DType, Result, TensorView, bail, byte_count, ensure, error};

/// Rows are shared among threads once their number, times the library's size in bytes, reaches this. That is
/// a few microseconds of work in a forest of usual depth, and less would not repay waking a thread.
const WORK_FOR_THREADS: usize = 1 << 20;
/// Several tasks a thread even out rows and cores that are unequal.
const TASKS_PER_THREAD: usize = 16;
/// How many rows a thread predicts between two looks at the deadline and the token.
const ROWS_BETWEEN_CHECKS: usize = 32;

pub(in crate::runtime::builtin) struct ForestSession {
    forest: Arc<Forest>,
    threads: ThreadPool,
    /// One for each lane of the pool that a run has needed.
    workspaces: Vec<Mutex<Allocation>>,
    /// The last run's results, in its first `output_bytes`.
    output: Option<Allocation>,
    output_bytes: usize,
    output_shape: [usize; 2],
    allocator: Allocator,
    budget: Arc<Budget>,
}

/// Some consecutive rows of the input, and the room for their results.
struct Rows<'a> {
    input: &'a [f32],
    columns: usize,
    output: &'a mut [f32],
}

impl ForestSession {
    pub fn new(forest: Arc<Forest>, allocator: Allocator, threads: usize, budget: &Arc<Budget>) -> Self {
        Self {
            forest,
            threads: ThreadPool::new(threads),
            workspaces: Vec::new(),
            output: None,
            output_bytes: 0,
            output_shape: [0; 2],
            allocator,
            budget: Arc::clone(budget),
        }
    }

    fn predict(&mut self, input: TensorView, interrupt: Option<Interrupt>) -> Result<()> {
        let &[rows, columns] = input.shape() else {
            bail!(ShapeMismatch, "input \"data\": expected rank 2, found shape {:?}", input.shape());
        };
        let features = self.forest.features;
        ensure!(
            columns <= features,
            ShapeMismatch,
            "input \"data\": expected at most {features} columns, one for each of the model's features, found {columns}"
        );
        let is_shared = rows > 1 && rows.saturating_mul(self.forest.library_bytes) >= WORK_FOR_THREADS;
        let lanes = if is_shared { self.threads.count() } else { 1 };
        self.output_shape = [rows, self.forest.result_columns];
        self.output_bytes = byte_count(DType::F32, &self.output_shape)?;
        // Memory that was sized for other shapes must not fail a run that fits without it.
        self.allocate(lanes).or_else(|_| {
            self.release_memory();
            self.allocate(lanes)
        })?;

        let Self { forest, threads, workspaces, output, output_bytes, .. } = self;
        let output = &mut output.as_mut().expect("it has been allocated")[..*output_bytes];
        let output = <[f32]>::mut_from_bytes(output).expect("an allocation is aligned");
        let all = Rows { input: input.as_slice()?, columns, output };
        if lanes == 1 {
            let workspace = workspaces[0].get_mut().unwrap_or_else(PoisonError::into_inner);
            return all.predict(forest, workspace, interrupt);
        }
        let rows_per_task = rows.div_ceil(lanes * TASKS_PER_THREAD);
        let shares = Mutex::new(all.chunks(forest, rows_per_task));
        let failure = OnceLock::new();
        let succeeded = threads.run(rows.div_ceil(rows_per_task), &|lane, _| {
            let Some(share) = lock(&shares).next() else { return false };
            let outcome = share.predict(forest, &mut lock(&workspaces[lane]), interrupt);
            outcome.map_err(|error| failure.set(error)).is_ok()
        });
        threads.end_run();
        match succeeded? {
            true => Ok(()),
            false => {
                Err(failure.into_inner().unwrap_or_else(|| error!(Execution, "a thread of the pool failed")))
            }
        }
    }

    /// Makes room for the output, and a workspace for each of that many lanes.
    fn allocate(&mut self, lanes: usize) -> Result<()> {
        let len = self.output_bytes;
        match &mut self.output {
            Some(output) if output.len() == len => {}
            Some(output) if output.len() > len && self.allocator == Allocator::Pooled => {}
            Some(output) => output.resize(len)?,
            None => self.output = Some(self.budget.allocate(len)?),
        }
        while self.workspaces.len() < lanes {
            let mut workspace = self.budget.allocate_transient(self.forest.workspace_bytes)?;
            Forest::prepare_workspace(&mut workspace);
            self.workspaces.push(Mutex::new(workspace));
        }
        Ok(())
    }
}

impl<'a> Rows<'a> {
    /// Divides the rows into runs of `len`, of which the last may be shorter.
    fn chunks(self, forest: &Forest, len: usize) -> impl Iterator<Item = Rows<'a>> + use<'a> {
        let Self { input, columns, output } = self;
        // The output is what is divided, since the input may have no columns.
        let outputs = output.chunks_mut(len * forest.result_columns).enumerate();
        outputs.map(move |(index, output)| Rows { input: &input[index * len * columns..], columns, output })
    }

    fn predict(self, forest: &Forest, workspace: &mut [u8], interrupt: Option<Interrupt>) -> Result<()> {
        for Rows { input, columns, output } in self.chunks(forest, ROWS_BETWEEN_CHECKS) {
            interrupt.iter().try_for_each(Interrupt::check)?;
            forest.predict(workspace, input, columns, output);
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session for ForestSession {
    fn run(&mut self, inputs: &[Input], control: RunControl) -> Result<usize> {
        let started = control.calls.is_some().then(Instant::now);
        control.interrupt.iter().try_for_each(Interrupt::check)?;
        let input = inputs.first().and_then(Input::view);
        let input = input.ok_or_else(|| error!(InputNotSet, "input \"data\" has not been set"))?;
        let outcome = self.predict(input, control.interrupt);
        if self.allocator == Allocator::Naive {
            self.workspaces.clear();
        }
        outcome?;
        if let Some((calls, started)) = control.calls.zip(started) {
            let name = Arc::clone(&self.forest.function_name);
            calls.push(KernelCall { name, start: Duration::ZERO, duration: started.elapsed() });
        }
        Ok(1)
    }

    fn output(&self, _: usize) -> TensorView<'_> {
        let output = self.output.as_ref().expect("a run has succeeded");
        TensorView::checked(DType::F32, &self.output_shape, &output[..self.output_bytes])
    }

    fn fork(&self, threads: Option<usize>, budget: &Arc<Budget>) -> Result<Box<dyn Session>> {
        let threads = threads.unwrap_or(self.threads.count());
        Ok(Box::new(Self::new(Arc::clone(&self.forest), self.allocator, threads, budget)))
    }

    fn release_memory(&mut self) {
        self.output = None;
        self.workspaces.clear();
    }

    fn release_reserve(&mut self) {
        self.workspaces.clear();
    }

    fn allocator(&self) -> Option<Allocator> {
        Some(self.allocator)
    }

    fn threads(&self) -> Option<usize> {
        Some(self.threads.count())
    }

    fn memory(&self) -> Option<MemoryUsage> {
        let output = self.output.as_ref().map_or(0, |output| output.len());
        let pooled = match self.allocator {
            Allocator::Pooled => output + self.workspaces.len() * self.forest.workspace_bytes,
            Allocator::Naive => 0,
        };
        let budget = &self.budget;
        Some(MemoryUsage {
            weights: 0,
            pooled,
            held: budget.held(),
            peak: budget.peak(),
            allocations: budget.allocations(),
        })
    }
}
