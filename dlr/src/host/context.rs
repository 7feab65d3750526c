//! What a kernel can reach while it runs. Its callbacks carry no context, so they find it by thread.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::allocator::Allocator;
use super::budget::{Budget, Reservation};
use super::gpu::GpuSession;
use super::pool::{Block, Pool};
use super::thread_pool::ThreadPool;
use crate::format::device::Location;
use crate::value::{Error, Result, ensure, error};

/// Several tasks a thread even out cores that are unequal or interrupted.
const TASKS_PER_THREAD: usize = 4;
/// More workspaces than a task is likely to hold at once.
const USUAL_WORKSPACES: usize = 16;

/// One model's memory and threads.
pub(crate) struct Context {
    budget: Arc<Budget>,
    /// Tensors, and workspaces outside parallel tasks.
    memory: Workspaces,
    workers: Option<Workers>,
    failure: Failure,
}

struct Workers {
    threads: ThreadPool,
    /// Each lane's tasks have workspaces of their own, so that they never wait for each other.
    lanes: Vec<Mutex<Workspaces>>,
    uses_barrier: bool,
}

struct Workspaces {
    pool: Pool,
    /// A failing kernel does not return these.
    in_use: Vec<Block>,
    table_memory: Reservation,
}

// SAFETY: the blocks point into `pool`, which moves with them.
unsafe impl Send for Workspaces {}

/// The first error of a kernel's call, on whichever thread. Later ones only follow from it.
#[derive(Default)]
struct Failure(Mutex<Option<Error>>);

impl Context {
    pub fn new(kind: Allocator, budget: &Arc<Budget>, threads: usize, uses_barrier: bool) -> Self {
        let workers = (threads > 1).then(|| {
            let lanes = (0..threads).map(|_| Mutex::new(Workspaces::new(kind, budget))).collect();
            Workers { threads: ThreadPool::new(threads), lanes, uses_barrier }
        });
        let memory = Workspaces::new(kind, budget);
        Self { budget: Arc::clone(budget), memory, workers, failure: Failure::default() }
    }

    #[inline]
    pub fn pool(&mut self) -> &mut Pool {
        &mut self.memory.pool
    }

    pub fn pooled_bytes(&self) -> usize {
        let lanes = self.workers.iter().flat_map(|workers| &workers.lanes);
        self.memory.pool.pooled_bytes() + lanes.map(|lane| lock(lane).pool.pooled_bytes()).sum::<usize>()
    }

    /// Frees every block, and keeps the pools.
    #[inline]
    pub fn reset(&mut self) {
        self.memory.reset();
        self.lanes().for_each(Workspaces::reset);
        self.failure.take();
        self.workers.iter().for_each(|workers| workers.threads.end_run());
    }

    /// Frees every block, and the pools too.
    pub fn release(&mut self) {
        let budget = Arc::clone(&self.budget);
        self.memory.release(&budget);
        self.lanes().for_each(|lane| lane.release(&budget));
    }

    /// Frees the arenas that `finish_run` allocated for the next run.
    pub fn release_reserve(&mut self) {
        self.memory.pool.release_reserve();
        self.lanes().for_each(|lane| lane.pool.release_reserve());
    }

    /// Sizes the pools for another run like the successful one that just ended. The naive allocator
    /// frees its memory instead.
    #[inline]
    pub fn finish_run(&mut self) {
        self.workers.iter().for_each(|workers| workers.threads.end_run());
        self.memory.pool.finish_run(self.memory.pool.high_water());
        // Any lane may get any task next time.
        if let Some(most @ 1..) = self.lanes().map(|lane| lane.pool.high_water()).max() {
            for lane in self.lanes() {
                lane.pool.finish_run(most);
                // Without the room, the lane only allocates later.
                let _ = lane
                    .pool
                    .reserve(USUAL_WORKSPACES)
                    .and(lane.table_memory.reserve(&mut lane.in_use, USUAL_WORKSPACES));
            }
        }
    }

    /// Makes this context the thread's while `kernel` runs, and turns its status into a result.
    /// Unless it is `worth_threads`, its parallel loops run on this thread alone.
    #[inline(always)]
    pub fn call(&mut self, worth_threads: bool, kernel: impl FnOnce() -> i32) -> Result<()> {
        let workers = self.workers.as_mut().filter(|_| worth_threads);
        match Scope::new(&mut self.memory, workers, &self.failure).enter(|_| kernel()) {
            0 => Ok(()),
            status => Err(self.failure_with(status)),
        }
    }

    #[cold]
    fn failure_with(&mut self, status: i32) -> Error {
        self.failure.take().unwrap_or_else(|| error!(Execution, "it returned {status}"))
    }

