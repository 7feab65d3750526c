//! The threads of one model.
//!
//! Each thread has a lane of tasks, and takes from the other lanes when its own is empty. The caller
//! is lane 0, so it never waits for a worker that is asleep or descheduled and has taken nothing.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::spin::wait_until;
use crate::value::{Error, Result};

/// How long an idle worker stays awake in a run, where the next launch is a serial kernel away.
const PATIENCE_IN_A_RUN: Duration = Duration::from_millis(3);
/// And between runs, which is enough to bridge those that come back to back.
const PATIENCE_BETWEEN_RUNS: Duration = Duration::from_micros(200);

/// Runs one task on one lane, and says whether it succeeded.
type Body<'a> = dyn Fn(usize, usize) -> bool + Sync + 'a;

pub(super) struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

struct Shared {
    /// Written only while no task is unfinished, and read only by a thread that holds one.
    job: UnsafeCell<Job>,
    lanes: Box<[CachePadded<Lane>]>,
    unfinished: CachePadded<AtomicUsize>,
    /// Changes whenever there is something new for the workers.
    epoch: CachePadded<AtomicUsize>,
    failed: AtomicBool,
    in_a_run: AtomicBool,
    is_stopping: AtomicBool,
}

// SAFETY: `job` is guarded as described, and the body that it points at is `Sync`.
unsafe impl Sync for Shared {}
// SAFETY: as for `Sync`.
unsafe impl Send for Shared {}

#[derive(Default)]
struct Lane {
    unclaimed: AtomicUsize,
    asleep: AtomicBool,
}

#[derive(Clone, Copy)]
struct Job {
    body: *const Body<'static>,
    tasks: usize,
}

