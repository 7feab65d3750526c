//! The worker threads of one model. They start at its first parallel launch, so a model that never
//! has one starts none.
#![allow(unsafe_code)]

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use dlr_sys::os::{self, Affinity};

use super::hand_off::{Body, HandOff};
use super::spin::wait_until;
use crate::value::{Error, Result};

/// How long an idle worker spins during a run, where the next launch is at most a serial kernel
/// away.
const SPIN_TIME_IN_A_RUN: Duration = Duration::from_millis(3);
/// How long an idle worker spins between runs, which is enough to bridge runs that come back to
/// back.
const SPIN_TIME_BETWEEN_RUNS: Duration = Duration::from_micros(200);

pub(crate) struct ThreadPool {
    shared: Arc<Shared>,
    /// The threads of lanes 1 and up. Lane 0 is the caller.
    workers: Vec<JoinHandle<()>>,
    /// The CPU affinity for the workers: that of the thread that made the pool, since the thread
    /// that runs the model may be pinned to one CPU.
    affinity: Affinity,
    forks: usize,
}

struct Shared {
    hand_off: HandOff,
    in_a_run: AtomicBool,
    started: AtomicUsize,
}

impl ThreadPool {
    /// `threads` counts the caller.
    pub fn new(threads: usize) -> Self {
        let shared =
            Shared { hand_off: HandOff::new(threads), in_a_run: false.into(), started: AtomicUsize::new(0) };
        Self {
            shared: Arc::new(shared),
            workers: Vec::new(),
            affinity: Affinity::of_this_thread(),
            forks: os::fork_count(),
        }
    }

    /// Returns the number of threads, including the caller.
    pub fn count(&self) -> usize {
        self.shared.hand_off.lane_count()
    }

    #[inline]
    pub fn end_run(&self) {
        if self.shared.in_a_run.load(Relaxed) {
            self.shared.in_a_run.store(false, Relaxed);
            // This waits until every worker has started. A starting thread allocates and takes
            // locks, which must not overlap a later run or a fork.
            wait_until(|| self.shared.started.load(Acquire) == self.workers.len());
        }
    }

    /// Calls `body(lane, task)` once for each task, and says whether all succeeded. No lane runs two
    /// at once. With no more tasks than threads, a task may wait for the others.
    pub fn run(&mut self, tasks: usize, body: &Body<'_>) -> Result<bool> {
        if self.is_inherited() {
            *self = Self::new(self.count());
        }
        self.shared.in_a_run.store(true, Relaxed);
        while self.workers.len() + 1 < self.count() {
            self.add_worker()?;
        }
        // SAFETY: the pool is borrowed exclusively, and every lane has its thread.
        Ok(unsafe { self.shared.hand_off.run(tasks, body, |lane| self.unpark(lane)) })
    }

    #[cold]
    fn add_worker(&mut self) -> Result<()> {
        let lane = self.workers.len() + 1;
        let shared = Arc::clone(&self.shared);
        let worker = os::spawn_thread(format!("dlr-worker-{lane}"), move || shared.serve(lane))
            .map_err(|cause| Error::io(cause).within("cannot start a thread"))?;
        self.affinity.apply_to(&worker);
        self.workers.push(worker);
        Ok(())
    }

    fn unpark(&self, lane: usize) {
        self.workers[lane - 1].thread().unpark();
    }

    /// Whether the pool was inherited through `fork(2)`, so that its threads do not exist in this
    /// process.
    fn is_inherited(&self) -> bool {
        self.forks != os::fork_count()
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The handles are leaked. They may refer to other threads by now, so even detaching
            // them is unsafe.
            return self.workers.drain(..).for_each(mem::forget);
        }
        self.shared.hand_off.stop(|lane| self.unpark(lane));
        for worker in self.workers.drain(..) {
            // Tasks cannot unwind into a worker, so there is no panic to pass on.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, lane: usize) {
        self.started.fetch_add(1, Release);
        let spin_time =
            || if self.in_a_run.load(Relaxed) { SPIN_TIME_IN_A_RUN } else { SPIN_TIME_BETWEEN_RUNS };
        self.hand_off.serve(lane, |epoch_changed| {
            let idle_since = Instant::now();
            wait_until(|| epoch_changed() || idle_since.elapsed() > spin_time());
        });
    }
}

#[cfg(test)]
mod tests {
    use std::panic;
    use std::thread;

    use super::*;
    use crate::host::barrier::Barrier;

    /// Everything that crosses threads here is relaxed, so only the hand-off can order it.
    #[test]
    fn every_task_runs_once_and_sees_and_shows_all_writes() {
        let mut random = fastrand::Rng::with_seed(7);
        for threads in [1, 2, 3, 5] {
            let mut pool = ThreadPool::new(threads);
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
                assert!(succeeded.unwrap());
                for (task, cell) in cells.iter().enumerate() {
                    assert_eq!(cell.swap(0, Relaxed), if task < tasks { round } else { 0 });
                }
                // Around the moment when the workers fall asleep.
                if round % 100 == 0 {
                    pool.end_run();
                    thread::sleep(SPIN_TIME_BETWEEN_RUNS * random.u32(..20) / 10);
                }
            }
        }
    }

    /// The caller cannot finish these alone, so a lost wake-up would hang.
    #[test]
    fn tasks_can_wait_for_each_other() {
        let mut pool = ThreadPool::new(3);
        for round in 0..300_u32 {
            let barrier = Barrier::new(3);
            let cells = [const { AtomicUsize::new(0) }; 3];
            assert!(
                pool.run(3, &|_, task| (1..4).all(|step| {
                    cells[task].store(step, Relaxed);
                    barrier.wait() && cells[(task + 1) % 3].load(Relaxed) == step && barrier.wait()
                }))
                .unwrap()
            );
            pool.end_run();
            thread::sleep(SPIN_TIME_BETWEEN_RUNS * (round % 20) / 10);
        }
    }

    #[test]
    fn a_failed_or_panicking_task_fails_only_its_launch() {
        let mut pool = ThreadPool::new(2);
        assert!(!pool.run(8, &|_, task| task != 7).unwrap());
        assert!(!pool.run(8, &|_, task| task != 7 || panic::resume_unwind(Box::new(()))).unwrap());
        assert!(pool.run(8, &|_, _| true).unwrap());
    }
}