    fn lanes(&mut self) -> impl Iterator<Item = &mut Workspaces> {
        let lanes = self.workers.as_mut().map_or(&mut [][..], |workers| &mut workers.lanes);
        lanes.iter_mut().map(|lane| lane.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Workspaces {
    fn new(kind: Allocator, budget: &Arc<Budget>) -> Self {
        Self { pool: Pool::new(kind, budget), in_use: Vec::new(), table_memory: Reservation::new(budget) }
    }

    #[inline]
    fn reset(&mut self) {
        self.in_use.clear();
        self.pool.reset();
    }

    fn release(&mut self, budget: &Arc<Budget>) {
        self.pool.release();
        self.in_use = Vec::new();
        self.table_memory = Reservation::new(budget);
    }
}

impl Failure {
    fn take(&mut self) -> Option<Error> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).take()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static CURRENT: Cell<*const Scope<'static>> = const { Cell::new(ptr::null()) };
}

/// The part of a context that one thread has, in one kernel or task.
pub(super) struct Scope<'a> {
    memory: RefCell<&'a mut Workspaces>,
    /// `None` in a task, so that a nested launch runs in place.
    workers: Option<RefCell<&'a mut Workers>>,
    failure: &'a Failure,
}

impl<'a> Scope<'a> {
    #[inline]
    fn new(memory: &'a mut Workspaces, workers: Option<&'a mut Workers>, failure: &'a Failure) -> Self {
        Self { memory: RefCell::new(memory), workers: workers.map(RefCell::new), failure }
    }

    #[inline(always)]
    fn enter<T>(&self, work: impl FnOnce(&Self) -> T) -> T {
        struct Restore(*const Scope<'static>);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        dlr_sys::os::commit_stack();
        let _restore = Restore(CURRENT.replace(ptr::from_ref(self).cast()));
        work(self)
    }

    /// `None` on a thread that is not running a kernel for us.
    #[inline]
    pub fn with_current<T>(work: impl FnOnce(&Scope<'_>) -> T) -> Option<T> {
        // SAFETY: the pointer is set only while `enter` borrows the scope, further up this thread's
        // stack, and `work` can keep nothing that has the scope's lifetime.
        unsafe { CURRENT.get().as_ref() }.map(work)
    }

    pub fn fail(&self, error: Error) {
        lock(&self.failure.0).get_or_insert(error);
    }

    #[inline]
    pub fn allocate_workspace(&self, len: usize, location: Location) -> Result<*mut u8> {
        let Workspaces { pool, in_use, table_memory } = &mut **self.memory.borrow_mut();
        table_memory.reserve(in_use, 1)?;
        let block = match location {
            Location::Host => pool.allocate_span(len)?,
            Location::Gpu => pool.allocate_on_gpu(len)?,
        };
        in_use.push(block);
        Ok(block.start)
    }

    #[inline]
    pub fn release_workspace(&self, start: *mut u8, location: Location) -> Result<()> {
        let Workspaces { pool, in_use, .. } = &mut **self.memory.borrow_mut();
        let index = in_use
            .iter()
            .rposition(|block| block.start == start && block.is_on_gpu() == (location == Location::Gpu));
        pool.free(in_use.swap_remove(
            index.ok_or_else(|| error!(Execution, "it freed a workspace that it did not hold"))?,
        ));
        Ok(())
    }

    /// Whether the session has a GPU. A parallel task has none.
    pub fn has_gpu(&self) -> bool {
        self.memory.borrow_mut().pool.gpu().is_some()
    }

    /// Lends `work` the session's GPU. `work` must not use this scope.
    pub fn with_gpu<T>(&self, work: impl FnOnce(&mut GpuSession) -> Result<T>) -> Result<T> {
        work(self.memory.borrow_mut().pool.needed_gpu()?)
    }

    /// Lends `work` that many words of arbitrary value.
    pub fn with_scratch(&self, words: usize, work: impl FnOnce(&mut [u64])) -> Result<()> {
        ensure!(words <= isize::MAX as usize / 8, OutOfMemory, "cannot allocate {words} words");
        let start = self.allocate_workspace(words * 8, Location::Host)?;
        // SAFETY: a block is aligned, initialised and nobody else's until it is taken back.
        work(unsafe { std::slice::from_raw_parts_mut(start.cast(), words) });
        self.release_workspace(start, Location::Host)
    }

    /// How many tasks a parallel loop should be split into.
    pub fn task_count(&self) -> usize {
        self.workers.as_ref().map_or(1, |workers| {
            let workers = workers.borrow();
            workers.threads.count() * if workers.uses_barrier { 1 } else { TASKS_PER_THREAD }
        })
    }

    /// Runs `body(scope, task)` for each of `task_count` tasks, and says whether all succeeded.
    #[inline]
    pub fn launch(&self, body: impl Fn(&Scope<'_>, usize) -> bool + Sync) -> bool {
        let Some(workers) = &self.workers else { return body(self, 0) };
        let tasks = self.task_count();
        let Workers { threads, lanes, .. } = &mut **workers.borrow_mut();
        let failure = self.failure;
        let lanes = &*lanes;
        let outcome = threads.run(tasks, &|lane, task| {
            Scope::new(&mut lock(&lanes[lane]), None, failure).enter(|scope| body(scope, task))
        });
        outcome.map_err(|error| self.fail(error)).unwrap_or(false)
    }
}