impl ThreadPool {
    /// `threads` counts the caller.
    pub fn new(threads: usize) -> Result<Self> {
        let shared = Arc::new(Shared {
            job: UnsafeCell::new(Job { body: &|_, _| true, tasks: 0 }),
            lanes: (0..threads).map(|_| CachePadded::default()).collect(),
            unfinished: CachePadded::default(),
            epoch: CachePadded::default(),
            failed: AtomicBool::new(false),
            in_a_run: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
        });
        let mut pool = Self { shared, workers: Vec::new() };
        for lane in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let worker =
                thread::Builder::new().name(format!("dlr-worker-{lane}")).spawn(move || shared.serve(lane));
            pool.workers.push(worker.map_err(|cause| Error::io(cause).within("cannot start a thread"))?);
        }
        // A thread allocates as it starts, which must not spill into a run.
        pool.shared.lanes[1..].iter().for_each(|lane| wait_until(|| lane.asleep.load(Relaxed)));
        Ok(pool)
    }

    /// How many threads work, the caller included.
    pub fn count(&self) -> usize {
        self.shared.lanes.len()
    }

    #[inline]
    pub fn end_run(&self) {
        if self.shared.in_a_run.load(Relaxed) {
            self.shared.in_a_run.store(false, Relaxed);
        }
    }

    /// Calls `body(lane, task)` once for each task, and says whether all succeeded. No lane runs two
    /// at once. With no more tasks than threads, a task may wait for the others.
    pub fn run(&mut self, tasks: usize, body: &Body<'_>) -> bool {
        let shared = &*self.shared;
        // SAFETY: every task of the last job has finished, so nobody reads `job`. The body is called
        // only while a task is unfinished, and this function neither returns nor unwinds before then.
        unsafe {
            *shared.job.get() = Job { body: std::mem::transmute::<&Body<'_>, &Body<'static>>(body), tasks }
        };
        shared.failed.store(false, Relaxed);
        shared.in_a_run.store(true, Relaxed);
        shared.unfinished.store(tasks, Relaxed);
        for (index, lane) in shared.lanes.iter().enumerate() {
            lane.unclaimed
                .store(shared.first_task(index + 1, tasks) - shared.first_task(index, tasks), Release);
        }
        self.wake();
        shared.work(0);
        wait_until(|| shared.unfinished.load(Acquire) == 0);
        !shared.failed.load(Relaxed)
    }

    fn wake(&self) {
        // With a worker's two steps in `sleep`, all four sequentially consistent: either it sees
        // the new epoch, or it is seen to be asleep.
        self.shared.epoch.fetch_add(1, SeqCst);
        for (worker, lane) in self.workers.iter().zip(&self.shared.lanes[1..]) {
            if lane.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        self.wake();
        for worker in self.workers.drain(..) {
            // Tasks cannot unwind into a worker, so there is no panic to pass on.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn first_task(&self, lane: usize, tasks: usize) -> usize {
        (tasks.div_ceil(self.lanes.len()) * lane).min(tasks)
    }

    fn serve(&self, lane: usize) {
        let mut seen = 0;
        self.sleep(lane, seen);
        loop {
            seen = self.epoch.load(Acquire);
            if self.is_stopping.load(Relaxed) {
                return;
            }
            self.work(lane);
            let idle_since = Instant::now();
            let patience =
                || if self.in_a_run.load(Relaxed) { PATIENCE_IN_A_RUN } else { PATIENCE_BETWEEN_RUNS };
            let is_stale = || self.epoch.load(Relaxed) == seen;
            wait_until(|| !is_stale() || idle_since.elapsed() > patience());
            if is_stale() {
                self.sleep(lane, seen);
            }
        }
    }

    fn sleep(&self, lane: usize, seen: usize) {
        let asleep = &self.lanes[lane].asleep;
        asleep.store(true, SeqCst);
        while self.epoch.load(SeqCst) == seen {
            thread::park();
        }
        asleep.store(false, Relaxed);
    }

    fn work(&self, own: usize) {
        for lane in (own..self.lanes.len()).chain(0..own) {
            let unclaimed = &self.lanes[lane].unclaimed;
            while let Ok(left) = unclaimed.fetch_update(Acquire, Relaxed, |left| left.checked_sub(1)) {
                // SAFETY: the claim acquired the job, and keeps it in place until the task is counted
                // as finished below.
                let (body, tasks) = unsafe { (&*(*self.job.get()).body, (*self.job.get()).tasks) };
                let task = self.first_task(lane + 1, tasks) - left;
                if !panic::catch_unwind(AssertUnwindSafe(|| body(own, task))).unwrap_or(false) {
                    self.failed.store(true, Relaxed);
                }
                self.unfinished.fetch_sub(1, Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::barrier::Barrier;

    /// Everything that crosses threads here is relaxed, so only the hand-off can order it.
    #[test]
    fn every_task_runs_once_and_sees_and_shows_all_writes() {
        let mut random = fastrand::Rng::with_seed(7);
        for threads in [1, 2, 3, 5] {
            let mut pool = ThreadPool::new(threads).unwrap();
            let input = AtomicUsize::new(0);
            let cells = [const { AtomicUsize::new(0) }; 24];
            let busy = [const { AtomicBool::new(false) }; 5];
            for round in 1..20_000 {
                let tasks = random.usize(..=cells.len());
                input.store(round, Relaxed);
                let succeeded = pool.run(tasks, &|lane, task| {
                    let was_busy = busy[lane].swap(true, Relaxed);
                    cells[task].store(cells[task].load(Relaxed) + input.load(Relaxed), Relaxed);
                    busy[lane].store(false, Relaxed);
                    !was_busy
                });
                assert!(succeeded);
                for (task, cell) in cells.iter().enumerate() {
                    assert_eq!(cell.swap(0, Relaxed), if task < tasks { round } else { 0 });
                }
                // Around the moment when the workers fall asleep.
                if round % 100 == 0 {
                    pool.end_run();
                    thread::sleep(PATIENCE_BETWEEN_RUNS * random.u32(..20) / 10);
                }
            }
        }
    }

    /// The caller cannot finish these alone, so a lost wake-up would hang.
    #[test]
    fn tasks_can_wait_for_each_other() {
        let mut pool = ThreadPool::new(3).unwrap();
        for round in 0..300_u32 {
            let barrier = Barrier::new(3);
            let cells = [const { AtomicUsize::new(0) }; 3];
            assert!(pool.run(3, &|_, task| (1..4).all(|step| {
                cells[task].store(step, Relaxed);
                barrier.wait() && cells[(task + 1) % 3].load(Relaxed) == step && barrier.wait()
            })));
            pool.end_run();
            thread::sleep(PATIENCE_BETWEEN_RUNS * (round % 20) / 10);
        }
    }

    #[test]
    fn a_failed_or_panicking_task_fails_only_its_launch() {
        let mut pool = ThreadPool::new(2).unwrap();
        assert!(!pool.run(8, &|_, task| task != 7));
        assert!(!pool.run(8, &|_, task| task != 7 || panic::resume_unwind(Box::new(()))));
        assert!(pool.run(8, &|_, _| true));
    }
}
